"""What the host and the compiled back end both offer. It is all that the trainer knows of either."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from policygrad.inference.noise import Noise
from policygrad.metrics.episodes import Tally
from policygrad.networks.actor_critic import Agent
from policygrad.rollout import Rollout


class Collected(NamedTuple):
    rollout: Rollout
    """In NumPy."""
    env_state: Any
    """What the next rollout goes on from, where that can be stored. Python environments keep their own."""
    tally: Tally


class Runner(Protocol):
    origin: np.ndarray
    """What the rollouts' vector observations are measured from."""
    env_seconds: float
    """The time spent in the environments' `step`, where that can be told apart."""

    @property
    def initial_state(self) -> Any: ...

    @property
    def compile_seconds(self) -> float: ...

    def collect(self, agent: Agent, env_state: Any, noise: Noise, rng: np.random.Generator) -> Collected:
        """One step for each row of noise. An algorithm that wants whole episodes may get fewer."""

    def check(self, rollout: Rollout, steps_before: int) -> None:
        """Raise any fault of the environment's that the rollout shows, and that `collect` could not."""

    def restart(self, seeds: Sequence[int]) -> None:
        """Begin new episodes, after something else has used the Python environments."""
