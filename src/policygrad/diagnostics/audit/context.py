"""What a check is given: a survey of random episodes that all checks share, and the means to play more."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.episodes import Episode
from policygrad.diagnostics.audit.findings import CannotCheck
from policygrad.diagnostics.audit.player import Crash, EpisodePlayer

T = TypeVar("T")
# How long an action is held, and how much of a range is used. Held actions travel far, and gentle ones last long.
STYLES = [(1, 1.0), (8, 1.0), (40, 1.0), (3, 1.0), (2, 0.3), (16, 1.0)]
PER_SEED = 3
MOST_EPISODES, LONGEST = 3000, 2000


class AuditContext:
    def __init__(self, player: EpisodePlayer, seed: int) -> None:
        self.player, self.budget = player, player.budget
        self.features, self.action_columns = player.features, player.action_columns
        self.rng = np.random.default_rng(seed)
        self.seeds = itertools.count(10_000 * (seed % 100_000))
        self.groups: list[list[Episode]] = []
        """The survey: for each of many seeds, a few episodes with different actions. One copy played them all."""
        self.crash: Crash | None = None
        self.horizon = 1
        self._results: dict[Any, Any] = {}

    def survey(self, share: float) -> None:
        """The first episodes are short, since they must tell how slow a step is."""
        longest = min(self.player.factory.limit or LONGEST, LONGEST)
        try:
            with contextlib.suppress(OutOfBudget):
                self.player.play(next(self.seeds), self.random_plan(1))
                self.budget.start_clock()  # the first step may compile, or load data
                self.budget.allot(share)
                self._play_group([min(longest, 3)] * PER_SEED)
                while len(self.groups) * PER_SEED < MOST_EPISODES:
                    steps = self.budget.spent + self.budget.room()
                    self.horizon = min(longest, max(self.horizon, steps // 12, min(steps // 3, 20)))
                    self._play_group([self.horizon] * PER_SEED)
        except Crash as crash:
            self.crash = crash
        self.groups = [group for group in self.groups if group]

    def random_plan(self, steps: int, style: int | None = None) -> np.ndarray:
        """Random actions, `[step, column]`."""
        hold, reach = STYLES[self.rng.integers(len(STYLES)) if style is None else style % len(STYLES)]
        shares = self.rng.random((steps + 1, len(self.action_columns.each)))
        shares = np.where(self.action_columns.discrete, shares, 0.5 + reach * (shares - 0.5))
        return self.action_columns.from_shares(shares[np.cumsum(self.rng.random(steps) < 1 / hold)])

    def once(self, experiment: Callable[["AuditContext"], T]) -> T:
        """The result of an experiment that several checks need."""
        if experiment not in self._results:
            self._results[experiment] = experiment(self)
        return self._results[experiment]

    @functools.cached_property
    def episodes(self) -> list[Episode]:
        return [episode for group in self.groups for episode in group]

    def pairs(self) -> Iterator[tuple[Episode, Episode, int]]:
        """Episodes with one seed and different actions, and the number of steps that both took."""
        for group in self.groups:
            for a, b in itertools.combinations(group, 2):
                steps = min(len(a), len(b))
                if (a.actions[:steps] != b.actions[:steps]).any():
                    yield a, b, steps

    @functools.cached_property
    def controllable(self) -> np.ndarray:
        """For each feature, whether actions change it."""
        differs = [(a.observations[: n + 1] != b.observations[: n + 1]).any(0) for a, b, n in self.pairs()]
        return np.any([np.zeros(len(self.features.names), bool), *differs], axis=0)

    @functools.cached_property
    def moving(self) -> np.ndarray:
        """For each feature, whether it changes within an episode."""
        return np.any([(e.observations != e.observations[0]).any(0) for e in self.episodes], axis=0)

    @functools.cached_property
    def clock_like(self) -> np.ndarray:
        """For each feature, whether it moves with the number of the step and nothing else."""
        longest = max(self.episodes, key=len).observations
        same = [(e.observations == longest[: len(e) + 1]).all(0) for e in self.episodes]
        return self.moving & np.all(same, axis=0)

    @functools.cached_property
    def reward_std(self) -> float:
        """The standard deviation of a step's reward, without true ends if the rest varies."""
        running = np.concatenate([episode.running_rewards for episode in self.episodes])
        every = np.concatenate([episode.rewards for episode in self.episodes])
        return float((running if len(running) and np.ptp(running) else every).std())

    @property
    def reports_success(self) -> bool:
        return any(episode.success is not None for episode in self.episodes)

    @property
    def goal_unreached(self) -> bool:
        """Whether there is a goal that random actions never met, so that a part of the task is unseen."""
        return self.reports_success and not any(episode.success for episode in self.episodes)

    @property
    def longest(self) -> int:
        return max(map(len, self.episodes))

    def require_seeds(self, count: int) -> None:
        if len(self.groups) < count:
            raise CannotCheck("the budget allowed too few episodes")

    def _play_group(self, lengths: list[int]) -> None:
        seed, first_style = next(self.seeds), PER_SEED * len(self.groups)
        self.groups.append([])
        for style, steps in enumerate(lengths, first_style):
            self.groups[-1].append(self.player.play(seed, self.random_plan(steps, style)))
