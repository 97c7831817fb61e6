"""What is kept of a rollout: its metrics and a few observations. `docs/runs.md` explains every metric's name.

A rollout is reduced in the same way in NumPy and on the device.
"""

import math
from typing import NamedTuple

import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.arrays import Array, Arrays
from policygrad.metrics import batch
from policygrad.networks.normalizer import Statistics
from policygrad.rollout import Rollout, flat
from policygrad.spaces.actions import CONTINUOUS, ContinuousLeaf
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import CATEGORIES, VECTOR, ObservationSpec

EXAMPLES, EXAMPLE_BYTES = 64, 2**16
# Squashed actions never pass -1 and 1, but this near to them they hardly differ, and have hardly any gradient.
SQUASHED_BOUND = 0.99


class BatchSummary(NamedTuple):
    moments: Array
    """Of the advantages, the rewards and `batch.critic_series`."""
    reward_changes: Array
    others: Arrays

    @classmethod
    def of(cls, algorithm: Algorithm, rollout: Rollout, series: Array, statistics: Statistics) -> "BatchSummary":
        """`series` are those of `Learned`."""
        network, valid, xp = algorithm.network, rollout.valid, series.__array_namespace__()
        others, groups = {}, [statistics[name] for name in (VECTOR, CATEGORIES) if name in statistics]
        if groups and not network.normalize_observations:
            means, variances = xp.concatenate([x.mean for x in groups]), xp.concatenate([x.variance for x in groups])
            others = batch.input_metrics(means, variances)
        if network.actions.continuous_size:
            saturated = _saturation(algorithm, rollout.actions[CONTINUOUS])
            others["saturation"] = (saturated * valid).sum() / xp.maximum(valid.sum(), 1)
        values, one_step, returns, advantages = series
        moments = batch.moments([advantages, rollout.rewards, *batch.critic_series(values, one_step, returns)], valid)
        return cls(moments, batch.reward_changes(rollout.rewards, rollout.terminated, rollout.truncated, valid), others)

    def to_metrics(self) -> dict[str, float | None]:
        advantages, rewards, *critic = self.moments.tolist()
        return {
            **batch.advantage_metrics(advantages),
            **batch.critic_metrics(*critic),
            **batch.reward_metrics(rewards, self.reward_changes.tolist()),
            **{name: float(value) for name, value in self.others.items()},
        }


def steps_in(rollout: Rollout, algorithm: Algorithm) -> Array | int:
    """The padding after whole episodes is no step. A step that a vector environment spends on a reset is one."""
    return rollout.valid.sum() if algorithm.traits.whole_episodes else rollout.valid.size


def some_observations(rollout: Rollout, spec: ObservationSpec) -> Arrays:
    """From all over the rollout, with their masks. An export is checked on them."""
    arrays = {name: flat(rollout.inputs[name]) for name in [*spec.empty(), MASK] if name in rollout.inputs}
    valid, row_bytes = flat(rollout.valid), sum(math.prod(x.shape[1:]) * x.dtype.itemsize for x in arrays.values())
    count = min(EXAMPLES, max(2, EXAMPLE_BYTES // row_bytes))
    rows = np.arange(0, len(valid), max(1, len(valid) // count) | 1)[:count]  # odd, to visit every environment
    rows = valid.__array_namespace__().where(valid[rows], rows, valid.argmax())
    return {name: array[rows] for name, array in arrays.items()}


def _saturation(algorithm: Algorithm, drawn: Array) -> Array | float:
    if algorithm.traits.has_q_critics:
        return batch.saturation(drawn, -SQUASHED_BOUND, SQUASHED_BOUND)
    leaves = [leaf for leaf in algorithm.network.actions.leaves if isinstance(leaf, ContinuousLeaf)]
    outside = (batch.saturation(x.unclipped(drawn[..., x.columns]), x.low, x.high) * len(x.low) for x in leaves)
    return sum(outside) / drawn.shape[-1]
