"""Bias, variance and their intervals from a stream of per-episode gradients.

Episodes are dealt into a fixed number of groups, and only each group's sums are kept. Squared lengths and inner
products of means come from pairs of different episodes, so noise adds no upward bias to them.
"""

import math
from typing import NamedTuple

import numpy as np

from policygrad.stats import t_quantile

GROUPS = 40
MIN_EPISODES = 8
# Gradients have heavy tails. Reaching as far as a normal 97% interval keeps the true coverage at 95%.
LEVEL = 0.985


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    replicates: np.ndarray | None = None
    """The value with each group left out in turn, so that two estimates can be compared on the same data."""

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(float(value), float(value), float(value))


class Score(NamedTuple):
    bias_squared: Estimate
    variance: Estimate
    cosine: Estimate
    mean: np.ndarray


class GradientMoments:
    """Scores each of several estimators against one of them, the `reference`."""

    def __init__(self, estimators: int, size: int, reference: int) -> None:
        self.episodes, self._reference = 0, reference
        self._counts = np.zeros(GROUPS)
        self._sums = np.zeros((GROUPS, estimators, size))
        # Per episode: each gradient with itself, with the reference's, and its difference from that with itself.
        self._products = np.zeros((GROUPS, 3, estimators))

    def add(self, gradients: np.ndarray) -> None:
        """`[episode, estimator, parameter]`."""
        reference = gradients[:, [self._reference]]
        gaps = gradients - reference
        products = np.stack([(gradients**2).sum(-1), (gradients * reference).sum(-1), (gaps**2).sum(-1)], axis=1)
        for offset in range(min(GROUPS, len(gradients))):
            group, members = (self.episodes + offset) % GROUPS, slice(offset, None, GROUPS)
            self._counts[group] += len(gradients[members])
            self._sums[group] += gradients[members].sum(axis=0)
            self._products[group] += products[members].sum(axis=0)
        self.episodes += len(gradients)

    def signal(self) -> Estimate:
        """The squared length of the reference's mean."""
        counts, sums, products = self._of(self._reference)
        return _squared_length(counts, sums, products[0])

    def score(self, index: int, unbiased: bool = False) -> Score:
        """`unbiased` says that its mean is known to be the reference's."""
        counts, sums, products = self._of(index)
        _, reference_sums, reference_products = self._of(self._reference)
        length = _inner(counts, sums, sums, products[0])
        variances = _with_replicates(products[0]) / _with_replicates(counts) - length
        variance, mean = _positive(variances), sums.sum(axis=0) / counts.sum()
        if unbiased:
            return Score(Estimate(0.0, 0.0, 0.0, np.zeros(len(counts))), variance, Estimate.exact(1), mean)
        bias = _squared_length(counts, sums - reference_sums, products[2])

        # The part across the reference is a squared length too, and needs that kind of interval.
        signal, overlap = self.signal(), _inner(counts, sums, reference_sums, products[1])
        if signal.low <= 0 or signal.replicates is None:
            return Score(bias, variance, Estimate(math.nan, -1, 1), mean)
        slope = overlap[0] / signal.value
        own = products[0] - 2 * slope * products[1] + slope**2 * reference_products[0]
        across = _squared_length(counts, sums - slope * reference_sums, own)
        along = overlap / np.sqrt(np.maximum([signal.value, *signal.replicates], signal.low))
        corners = [
            _cosine(along[0] + side * half_width(along[1:]), squared) for side in (-1, 1) for squared in across[1:3]
        ]
        cosine = _cosine(along[0], across.value) if min(corners) * max(corners) > 0 else math.nan
        return Score(bias, variance, Estimate(cosine, min(corners), max(corners)), mean)

    def _of(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        used = slice(min(self.episodes, GROUPS))
        return self._counts[used], self._sums[used, index], self._products[used, :, index].T


def half_width(replicates: np.ndarray) -> float:
    """Half the width of a jackknife 95% interval."""
    return t_quantile(len(replicates) - 1, LEVEL) * math.sqrt((len(replicates) - 1) * replicates.var())


def _with_replicates(per_group: np.ndarray) -> np.ndarray:
    """The total, then the total without each group in turn."""
    total = per_group.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - per_group])


def _inner(counts: np.ndarray, first: np.ndarray, second: np.ndarray, own_products: np.ndarray) -> np.ndarray:
    """The inner product of two means, with replicates."""
    episodes = _with_replicates(counts)
    every_pair = (_with_replicates(first) * _with_replicates(second)).sum(axis=1)
    return (every_pair - _with_replicates(own_products)) / (episodes * (episodes - 1))


def _positive(values: np.ndarray) -> Estimate:
    """A variance is skewed, so its interval is built for its logarithm, and reaches further up than down."""
    if values[0] <= 0:
        return Estimate(0.0, 0.0, 0.0, np.zeros(len(values) - 1))
    relative = min(half_width(values[1:]) / values[0], 3)
    return Estimate(
        values[0], values[0] * math.exp(-relative), values[0] * math.exp(relative + relative**2), values[1:]
    )


def _squared_length(counts: np.ndarray, sums: np.ndarray, own_products: np.ndarray) -> Estimate:
    """The estimate's variance is `4 * truth * along + floor`. The interval holds each truth that could give it."""
    values, groups = _inner(counts, sums, sums, own_products), len(counts)
    means = sums / counts[:, None]
    others = _with_replicates(sums)[1:]
    projections = (means * others).sum(axis=1) / np.maximum(np.linalg.norm(others, axis=1), 1e-300)
    along = projections.var(ddof=1) / groups

    pairs = means @ means.T
    np.fill_diagonal(pairs, 0)
    rows = pairs.sum(axis=1) / (groups - 2)
    pairs += pairs.sum() / ((groups - 1) * (groups - 2)) - rows - rows[:, None]
    np.fill_diagonal(pairs, 0)
    floor = 2 * (pairs**2).sum() / (groups**3 * (groups - 3))

    t, value = t_quantile(groups - 1, LEVEL), max(values[0], 0)
    centre = value + 2 * t * t * along
    width = math.sqrt(centre**2 - value**2 + t * t * floor)
    return Estimate(values[0], max(centre - width, 0), centre + width, values[1:])


def _cosine(along: float, across_squared: float) -> float:
    return along / math.sqrt(along**2 + max(across_squared, 0)) if along else 0.0
