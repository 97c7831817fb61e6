"""The record of one episode, and where two of them part."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class Episode:
    seed: int | None
    observations: np.ndarray
    """`[step + 1, feature]`, from the reset on."""
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    truncated: bool
    success: bool | None
    """The last `info["is_success"]`, if there was one."""

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated

    @property
    def running_rewards(self) -> np.ndarray:
        """The rewards without that of a true end, which is often of another size."""
        return self.rewards[: len(self) - self.terminated]

    def terminates_at(self, step: int) -> bool:
        return self.terminated and step == len(self)

    def earned(self, gamma: float = 1.0, start: int = 0) -> float:
        rewards = self.rewards[start:]
        return float(rewards @ gamma ** np.arange(len(rewards)))


class Difference(NamedTuple):
    step: int
    """Steps count from 1, and 0 is the reset."""
    what: str
    first: str
    second: str
    slight: bool = False
    """It starts no larger than the rounding of a physics engine."""

    def describe(self, first: str, second: str) -> str:
        moment = f"at step {self.step}" if self.step else "at the reset"
        return f"{moment}, {self.what} is {self.first} {first} and {self.second} {second}"


def first_difference(a: Episode, b: Episode, names: list[str]) -> Difference | None:
    """Over the steps that both took."""
    steps = min(len(a), len(b))
    x, y = (np.column_stack([e.observations[: steps + 1], np.append(0, e.rewards[:steps])]) for e in (a, b))
    gaps = np.nan_to_num(abs(x - y))
    if gaps.any():
        step = int(gaps.any(1).argmax())
        sizes = np.nan_to_num(np.maximum(x.std(0), y.std(0)) + 0.01 * abs(x).max(0)) + 1e-12
        column = int((gaps[step] / sizes).argmax())
        slight = bool((gaps[step : step + 3] < ROUNDING * sizes).all())
        return Difference(step, [*names, "the reward"][column], *format_pair(x[step, column], y[step, column]), slight)
    first, second = (_state(episode, steps) for episode in (a, b))
    return Difference(steps, "the episode", first, second) if first != second else None


def format_pair(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with enough digits to tell them apart."""
    digits = next((n for n in range(4, 17) if f"{first:.{n}g}" != f"{second:.{n}g}"), 4)
    return f"{first + 0:.{digits}g}", f"{second + 0:.{digits}g}"


def _state(episode: Episode, step: int) -> str:
    if step < len(episode) or not episode.ended:
        return "going on"
    return "terminated" if episode.terminated else "truncated"
