"""REINFORCE: one gradient step on one or more whole episodes."""

import dataclasses

import jax.numpy as jnp
import numpy as np

from policygrad.algorithms.policy_gradient import SETTINGS, PolicyGradient
from policygrad.algorithms.state import Agent, Batch, Experience, Hyperparams, TrainState
from policygrad.arrays import Array
from policygrad.networks.actor_critic import FlatParams
from policygrad.networks.normalizer import RunningMeanStd
from policygrad.rollout import flat
from policygrad.settings import Traits

EPISODE_MEMORY, LENGTH_MEMORY = 0.95, 0.9


class Reinforce(PolicyGradient):
    traits = Traits(SETTINGS | {"actor_lr"}, whole_episodes=True)

    def own_state(self, agent: Agent) -> dict[str, Array | FlatParams]:
        """The advantages' statistics, as one vector, and the usual number of steps in an update."""
        own = {"advantage_stats": np.array(RunningMeanStd.empty()), "typical_batch": np.zeros((), np.float32)}
        return super().own_state(agent) | own

    def bootstrap_values(self, experience: Experience) -> Array:
        """With no baseline it is pure Monte Carlo: the critic is trained for the record, and never leant on."""
        return experience.next_values if self.baseline else jnp.zeros_like(experience.next_values)

    def standardise(self, state: TrainState, advantages: Array, valid: Array) -> tuple[TrainState, Array]:
        """Within one episode, standardising would erase how good the episode was, so earlier ones count too."""
        earlier = RunningMeanStd(*state.own["advantage_stats"])
        one_episode = advantages.shape[1] == 1
        earlier = earlier._replace(weight=earlier.weight * (EPISODE_MEMORY if one_episode else 0))
        stats = earlier.including(flat(advantages), flat(valid).astype(jnp.float32))
        standardised = (advantages - stats.mean) / jnp.sqrt(jnp.where(stats.variance > 0, stats.variance, 1))
        return state._replace(own=state.own | {"advantage_stats": jnp.stack(stats)}), standardised

    def prepare(
        self, state: TrainState, experience: Experience, advantages: Array, targets: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Batch]:
        """Dividing by this batch's own length would shrink the gradient of long episodes, which is a bias."""
        state, batch = super().prepare(state, experience, advantages, targets, hyper)
        valid, typical = flat(experience.rollout.valid).astype(jnp.float32), jnp.asarray(state.own["typical_batch"])
        typical = jnp.where(typical > 0, typical, valid.sum())
        own = state.own | {"typical_batch": LENGTH_MEMORY * typical + (1 - LENGTH_MEMORY) * valid.sum()}
        return state._replace(own=own), dataclasses.replace(batch, sample_weights=valid / typical)
