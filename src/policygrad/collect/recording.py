"""The arrays that a rollout on the host is written into, step by step."""

import math

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.metrics.episodes import InfoMetrics
from policygrad.rollout import GOES_ON
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import VECTOR, centred

ALIGNMENT = 64


class Recording:
    """A rollout while it is collected. Its rewards stay float64, for the episodes' returns."""

    def __init__(self, like: HostArrays, steps: int, num_envs: int) -> None:
        self.inputs = {name: _aligned_zeros((steps, num_envs, *row.shape), row.dtype) for name, row in like.items()}
        self.outputs: list[HostArrays] = []
        self.rewards = np.zeros((steps, num_envs))
        self.terminated, self.truncated = np.zeros((2, steps, num_envs), bool)
        self.valid = np.ones((steps, num_envs), bool)
        self.finals: list[HostArrays] = []
        self.final_slot = np.full((steps, num_envs), GOES_ON, np.int32)
        self.info_metrics: InfoMetrics = {}

    def expect_masks(self, all_legal: np.ndarray) -> None:
        self.inputs[MASK] = np.tile(all_legal, (*self.rewards.shape, 1, 1))

    def keep_inputs(self, time: int, observations: HostArrays, memory: HostArrays, origin: np.ndarray) -> HostArrays:
        kept = {}
        for name, stored in self.inputs.items():
            row = kept[name] = stored[time]
            if name == VECTOR:
                row[...] = observations[name] - origin
            else:
                row[...] = memory[name] if name in memory else observations[name]
        return kept

    def keep_final(self, time: int, env: int, inputs: HostArrays, info_metrics: dict[str, float]) -> None:
        self.final_slot[time, env] = len(self.finals)
        self.finals.append(inputs)
        if info_metrics:
            self.info_metrics[time, env] = info_metrics

    def final_inputs(self, slots: int, all_legal: np.ndarray, origin: np.ndarray) -> HostArrays:
        # Only a mask can be missing: from before the environment gave its first.
        given = {name: np.array([final.get(name, all_legal) for final in self.finals]) for name in self.inputs}
        given = centred(given, origin)
        table = {name: _aligned_zeros((slots, *rows.shape[1:]), rows.dtype) for name, rows in given.items()}
        for name, rows in given.items():
            table[name][: len(rows)] = rows
        return table


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """XLA reads an aligned array where it lies, and copies any other: that would double a rollout of images."""
    size = math.prod(shape) * dtype.itemsize
    spare = np.zeros(size + ALIGNMENT, np.uint8)
    start = -spare.ctypes.data % ALIGNMENT
    return spare[start : start + size].view(dtype).reshape(shape)
