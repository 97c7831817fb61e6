"""Score every estimator on the same fresh episodes, whether they come from a run or a tabular task."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from policygrad import estimators
from policygrad.diagnostics.measure import candidates as listed
from policygrad.diagnostics.measure.candidates import EstimatorSpec
from policygrad.diagnostics.measure.moments import Estimate, GradientMoments, Score
from policygrad.rollout import Rollout


class GradientSource(Protocol):
    """A frozen policy and critic in their environment."""

    gamma: float
    size: int

    def waves(self) -> Iterator[Rollout]:
        """Whole episodes side by side, a bounded number at a time."""

    def values(self, episodes: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """Of each step's observation, and of what the step led to."""

    def gradients(self, episodes: Rollout, weights: np.ndarray) -> Iterator[np.ndarray]:
        """For weights `[estimator, time, episode]`: blocks `[episode, estimator, parameter]`."""

    def time_baseline(self, gamma: float, steps: int) -> Any:
        """A baseline for another gamma than the critic's. It depends on the time alone."""


class Scores(NamedTuple):
    estimators: dict[EstimatorSpec, Score]
    gammas: dict[float, Score]
    signal: Estimate
    """The squared length of the target."""
    episodes: int | None
    mean_length: float
    truncated_share: float = 0.0


def sample(source: GradientSource, candidates: list[EstimatorSpec], trust_theory: bool = True) -> Scores:
    """With `trust_theory`, an estimator that is known to share the target's mean is given no bias."""
    gammas = listed.gammas(source.gamma)
    # With the baseline, the target's mean comes at a far lower variance.
    by_estimator = GradientMoments(len(candidates), source.size, candidates.index(EstimatorSpec("baseline")))
    by_gamma = GradientMoments(len(gammas), source.size, gammas.index(1))
    steps = truncated = 0
    for episodes in source.waves():
        values, later = source.values(episodes)
        weights = [listed.weights(candidate, episodes, values, later, source.gamma) for candidate in candidates]
        weights += [
            estimators.reward_to_go(episodes.rewards, episodes.terminated, episodes.truncated, gamma)
            - source.time_baseline(gamma, len(values))
            for gamma in gammas
        ]
        for gradients in source.gradients(episodes, np.array(weights) * episodes.valid):
            by_estimator.add(gradients[:, : len(candidates)])
            by_gamma.add(gradients[:, len(candidates) :])
        steps += int(episodes.valid.sum())
        truncated += int((~(episodes.terminated & episodes.valid).any(axis=0)).sum())
    return Scores(
        {
            candidate: by_estimator.score(i, trust_theory and candidate.is_target)
            for i, candidate in enumerate(candidates)
        },
        {gamma: by_gamma.score(i, gamma == 1) for i, gamma in enumerate(gammas)},
        by_estimator.signal(),
        by_estimator.episodes,
        steps / by_estimator.episodes,
        truncated / by_estimator.episodes,
    )
