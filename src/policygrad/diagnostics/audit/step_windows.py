"""Steps from many seeds as arrays for regression, each with the few steps before it."""

import contextlib
from dataclasses import dataclass

import numpy as np

from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.findings import CannotCheck

LAGS, START_STEPS, PER_EPISODE = 3, 14, 24
MOST_STARTS, MOST_ROWS, MOST_FEATURES, MOST_CATEGORIES = 700, 16_000, 64, 32
FEWEST_SEEDS, FEWEST_ROWS = 40, 600


@dataclass(frozen=True)
class StepWindows:
    """Arrays have the shape `[row, time, ...]`, and the last time is the step itself. No step is a true end."""

    seeds: np.ndarray
    steps: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    train: np.ndarray
    """The rows to fit on. The others come from other seeds."""
    before: np.ndarray
    """The observation that was acted on, with categories one-hot."""
    action: np.ndarray
    after: np.ndarray
    updates: int
    """How long a network may be fitted."""

    @property
    def whole_step(self) -> np.ndarray:
        change = self.observations[:, -1] - self.observations[:, -2]
        return np.column_stack([self.after, self.action, change])


def step_windows(ctx: AuditContext) -> StepWindows:
    """From the survey, and from the first steps of many more seeds, since a goal may be drawn only at the reset."""
    features = ctx.features
    categories = (features.high - features.low + 1)[features.discrete].max(initial=0)
    if features.has_image or len(features.names) > MOST_FEATURES or categories > MOST_CATEGORIES:
        raise CannotCheck("the observation is too large to fit a model to")
    episodes = list(ctx.episodes)
    with contextlib.suppress(OutOfBudget):
        for _ in range(min(MOST_STARTS, ctx.budget.steps // 130, ctx.budget.room() // START_STEPS * 3 // 4)):
            episodes.append(ctx.player.play(next(ctx.seeds), ctx.random_plan(START_STEPS)))
    parts = []
    for episode in episodes:
        steps = ctx.rng.permutation(np.arange(LAGS, len(episode.running_rewards)))[:PER_EPISODE]
        window = steps[:, None] + np.arange(-LAGS, 2)
        seen = episode.observations[window], episode.actions[window[:, :-1]], episode.rewards[window[:, :-1]]
        parts.append((np.full(len(steps), episode.seed), steps, *seen))
    seeds, steps, observations, actions, rewards = (np.concatenate(part)[-MOST_ROWS:] for part in zip(*parts))
    if len(set(seeds)) < FEWEST_SEEDS or len(seeds) < FEWEST_ROWS or not np.isfinite(observations).all():
        raise CannotCheck("there were too few steps to fit a model to")
    before, after = (with_one_hot(observations[:, time], features.discrete) for time in (-2, -1))
    action = with_one_hot(actions[:, -1], ctx.action_columns.discrete)
    updates = int(np.clip(ctx.budget.steps // 60, 400, 2000))
    return StepWindows(seeds, steps, observations, actions, rewards, seeds % 4 > 0, before, action, after, updates)


def with_one_hot(values: np.ndarray, discrete: np.ndarray) -> np.ndarray:
    """The columns, and after them a flag for each category of those that are discrete."""
    categories = [(column, np.unique(column)) for column in values.T[discrete]]
    flags = [column[:, None] == kinds for column, kinds in categories if 2 < len(kinds) <= MOST_CATEGORIES]
    return np.column_stack([values, *flags])
