"""An observation as one row of named numbers."""

import zlib
from typing import Any

import gymnasium as gym
import numpy as np

from policygrad.diagnostics.audit.leaves import Leaf, leaves

LARGEST_LEAF = 512


class WrongShape(Exception):
    """An observation does not have the form of its space."""


class Features:
    """An image, or any array as large, is kept only as its checksum and its extremes, which bounds the memory."""

    def __init__(self, space: gym.Space) -> None:
        self._leaves = [(leaf, leaf.size) for leaf in leaves(space, "observation")]
        columns = [column for leaf, _ in self._leaves for column in _columns(leaf)]
        self.names: list[str] = [column[0] for column in columns]
        self.low, self.high, self.discrete = (np.array([column[part] for column in columns]) for part in (1, 2, 3))
        self.has_image = any(size > LARGEST_LEAF for _, size in self._leaves)

    def read(self, observation: Any) -> np.ndarray:
        parts = []
        for leaf, size in self._leaves:
            try:
                values = np.asarray(leaf.pick(observation) if leaf.path else observation).ravel()
            except (LookupError, TypeError, ValueError):
                raise WrongShape(f"{leaf.name} is missing, or is no array") from None
            if values.size != size:
                raise WrongShape(f"{leaf.name} has size {values.size}, and its space has the shape {leaf.space.shape}")
            parts.append(values if size <= LARGEST_LEAF else np.array([zlib.crc32(values.data), *_extremes(values)]))
        return np.concatenate(parts, dtype=float)


def _extremes(values: np.ndarray) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _columns(leaf: Leaf) -> list[tuple[str, float, float, bool]]:
    low, high = leaf.bounds()
    if leaf.size <= LARGEST_LEAF:
        return [(*column, leaf.is_discrete) for column in zip(leaf.names(), low, high)]
    extremes = [(f"{leaf.name}.{which}()", low.min(), high.max(), False) for which in ("min", "max")]
    return [(f"the checksum of {leaf.name}", -np.inf, np.inf, False), *extremes]
