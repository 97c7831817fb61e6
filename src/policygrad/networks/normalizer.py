"""Running statistics, and the scaling of observations and rewards by them. No epsilon sets a smallest unit."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays
from policygrad.spaces.observations import CATEGORIES, VECTOR, ObservationSpec

RETURNS = "returns"
CLIP = 10.0
# A few images of a batch hold thousands of pixels, which is plenty.
IMAGES_COUNTED = 64


class RunningMeanStd(NamedTuple):
    weight: Array
    """Of all the samples seen."""
    mean: Array
    variance: Array
    peak: Array
    """The furthest that a sample lay from the mean."""

    @classmethod
    def empty(cls, *shape: int) -> "RunningMeanStd":
        return cls(np.zeros((), np.float32), *[np.zeros(shape, np.float32)] * 3)

    def including(self, samples: Array, sample_weights: Array) -> "RunningMeanStd":
        """With `samples[batch, ...]` counted in, each by its weight."""
        weight = sample_weights.sum()
        shifted = samples - samples[0]  # so that a constant has a variance of exactly 0
        mean = sample_weights @ shifted / jnp.maximum(weight, 1)
        variance = sample_weights @ (shifted - mean) ** 2 / jnp.maximum(weight, 1)
        merged = self.merged(weight, samples[0] + mean, variance)
        return merged._replace(peak=jnp.maximum(self.peak, jnp.abs(samples - merged.mean).max(axis=0)))

    def merged(self, weight: Array, mean: Array, variance: Array) -> "RunningMeanStd":
        share, gap = weight / jnp.maximum(self.weight + weight, 1), mean - self.mean
        pooled = (1 - share) * self.variance + share * variance + (share * (1 - share) * gap) * gap
        return RunningMeanStd(self.weight + weight, self.mean + share * gap, pooled, self.peak)


Statistics = dict[str, RunningMeanStd]
"""One for each array of an observation, and one for the discounted returns."""


class Normalizer(NamedTuple):
    center: Array
    scale: Array
    bound: Array

    @classmethod
    def of(cls, statistics: RunningMeanStd) -> "Normalizer":
        """A feature that has never changed keeps its own unit.

        The clip guards against values never seen before. It lies beyond all that were, so rare ones stay apart.
        """
        scale = 1 / jnp.sqrt(jnp.where(statistics.variance > 0, statistics.variance, 1))
        return cls(statistics.mean, scale, jnp.maximum(CLIP, statistics.peak * scale))

    @classmethod
    def fixed(cls, size: int, scale: float = 1) -> "Normalizer":
        return cls(*(np.full(size, value, np.float32) for value in (0, scale, np.inf)))

    def __call__(self, values: Array | float) -> jax.Array:
        return jnp.minimum(jnp.maximum((values - self.center) * self.scale, -self.bound), self.bound)


def empty_statistics(spec: ObservationSpec) -> Statistics:
    """Categories have the frequency of each value, and images a mean for each channel."""
    sizes = {VECTOR: spec.vector_size, CATEGORIES: sum(spec.category_counts)}
    sizes |= {image.group: image.channels for image in spec.images}
    return {name: RunningMeanStd.empty(size) for name, size in sizes.items() if size} | {
        RETURNS: RunningMeanStd.empty()
    }


def count_observations(statistics: Statistics, spec: ObservationSpec, observations: Arrays, valid: Array) -> Statistics:
    """`observations` are `[sample, ...]`, and `valid` is 1 for the samples that count."""
    statistics = dict(statistics)
    if spec.vector_size:
        statistics[VECTOR] = statistics[VECTOR].including(observations[VECTOR], valid)
    if spec.category_counts:
        values = observations[CATEGORIES] + category_offsets(spec.category_counts)
        counts = jnp.zeros(sum(spec.category_counts)).at[values].add(valid[:, None])
        frequency = counts / jnp.maximum(valid.sum(), 1)
        statistics[CATEGORIES] = statistics[CATEGORIES].merged(valid.sum(), frequency, frequency * (1 - frequency))
    stride = max(1, len(valid) // IMAGES_COUNTED) | 1  # odd, so that it visits every environment
    for image in spec.images:
        some = observations[image.group][::stride].astype(jnp.float32)
        channels_last = jnp.moveaxis(some, [1 + axis for axis in image.axes], [1, 2])
        pixel_weights = jnp.repeat(valid[::stride], image.height * image.width)
        pixels = channels_last.reshape(-1, image.channels)
        statistics[image.group] = statistics[image.group].including(pixels, pixel_weights)
    return statistics


def category_offsets(counts: list[int]) -> np.ndarray:
    """Where each entry's values begin, among those of all entries."""
    return (np.cumsum(counts) - counts).astype(np.int32)


def reward_scale(returns: RunningMeanStd) -> jax.Array:
    """The size of a discounted return: its spread, plus enough of its mean to keep a steady one's value near 10."""
    squared = returns.variance + (returns.mean / 10) ** 2
    return jnp.sqrt(jnp.where(squared > 0, squared, 1))
