"""Epochs of shuffled minibatches. They are drawn on the host, since XLA shuffles by sorting, which is slow."""

import math

import numpy as np

from policygrad.algorithms.buffers.base import Buffer
from policygrad.settings import Settings

SEQUENCE_LENGTH = 32


class Minibatches(Buffer):
    """A recurrent policy learns from sequences of steps, and any other from single ones."""

    def __init__(self, settings: Settings) -> None:
        self._epochs, self._batch_size = settings.epochs, settings.batch_size
        time, num_envs = settings.rollout_steps, settings.num_envs
        length = min(SEQUENCE_LENGTH, time, settings.minibatch_size) if settings.memory == "gru" else 1
        first_times = np.minimum(np.arange(0, time, length), time - length)  # the last sequence may overlap
        self._starts = (first_times[:, None] * num_envs + np.arange(num_envs)).ravel().astype(np.int32)
        self._offsets = (np.arange(length)[:, None] * num_envs).astype(np.int32)
        self._sequences = min(settings.minibatch_size // length, len(self._starts))

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """`[gradient step, time, sequence]`: indices among the rollout's flattened steps."""
        orders = np.array([rng.permutation(self._starts) for _ in range(self._epochs)])
        count = math.ceil(len(self._starts) / self._sequences) * self._sequences
        filler = orders[:, : count - len(self._starts)]  # an uneven last minibatch wraps round
        return np.concatenate([orders, filler], axis=1).reshape(-1, 1, self._sequences) + self._offsets

    def memory_needs(self, input_bytes: int, activation_bytes: int) -> dict[str, int]:
        minibatch = self._offsets.size * self._sequences
        return {"minibatch_size": minibatch * activation_bytes, "epochs": 16 * self._epochs * self._batch_size}
