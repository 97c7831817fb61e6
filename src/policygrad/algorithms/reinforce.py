"""REINFORCE: one gradient step on one or more whole episodes. Its loss is A2C's, and its weights are returns."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.algorithms.a2c import A2C
from policygrad.algorithms.batch import Batch
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.policy_metrics import describe_policy
from policygrad.algorithms.state import Experience, TrainState, Update
from policygrad.arrays import Array
from policygrad.networks.actor_critic import Agent
from policygrad.networks.normalizer import RunningMeanStd
from policygrad.rollout import flat
from policygrad.settings import Traits
from policygrad.settings.traits import POLICY_GRADIENT

EPISODE_DECAY, LENGTH_DECAY = 0.95, 0.9


class REINFORCE(A2C):
    family = "reinforce"
    traits = Traits(POLICY_GRADIENT, whole_episodes=True)

    def own_state(self, agent: Agent) -> dict[str, Any]:
        """The advantages' statistics, as one vector, and the usual number of steps in an update."""
        return {"advantage_stats": np.array(RunningMeanStd.empty()), "typical_batch": np.zeros((), np.float32)}

    def update(self, state: TrainState, experience: Experience, key: jax.Array, hyper: Hyperparams) -> Update:
        # With no baseline it is pure Monte Carlo: the critic is trained only for the metrics.
        advantages, targets = self.estimator(experience, hyper, bootstrap=self.estimator.baseline)
        batch = Batch.of(experience, advantages, targets, normalize=False)
        valid = flat(experience.rollout.valid).astype(jnp.float32)

        stats = _running_stats(state, batch.advantages, valid, one_episode=advantages.shape[1] == 1)
        standardized = (batch.advantages - stats.mean) / jnp.sqrt(jnp.where(stats.variance > 0, stats.variance, 1))
        # Dividing by this batch's own length would shrink the gradient of long episodes, which is a bias.
        typical = jnp.where(state.own["typical_batch"] > 0, state.own["typical_batch"], valid.sum())
        batch = dataclasses.replace(
            batch,
            advantages=jnp.where(hyper["normalize_advantages"], standardized, batch.advantages),
            weights=valid * len(valid) / typical,
        )

        state, norms = self.gradient_step(lambda agent: self.loss(agent, batch, hyper), state, hyper)
        typical = LENGTH_DECAY * typical + (1 - LENGTH_DECAY) * valid.sum()
        state = state.with_own(advantage_stats=jnp.stack(stats), typical_batch=typical)
        return state, advantages, describe_policy(self.network, state.agent, batch) | norms


def _running_stats(state: TrainState, advantages: Array, valid: Array, one_episode: bool) -> RunningMeanStd:
    """Standardising within one episode would erase how good it was, so earlier episodes then count too."""
    earlier = RunningMeanStd(*state.own["advantage_stats"])
    return earlier._replace(weight=earlier.weight * (EPISODE_DECAY if one_episode else 0)).including(advantages, valid)
