"""What the host and the compiled back end both offer."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from policygrad.algorithms.state import Agent
from policygrad.inference.noise import Noise
from policygrad.metrics.episodes import InfoMetrics
from policygrad.rollout import Rollout


class Collected(NamedTuple):
    rollout: Rollout
    state: Any
    """What the next rollout goes on from, where that can be stored. Python environments keep their own."""
    info_metrics: InfoMetrics


class Runner(Protocol):
    origin: np.ndarray
    """What the rollouts' numbers are measured from."""

    @property
    def initial_state(self) -> Any: ...

    @property
    def compile_seconds(self) -> float: ...

    def collect(self, agent: Agent, state: Any, noise: Noise, rng: np.random.Generator) -> Collected:
        """One step for each row of noise. An algorithm that wants whole episodes may get fewer."""
