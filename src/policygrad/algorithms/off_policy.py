"""What the algorithms that learn from replay share."""

from dataclasses import dataclass
from typing import Literal

import jax.numpy as jnp

from policygrad.algorithms import optim
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.buffers.replay import Replay
from policygrad.algorithms.state import Agent, Hyperparams, TrainState
from policygrad.arrays import Array
from policygrad.networks.actor_critic import FlatParams
from policygrad.networks.normalizer import RETURNS, Statistics
from policygrad.settings import Settings

# In units of `reward_scale`.
LARGEST_RETURN = 5


@dataclass(frozen=True)
class OffPolicy(Algorithm):
    whole_batch_gradient = False
    n_steps: int
    imitates: bool

    @classmethod
    def conflict(cls, settings: Settings) -> str | None:
        if settings.replay_size < settings.batch_size:
            return f"replay_size {settings.replay_size} cannot hold one batch. Use {settings.batch_size} or more"
        return None

    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        return super().hyperparams(settings, progress) | {"target_rate": settings.target_rate}

    def buffer(self, settings: Settings) -> Replay:
        return Replay(settings, self.network.actions.all_legal)

    def own_state(self, agent: Agent) -> dict[str, Array | FlatParams]:
        return dict.fromkeys(("target", "clone") if self.imitates else ("target",), agent.params)

    def kept(self, state: TrainState, name: Literal["target", "clone"]) -> Agent:
        """The target network, or the controller's clone."""
        return state.agent._replace(params=FlatParams(*state.own[name]))

    def follow(self, state: TrainState, hyper: Hyperparams) -> TrainState:
        """Move the target network towards the learned one."""
        target = FlatParams(
            *(
                optim.towards(old, new, hyper["target_rate"])
                for old, new in zip(state.own["target"], state.agent.params)
            )
        )
        return state._replace(own=state.own | {"target": target})

    def unit_for_rare_rewards(self, statistics: Statistics) -> Array:
        """A rare reward hardly widens the spread of returns, and would be huge if measured by that alone."""
        unit = super().reward_scale(statistics)
        return jnp.maximum(unit, statistics[RETURNS].peak / LARGEST_RETURN) if self.normalize_rewards else unit
