"""Episode returns, counted fairly.

Of parallel episodes the short ones finish first, so averaging whatever has finished favours them. Here the episodes
that began in one update form a cohort, which counts only once all of them have ended.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

RECENT_EPISODES = 20


@dataclass
class Ledger:
    """Holds only plain numbers, so a checkpoint stores it as JSON."""

    open: list[list[float]]
    """For each environment: the update in which its episode began, and its return and length so far."""
    waiting: dict[str, list[float]] = field(default_factory=dict)
    """For each unfinished cohort: the count, and the sums of returns, squared returns and lengths."""
    recent: list[list[float]] = field(default_factory=list)
    longest: int = 0

    @classmethod
    def start(cls, copies: int) -> "Ledger":
        return cls([[0, 0.0, 0] for _ in range(copies)])

    def restart_episodes(self) -> None:
        """Forget the open episodes, and the cohorts that would lack them."""
        self.open, self.waiting = Ledger.start(len(self.open)).open, {}

    @property
    def recent_return(self) -> float | None:
        """The mean of the latest cohorts that hold `RECENT_EPISODES`, once there are that many."""
        count = sum(cohort[0] for cohort in self.recent)
        return sum(cohort[1] for cohort in self.recent) / count if count >= RECENT_EPISODES else None

    def add(self, update: int, rewards: np.ndarray, ended: np.ndarray, valid: np.ndarray) -> dict[str, Any]:
        """Count a rollout's `[time, copy]` arrays in, and describe the cohorts that it completed."""
        totals, lengths = rewards.cumsum(axis=0, dtype=np.float64), valid.sum(axis=0).tolist()
        copies, times = np.nonzero((ended & valid).T)
        counted = [(0.0, 0)] * len(lengths)
        for copy, time, total in zip(copies.tolist(), times.tolist(), totals[times, copies].tolist()):
            began, earlier, age = self.open[copy]
            length = int(age) + time + 1 - counted[copy][1]
            self._file(int(began) if age else update, earlier + total - counted[copy][0], length)
            self.open[copy], counted[copy] = [update, 0.0, 0], (total, time + 1)
        for copy, total in enumerate(totals[-1].tolist()):
            began, earlier, age = self.open[copy]
            self.open[copy] = [
                began if age else update,
                earlier + total - counted[copy][0],
                age + lengths[copy] - counted[copy][1],
            ]
        return self._release(min((began for began, _, age in self.open if age), default=update + 1))

    def _file(self, began: int, total: float, length: int) -> None:
        cohort = self.waiting.setdefault(str(began), [0, 0.0, 0.0, 0])
        cohort[:] = cohort[0] + 1, cohort[1] + total, cohort[2] + total * total, cohort[3] + length
        self.longest = max(self.longest, length)

    def _release(self, oldest_open: float) -> dict[str, Any]:
        done = [self.waiting.pop(began) for began in sorted(self.waiting, key=int) if int(began) < oldest_open]
        if not done:
            return {"episodes": 0, "return": None, "recent_return": self.recent_return}
        count, total, squares, length = map(sum, zip(*done))
        self.recent.append([count, total])
        while sum(cohort[0] for cohort in self.recent[1:]) >= RECENT_EPISODES:
            self.recent.pop(0)
        return {
            "episodes": count,
            "return": total / count,
            "recent_return": self.recent_return,
            "return_std": max(squares / count - (total / count) ** 2, 0) ** 0.5,
            "episode_length": length / count,
        }
