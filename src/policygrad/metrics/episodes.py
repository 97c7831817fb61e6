"""Episode returns, counted fairly.

Of parallel episodes the short ones finish first, so averaging whatever has finished favours them. Here the episodes
that began in one update form a cohort, which counts only once all of them have ended, or the rest are clearly stuck.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

RECENT_EPISODES = 20
MAX_INFO_METRICS = 64
# An episode is stuck once it is this many times as long as any that has ended, and is either rare or very long.
STUCK_FACTOR, RARE_SHARE, VERY_LONG = 10, 0.1, 1000

InfoMetrics = dict[tuple[int, int], dict[str, float]]
"""For the step `(time, env)` that ended an episode: the numbers and flags in its `info`."""


@dataclass
class Cohort:
    """Sums over episodes that have ended."""

    count: int = 0
    returns: float = 0.0
    squared_returns: float = 0.0
    lengths: int = 0
    info: dict[str, list[float]] = field(default_factory=dict)
    """For each name, the sum and the count."""

    def include(self, other: "Cohort") -> None:
        self.count += other.count
        self.returns += other.returns
        self.squared_returns += other.squared_returns
        self.lengths += other.lengths
        for name, (total, count) in other.info.items():
            before = self.info.get(name, (0.0, 0))
            self.info[name] = [before[0] + total, before[1] + count]


class Tally(NamedTuple):
    """The episodes of one rollout, by their age: the number of updates since they began."""

    ended: dict[int, Cohort]
    running: dict[int, tuple[int, int]]
    """How many there are, and the length of the longest."""
    longest: int
    """Of those that ended."""


class EpisodeCounter:
    """Tallies rollouts on the host. `device_episodes.py` does that for compiled environments."""

    def __init__(self, num_envs: int) -> None:
        self._ages, self._returns, self._lengths = [0] * num_envs, [0.0] * num_envs, [0] * num_envs

    def tally(
        self, rewards: np.ndarray, ended: np.ndarray, valid: np.ndarray, info: InfoMetrics | None = None
    ) -> Tally:
        """Arrays are `[time, env]`."""
        totals, steps = rewards.cumsum(axis=0, dtype=np.float64), valid.cumsum(axis=0)
        ages, returns, lengths = self._ages, self._returns, self._lengths  # as of the rollout's start
        cohorts: dict[int, Cohort] = {}
        running: dict[int, tuple[int, int]] = {}
        (envs, times), longest = np.nonzero((ended & valid).T), 0
        ends = zip(envs.tolist(), times.tolist(), totals[times, envs].tolist(), steps[times, envs].tolist())
        for env, time, total, count in ends:
            earned, length = returns[env] + total, lengths[env] + count
            sums = {name: [value, 1] for name, value in info.get((time, env), {}).items()} if info else {}
            cohorts.setdefault(ages[env], Cohort()).include(Cohort(1, earned, earned * earned, length, sums))
            ages[env], returns[env], lengths[env], longest = 0, -total, -count, max(longest, length)
        for env, (total, count) in enumerate(zip(totals[-1].tolist(), steps[-1].tolist())):
            returns[env], lengths[env] = returns[env] + total, lengths[env] + count
            if lengths[env]:
                others, their_length = running.get(ages[env], (0, 0))
                running[ages[env]] = others + 1, max(their_length, lengths[env])
                ages[env] += 1
        return Tally(cohorts, running, longest)


@dataclass
class EpisodeTracker:
    waiting: dict[int, Cohort] = field(default_factory=dict)
    """By the update in which they began."""
    recent: list[list[float]] = field(default_factory=list)
    """The count and the summed return of the latest cohorts."""
    longest: int = 0
    info_names: list[str] = field(default_factory=list)

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "EpisodeTracker":
        """From `dataclasses.asdict`, through JSON."""
        waiting = {int(update): Cohort(**sums) for update, sums in data["waiting"].items()}
        return cls(waiting, data["recent"], data["longest"], data["info_names"])

    @property
    def recent_return(self) -> float | None:
        """The mean of the latest cohorts that hold `RECENT_EPISODES`, once there are that many."""
        count = sum(count for count, _ in self.recent)
        return sum(total for _, total in self.recent) / count if count >= RECENT_EPISODES else None

    def add(self, update: int, tally: Tally) -> dict[str, Any]:
        """Count an update's episodes in, and describe the cohorts that it completed."""
        for age, cohort in tally.ended.items():
            self.waiting.setdefault(update - age, Cohort()).include(cohort)
            self.info_names += [name for name in cohort.info if name not in self.info_names]
        self.longest, self.info_names = max(self.longest, tally.longest), self.info_names[:MAX_INFO_METRICS]
        awaited = [update - age for age, running in tally.running.items() if not self._is_stuck(update - age, *running)]
        complete = Cohort()
        for began in sorted(began for began in self.waiting if began < min(awaited, default=update + 1)):
            complete.include(self.waiting.pop(began))
        return self._release(complete)

    def _is_stuck(self, began: int, count: int, length: int) -> bool:
        if not self.longest or length < STUCK_FACTOR * self.longest:
            return False
        return length > VERY_LONG or began not in self.waiting or count <= RARE_SHARE * self.waiting[began].count

    def _release(self, done: Cohort) -> dict[str, Any]:
        if count := done.count:
            self.recent.append([count, done.returns])
            while sum(earlier for earlier, _ in self.recent[1:]) >= RECENT_EPISODES:
                self.recent.pop(0)
        mean = done.returns / count if count else 0.0
        row = {
            "episodes": count,
            "return": mean if count else None,
            "recent_return": self.recent_return,
            "return_std": max(done.squared_returns / count - mean * mean, 0) ** 0.5 if count else None,
            "episode_length": done.lengths / count if count else None,
        }
        for name in self.info_names:
            row[f"info/{name}"] = done.info[name][0] / done.info[name][1] if name in done.info else None
        return row


def mean_info(episodes: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each info metric's mean over the episodes that have it."""
    values: dict[str, list[float]] = {}
    for info_metrics in episodes:
        for name, value in info_metrics.items():
            if name in values or len(values) < MAX_INFO_METRICS:
                values.setdefault(name, []).append(value)
    return {name: sum(each) / len(each) for name, each in values.items()}
