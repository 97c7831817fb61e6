"""All randomness follows from the seed and the update's number, so a checkpoint needs no generator."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Shape
from policygrad.envs.jax_env import key_from
from policygrad.settings import Settings

WEIGHTS, UPDATE, RESETS, IMITATION, DEVICE = range(5)


def generator(settings: Settings, purpose: int, update: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(purpose, update)))


def reset_seeds(settings: Settings, update: int) -> list[int]:
    """For Python environments whose episodes begin anew at this update."""
    return generator(settings, RESETS, update).integers(2**31, size=settings.num_envs).tolist()


def run_seed(settings: Settings) -> np.ndarray:
    """The two words that a run's `DeviceGenerator`s start from."""
    return generator(settings, DEVICE).integers(2**32, size=2, dtype=np.uint32)


class DeviceGenerator:
    """One update's randomness inside a compiled program, with the methods of NumPy's generator.

    Any two Threefry keys give independent numbers. So keys are counted, which compiles faster than splitting them.
    """

    def __init__(self, seed: Array, update: Array) -> None:
        self._seed, self._update, self._drawn = seed, update.astype(jnp.uint32), 0

    def seeds(self, shape: Shape) -> Array:
        """Keys that have not been given out before, as their two words along the last axis."""
        count = math.prod(shape[:-1])
        numbers, self._drawn = self._drawn + jnp.arange(count, dtype=jnp.uint32), self._drawn + count
        return self._seed + jnp.where(np.array([True, False]), numbers.reshape(*shape[:-1], 1), self._update)

    def key(self) -> jax.Array:
        return jnp.asarray(key_from(self.seeds((2,))))

    def random(self, size: Shape, dtype: Any) -> jax.Array:
        return jax.random.uniform(self.key(), size, dtype)

    def standard_normal(self, size: Shape, dtype: Any) -> jax.Array:
        return jax.random.normal(self.key(), size, dtype)
