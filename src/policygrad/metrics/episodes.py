"""Episode returns, counted fairly.

Of parallel episodes the short ones finish first, so averaging whatever has finished favours them. Here the episodes
that began in one update form a cohort, which counts only once all of them have ended, or the rest are clearly stuck.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

RECENT_EPISODES = 20
MAX_INFO_METRICS = 64
# An episode is stuck once it is this many times as long as any that has ended, and is either rare or very long.
STUCK_FACTOR, RARE_SHARE, VERY_LONG = 10, 0.1, 1000

InfoMetrics = dict[tuple[int, int], dict[str, float]]
"""For the step `(time, env)` that ended an episode: the numbers and flags in its `info`."""


@dataclass
class OpenEpisode:
    cohort: int = 0
    """The update in which it began."""
    total: float = 0.0
    length: int = 0


@dataclass
class Cohort:
    """Sums over the episodes that have ended."""

    count: int = 0
    returns: float = 0.0
    squared_returns: float = 0.0
    lengths: int = 0
    figures: dict[str, list[float]] = field(default_factory=dict)
    """For each name, the sum and the count."""


@dataclass
class EpisodeTracker:
    open: list[OpenEpisode]
    waiting: dict[int, Cohort] = field(default_factory=dict)
    recent: list[list[float]] = field(default_factory=list)
    """The count and the summed return of the latest cohorts."""
    longest: int = 0
    figure_names: list[str] = field(default_factory=list)

    @classmethod
    def start(cls, num_envs: int) -> "EpisodeTracker":
        return cls([OpenEpisode() for _ in range(num_envs)])

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "EpisodeTracker":
        """From `dataclasses.asdict`, through JSON."""
        waiting = {int(update): Cohort(**cohort) for update, cohort in data["waiting"].items()}
        episodes = [OpenEpisode(**episode) for episode in data["open"]]
        return cls(episodes, waiting, data["recent"], data["longest"], data["figure_names"])

    def restart_episodes(self) -> None:
        """Forget the open episodes, and the cohorts that would lack them."""
        self.open, self.waiting = [OpenEpisode() for _ in self.open], {}

    @property
    def recent_return(self) -> float | None:
        """The mean of the latest cohorts that hold `RECENT_EPISODES`, once there are that many."""
        count = sum(count for count, _ in self.recent)
        return sum(total for _, total in self.recent) / count if count >= RECENT_EPISODES else None

    def add(
        self, update: int, rewards: np.ndarray, ended: np.ndarray, valid: np.ndarray, figures: InfoMetrics | None = None
    ) -> dict[str, Any]:
        """Count a rollout's `[time, env]` arrays in, and describe the cohorts that it completed."""
        totals = rewards.cumsum(axis=0, dtype=np.float64)
        counted_totals, counted_steps = [0.0] * len(self.open), [0] * len(self.open)

        def extend(env: int, total: float, steps: int) -> OpenEpisode:
            episode = self.open[env]
            episode.cohort = episode.cohort if episode.length else update
            episode.total += total - counted_totals[env]
            episode.length += steps - counted_steps[env]
            counted_totals[env], counted_steps[env] = total, steps
            return episode

        envs, times = np.nonzero((ended & valid).T)
        for env, time, total in zip(envs.tolist(), times.tolist(), totals[times, envs].tolist()):
            self._file(extend(env, total, time + 1), figures.get((time, env), {}) if figures else {})
            self.open[env] = OpenEpisode()
        for env, (total, steps) in enumerate(zip(totals[-1].tolist(), valid.sum(axis=0).tolist())):
            extend(env, total, steps)
        return self._release(self._oldest_awaited(default=update + 1))

    def _file(self, episode: OpenEpisode, figures: Mapping[str, float]) -> None:
        cohort = self.waiting.setdefault(episode.cohort, Cohort())
        cohort.count += 1
        cohort.returns += episode.total
        cohort.squared_returns += episode.total * episode.total
        cohort.lengths += episode.length
        self.longest = max(self.longest, episode.length)
        for name, value in figures.items():
            if name not in self.figure_names and len(self.figure_names) < MAX_INFO_METRICS:
                self.figure_names.append(name)
            if name in self.figure_names:
                total, count = cohort.figures.get(name, (0.0, 0))
                cohort.figures[name] = [total + value, count + 1]

    def _oldest_awaited(self, default: int) -> int:
        running = [episode for episode in self.open if episode.length]
        unfinished = Counter(episode.cohort for episode in running)

        def is_stuck(episode: OpenEpisode) -> bool:
            if not self.longest or episode.length < STUCK_FACTOR * self.longest:
                return False
            finished = self.waiting[episode.cohort].count if episode.cohort in self.waiting else np.inf
            return episode.length > VERY_LONG or unfinished[episode.cohort] <= RARE_SHARE * finished

        return min((episode.cohort for episode in running if not is_stuck(episode)), default=default)

    def _release(self, oldest_awaited: int) -> dict[str, Any]:
        done = [self.waiting.pop(update) for update in sorted(self.waiting) if update < oldest_awaited]
        count, total = sum(cohort.count for cohort in done), sum(cohort.returns for cohort in done)
        if count:
            self.recent.append([count, total])
            while sum(earlier for earlier, _ in self.recent[1:]) >= RECENT_EPISODES:
                self.recent.pop(0)
        squares, lengths = sum(cohort.squared_returns for cohort in done), sum(cohort.lengths for cohort in done)
        row = {
            "episodes": count,
            "return": total / count if count else None,
            "recent_return": self.recent_return,
            "return_std": max(squares / count - (total / count) * (total / count), 0) ** 0.5 if count else None,
            "episode_length": lengths / count if count else None,
        }
        for name in self.figure_names:
            sums = [cohort.figures[name] for cohort in done if name in cohort.figures]
            row[f"info/{name}"] = sum(total for total, _ in sums) / sum(count for _, count in sums) if sums else None
        return row


def mean_info(episodes: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each figure's mean over the episodes that have it."""
    values: dict[str, list[float]] = {}
    for figures in episodes:
        for name, value in figures.items():
            if name in values or len(values) < MAX_INFO_METRICS:
                values.setdefault(name, []).append(value)
    return {name: sum(each) / len(each) for name, each in values.items()}
