"""Observations and actions as rows of named numbers, in the environment's own units."""

import functools
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from policygrad.errors import BadInput
from policygrad.spaces import masks, tree
from policygrad.spaces.actions import ActionSpec, ContinuousLeaf
from policygrad.spaces.observations import Leaf

LARGEST_LEAF = 512
UNBOUNDED_REACH = 2.0  # about how far a new policy explores where a bound is missing


class WrongShape(BadInput):
    """An observation does not have the form of its space."""


class ObservationColumns:
    """An image, or any array as large, is kept only as its checksum and its extremes, which bounds the memory.

    Unlike training, it takes values outside the space, since the audit reports those.
    """

    def __init__(self, space: spaces.Space) -> None:
        self._leaves = [Leaf(path, part) for path, part in tree.leaves(space)]
        names, *fields = zip(*(column for leaf in self._leaves for column in _observed(leaf)))
        self.names: list[str] = list(names)
        self.low, self.high, self.discrete = map(np.array, fields)
        self.has_image = any(leaf.size > LARGEST_LEAF for leaf in self._leaves)

    def read(self, observation: Any) -> np.ndarray:
        parts = []
        for leaf in self._leaves:
            try:
                values = np.asarray(leaf.pick(observation) if leaf.path else observation)
                if values.shape != leaf.shape:
                    leaf.check_shape(values.shape)
            except (BadInput, ValueError) as error:
                raise WrongShape(str(error)) from None
            values = values.ravel()
            if leaf.size > LARGEST_LEAF:
                values = np.array([zlib.crc32(values.data), float(values.min()), float(values.max())])
            parts.append(values)
        return np.concatenate(parts, dtype=float)


class ActionColumn(NamedTuple):
    name: str
    low: float
    high: float
    discrete: bool
    whole: bool
    bounded: bool


class ActionColumns:
    def __init__(self, space: spaces.Space) -> None:
        self._spec = ActionSpec(space)
        self.each: list[ActionColumn] = []
        decoders = []
        for leaf in self._spec.leaves:
            start = len(self.each)
            self.each += map(ActionColumn, _names("action", leaf.path, leaf.shape), *_action_fields(leaf))
            decoders.append(_decoder(leaf.space, slice(start, len(self.each))))
        self._decoders = tree.build(space, iter(decoders))  # once, since walking a space is slow
        _, self.low, self.high, self.discrete, self._whole, _ = map(np.array, zip(*self.each))
        self._mask_rows = (np.cumsum(self.discrete) - 1).tolist()

    def decode(self, row: np.ndarray) -> Any:
        """The action as the environment takes it."""
        return _decoded(self._decoders, row)

    def from_shares(self, shares: np.ndarray) -> np.ndarray:
        """Rows of actions, from rows of numbers in [0, 1)."""
        values = self.low + shares * (self.high - self.low + self._whole)
        return np.where(self._whole, np.floor(values), values).clip(self.low, self.high)

    def mask_reader(self, env: Any) -> Callable[[Any, Any], np.ndarray | None]:
        """From an observation and its `info` to flags `[discrete column, choice]`, if there is a mask."""
        find = functools.partial(masks.find_mask, finder=masks.mask_finder(env, self._spec))

        def read(observation: Any, info: Any) -> np.ndarray | None:
            mask = find(observation, info)
            if mask is None or not self._spec.counts:
                return None
            return masks.padded(np.asarray(masks.mask_flags(mask, self._spec), bool), self._spec)

        return read

    def allows(self, mask: np.ndarray | None, index: int, value: float) -> bool:
        column = self.each[index]
        return mask is None or not column.discrete or bool(mask[self._mask_rows[index], int(value - column.low)])

    def legal(self, row: np.ndarray, mask: np.ndarray, step: int) -> np.ndarray:
        """The action, with each illegal choice replaced in a way that repeats."""
        row = row.copy()
        for index, column in enumerate(self.each):
            if not self.allows(mask, index, row[index]):
                choices = np.flatnonzero(mask[self._mask_rows[index]])
                if not len(choices):
                    raise BadInput("the action mask leaves no legal action, yet the episode goes on")
                row[index] = column.low + choices[hash((int(row[index]), step)) % len(choices)]
        return row


def _names(root: str, path: tree.Path, shape: tuple[int, ...]) -> list[str]:
    """One for each number of an array, as Python would index it."""
    array = root + "".join(f"[{key!r}]" for key in path)
    return [array + (str(list(index)) if index else "") for index in np.ndindex(shape)]


def _bounds(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, spaces.Box):
        return space.low.ravel().astype(float), space.high.ravel().astype(float)
    counts, starts = tree.choices_of(space)
    return starts.astype(float), starts + counts - 1.0


def _observed(leaf: Leaf) -> list[tuple[str, float, float, bool]]:
    """Each column's name and bounds, and whether it is discrete."""
    low, high = _bounds(leaf.space)
    if leaf.size <= LARGEST_LEAF:
        discrete = isinstance(leaf.space, tree.DISCRETE_SPACES)
        return [(*column, discrete) for column in zip(_names("observation", leaf.path, leaf.shape), low, high)]
    (name,) = _names("observation", leaf.path, ())
    extremes = [(f"{name}.{which}()", low.min(), high.max(), False) for which in ("min", "max")]
    return [(f"the checksum of {name}", -np.inf, np.inf, False), *extremes]


def _action_fields(leaf: Any) -> tuple[np.ndarray, ...]:
    """The fields of `ActionColumn` after the name, for each number of an array."""
    low, high = _bounds(leaf.space)
    if not isinstance(leaf, ContinuousLeaf):
        return np.broadcast_arrays(low, high, True, True, True)
    reach = np.where(leaf.bounded, np.inf, UNBOUNDED_REACH)
    low, high = np.maximum(low, leaf.middle - reach), np.minimum(high, leaf.middle + reach)
    return np.broadcast_arrays(low, high, False, leaf.whole, leaf.bounded)


def _decoder(space: Any, columns: slice) -> Callable[[np.ndarray], Any]:
    if isinstance(space, spaces.Discrete):
        return lambda row: int(row[columns.start])
    return lambda row: row[columns].astype(space.dtype).reshape(space.shape)


def _decoded(decoders: Any, row: np.ndarray) -> Any:
    if isinstance(decoders, dict):
        return {key: _decoded(part, row) for key, part in decoders.items()}
    return tuple(_decoded(part, row) for part in decoders) if isinstance(decoders, tuple) else decoders(row)
