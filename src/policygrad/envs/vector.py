"""The interface of several copies of an environment, stepped together."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from policygrad.arrays import HostArrays


class EpisodeEnd(NamedTuple):
    env: int
    terminated: bool
    truncated: bool
    final_obs: HostArrays
    """What the last step led to, with its action mask and no batch axis."""
    info_metrics: dict[str, float]
    """The numbers and flags in the last `info`."""


class TimeStep(NamedTuple):
    """The copies after a step or a reset. The next step may reuse the arrays."""

    observations: HostArrays
    """`[env, ...]`, to act on next: after any reset. It holds an action mask from when the environment gives one."""
    rewards: np.ndarray
    ends: Sequence[EpisodeEnd]
    """The episodes that this step ended."""


class VectorEnv(Protocol):
    num_envs: int
    steps_together: bool
    """Whether every copy steps at each call, also one that is not active. It is then a `LockstepVectorEnv`."""

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        """Reset the first `len(seeds)` copies."""

    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        """Step the active copies, each by its entry of `actions`, and reset those whose episode ends.

        Copies that step together may be reset only at their next step. To play on past an end, ask `acting_envs`.
        """

    def close(self) -> None: ...


def acting_envs(envs: VectorEnv) -> list[int]:
    """All but those that spend their next step on a reset."""
    return np.flatnonzero(~getattr(envs, "resetting", np.zeros(envs.num_envs, bool))).tolist()
