"""Advantages for going where the rest of the batch did not. They need no critic, and nothing is kept between updates.

An observation's novelty is minus the log of a kernel density, so following them spreads the policy over the states.
"""

import math

import jax
import jax.numpy as jnp

from policygrad import estimators
from policygrad.arrays import Array, Arrays
from policygrad.networks.normalizer import Normalizer, Statistics
from policygrad.rollout import Rollout, flat
from policygrad.spaces.observations import CATEGORIES, VECTOR

LANDMARKS = 128  # the observations that every other is compared with
BANDWIDTH = 0.125  # of the mean squared distance
DISCOUNT = 0.9
CHUNK_VALUES = 1_000_000


def advantages(rollout: Rollout, statistics: Statistics, penalised: Array | bool = False) -> Array:
    """`[time, env]`: how much more novel the steps that follow are than this one, within its episode.

    What a `penalised` step leads to counts as the least novel of all, so that novelty never pays for a penalty.
    """
    observations = {name: flat(array) for name, array in rollout.inputs.items() if name in statistics}
    if VECTOR in observations:
        observations[VECTOR] = Normalizer.of(statistics[VECTOR])(observations[VECTOR])
    now = novelty(observations).reshape(rollout.rewards.shape)
    now = jnp.where(jnp.roll(penalised & ~rollout.ended, 1, axis=0).at[0].set(False), now.min(), now)
    gains = jnp.where(rollout.ended, 0, jnp.diff(now, axis=0, append=now[-1:]))
    return estimators.reward_to_go(gains, rollout.terminated, rollout.truncated, DISCOUNT)


def novelty(observations: Arrays) -> Array:
    """`[sample]`. Numbers, categories and each image count alike, whatever their size."""
    rows = {name: array.reshape(len(array), -1) for name, array in observations.items()}
    stride = math.ceil(len(next(iter(rows.values()))) / LANDMARKS) | 1  # odd, so that it visits every environment
    landmarks = {name: array[::stride].astype(jnp.float32) for name, array in rows.items()}
    chunk = max(1, CHUNK_VALUES // sum(array.size for array in landmarks.values()))

    def squared_distances(row: Arrays) -> Array:
        """`[group, landmark]`."""
        gaps = (row[name] != marks if name == CATEGORIES else row[name] - marks for name, marks in landmarks.items())
        return jnp.stack([jnp.square(gap.astype(jnp.float32)).sum(axis=1) for gap in gaps])

    usual = jax.lax.map(squared_distances, landmarks, batch_size=chunk).mean(axis=(0, 2))
    bandwidths = BANDWIDTH * jnp.where(usual > 0, usual, 1)[:, None]

    def of_one(row: Arrays) -> Array:
        distances = (squared_distances(row) / bandwidths).mean(axis=0)
        return -jnp.log(jnp.mean(1 / (1 + distances) ** 2))  # a heavy tail, so that far and farther still differ

    return jax.lax.map(of_one, rows, batch_size=chunk)
