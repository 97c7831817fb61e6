"""Epochs of shuffled minibatches, drawn on the device."""

import math

import jax
import jax.numpy as jnp
import numpy as np

SEQUENCE_LENGTH = 32
# An element stays in its place through all of them with the chance 2 ** -ROUNDS.
ROUNDS = 20


def shuffled_minibatches(key: jax.Array, shape: tuple[int, ...], epochs: int, size: int, recurrent: bool) -> jax.Array:
    """`[gradient step, time, sequence]`: indices into the flattened steps of a rollout of `shape`, `[time, env]`.

    A recurrent policy learns from sequences of steps, and any other from single ones.
    """
    steps, num_envs = shape
    length = min(SEQUENCE_LENGTH, steps, size) if recurrent else 1
    count = math.ceil(steps / length) * num_envs
    per_minibatch = min(size // length, count)
    places = jnp.arange(math.ceil(count / per_minibatch) * per_minibatch) % count  # the last wraps round
    order = _permuted(key, jnp.broadcast_to(places, (epochs, len(places))), count)
    if length > 1:
        first_times = jnp.minimum(order // num_envs * length, steps - length)  # the last sequence may overlap
        order = first_times * num_envs + order % num_envs
    return order.reshape(-1, 1, per_minibatch) + np.arange(length, dtype=np.int32)[:, None] * num_envs


def _permuted(key: jax.Array, places: jax.Array, count: int) -> jax.Array:
    """Each row through its own random permutation of `range(count)`, by the swap-or-not shuffle.

    It works element by element. `jax.random.permutation` sorts, which on a CPU takes a tenth of a small update.
    """
    first, second = jax.random.key_data(key)
    counters = np.arange(ROUNDS * len(places), dtype=np.uint32).reshape(ROUNDS, -1, 1)

    def swap_or_not(places: jax.Array, salt: jax.Array) -> tuple[jax.Array, None]:
        mirrored = (salt % count).astype(jnp.int32) - places
        partners = jnp.where(mirrored < 0, mirrored + count, mirrored)
        swaps = _hash(jnp.maximum(places, partners).astype(jnp.uint32) ^ salt) >> 31
        return jnp.where(swaps == 1, partners, places), None

    return jax.lax.scan(swap_or_not, places, _hash(_hash(first + _hash(counters)) ^ second))[0]


def _hash(words: jax.Array | np.ndarray) -> jax.Array:
    """Mix the bits of 32-bit words, with the constants of MurmurHash3's finaliser."""
    words = (words ^ words >> 16) * np.uint32(0x85EBCA6B)
    words = (words ^ words >> 13) * np.uint32(0xC2B2AE35)
    return jnp.asarray(words ^ words >> 16)
