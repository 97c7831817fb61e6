"""Running statistics, and the scaling of observations and rewards by them. No epsilon sets a smallest unit."""

from typing import Any, NamedTuple

import numpy as np

Array = Any
CLIP = 10.0


class Moments(NamedTuple):
    total: Array
    """The weight of the samples seen."""
    mean: Array
    variance: Array

    @classmethod
    def empty(cls, *shape: int) -> "Moments":
        return cls(np.zeros((), np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.float32))

    def including(self, samples: Array, weights: Array) -> "Moments":
        """With `samples[batch, ...]` counted in, each by its weight."""
        added = weights.sum()
        shifted = samples - samples[0]  # so that a constant has a variance of exactly 0
        mean = weights @ shifted / added
        variance = weights @ (shifted - mean) ** 2 / added
        share = added / (self.total + added)
        gap = samples[0] + mean - self.mean
        pooled = (1 - share) * self.variance + share * variance + (share * (1 - share) * gap) * gap
        return Moments(self.total + added, self.mean + share * gap, pooled)


class Normalizer(NamedTuple):
    center: Array
    scale: Array
    clip: Array

    @classmethod
    def of(cls, moments: Moments, enabled: Array, xp: Any = np) -> "Normalizer":
        """A feature that has never changed keeps its own unit."""
        variance = xp.where(enabled & (moments.variance > 0), moments.variance, 1)
        return cls(xp.where(enabled, moments.mean, 0), 1 / xp.sqrt(variance), xp.where(enabled, CLIP, xp.inf))

    def __call__(self, rows: Array, xp: Any = np) -> Array:
        return xp.minimum(xp.maximum((rows - self.center) * self.scale, -self.clip), self.clip).astype(xp.float32)


def reward_unit(returns: Moments, enabled: Array, xp: Any = np) -> Array:
    """The size of a discounted return: its spread, plus enough of its mean to keep a steady one's value near 10."""
    squared = returns.variance + (returns.mean / 10) ** 2
    return xp.sqrt(xp.where(enabled & (squared > 0), squared, 1))
