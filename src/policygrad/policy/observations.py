"""Any supported observation as one flat row of numbers."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from policygrad.errors import BadInput
from policygrad.policy.spaces import choices_of

MAX_FEATURES = 16_384
MAX_IMAGE_VALUES = 4_096


class Leaf:
    """One array of an observation, and its place in the row. Discrete values become one-hot."""

    def __init__(self, path: tuple[Any, ...], space: spaces.Space, offset: int) -> None:
        self.path, self.shape = path, tuple(space.shape or ())
        self.name = ".".join(map(str, path)) or "observation"
        self.label = f"observation {self.name}" if path else "observation"
        self.one_hot = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        size = math.prod(self.shape)
        if self.one_hot:
            self.counts, self.starts = choices_of(space)
            self.offsets = offset + np.cumsum(self.counts) - self.counts
            size = int(self.counts.sum())
        self.columns = slice(offset, offset + size)

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            try:
                observation = observation[key]
            except (KeyError, IndexError, TypeError):
                raise BadInput(f"the observation has no part {self.name}, which its space declares") from None
        return observation

    def write(self, value: Any, row: np.ndarray) -> None:
        if type(value) is not np.ndarray or value.dtype.kind not in "fiub":
            try:
                value = np.asarray(value, np.float64)
            except (TypeError, ValueError):
                raise BadInput(f"the {self.label} is {value!r:.60}, not numbers of shape {self.shape}") from None
        # A bare number for a one-element array, or the reverse, has one meaning. Nothing else is reshaped.
        if value.shape != self.shape and not (value.size == 1 == math.prod(self.shape)):
            raise BadInput(f"the {self.label} has shape {value.shape}, but its space has shape {self.shape}")
        if not self.one_hot:
            row[self.columns] = value if value.ndim == 1 else value.ravel()
            return
        row[self.columns] = 0
        for entry, start, count, offset in zip(value.ravel().tolist(), self.starts, self.counts, self.offsets):
            if not (start <= entry < start + count and entry == int(entry)):
                raise BadInput(f"the {self.label} is {entry:g}, but its space is {start} to {start + count - 1}")
            row[offset + int(entry) - start] = 1


class ObservationCodec:
    def __init__(self, space: spaces.Space) -> None:
        self.space, self.size = space, 0
        self.leaves: list[Leaf] = []
        for path, part in _leaves(space, ()):
            self.leaves.append(Leaf(path, part, self.size))
            self.size = self.leaves[-1].columns.stop
        # The usual observation, a vector just as its space declares it, needs no further checks.
        self._plain = (space.shape, space.dtype) if isinstance(space, spaces.Box) and len(space.shape) == 1 else None
        if not 0 < self.size <= MAX_FEATURES:
            raise BadInput(
                f"its observation flattens to {self.size:,} numbers ({self.size * 8 / 1024:,.1f} MB of memory per "
                f"1,024 steps), and the limit is 1 to {MAX_FEATURES:,}. Pass fewer features"
            )

    def write(self, observation: Any, row: np.ndarray) -> None:
        """Copy an observation into `row`, which frees the environment to reuse its buffer."""
        if type(observation) is np.ndarray and (observation.shape, observation.dtype) == self._plain:
            row[: self.size] = observation
            return
        for leaf in self.leaves:
            leaf.write(leaf.pick(observation) if leaf.path else observation, row)

    def encode(self, observations: Any) -> np.ndarray:
        """Rows for a sequence of observations, or for a Dict or Tuple of arrays with the batch first."""
        if isinstance(observations, dict) or self._is_tuple_of_batches(observations):
            parts = [leaf.pick(observations) for leaf in self.leaves]
        else:
            parts = [[leaf.pick(observation) for observation in observations] for leaf in self.leaves]
        if len({len(part) for part in parts}) > 1:
            raise BadInput("the parts of the observations differ in length")
        rows = np.empty((len(parts[0]), self.size))
        for leaf, part in zip(self.leaves, parts):
            for value, row in zip(part, rows):
                leaf.write(value, row)
        if not np.isfinite(rows).all():
            raise BadInput("the observation holds NaN or infinity")
        return rows

    def trace(self, observation: Any, xp: Any) -> Any:
        """`write` for a compiled environment, which cannot fill a buffer."""
        columns = []
        for leaf in self.leaves:
            value = xp.asarray(leaf.pick(observation))
            if value.shape != leaf.shape:
                raise BadInput(f"the {leaf.label} has shape {value.shape}, but its space has shape {leaf.shape}")
            if leaf.one_hot:
                columns += [v - s == xp.arange(n) for v, s, n in zip(value.ravel(), leaf.starts, leaf.counts)]
            else:
                columns.append(value.ravel())
        return xp.concatenate([column.astype(xp.float32) for column in columns])

    def _is_tuple_of_batches(self, observations: Any) -> bool:
        is_tuple = isinstance(self.space, spaces.Tuple) and isinstance(observations, tuple)
        return is_tuple and all(
            isinstance(part := leaf.pick(observations), np.ndarray) and part.ndim > len(leaf.shape)
            for leaf in self.leaves[:1]
        )


def _leaves(space: spaces.Space, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, (*path, key))
    elif not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise BadInput(
            f"its {type(space).__name__} observation space is not supported. Use Gymnasium's Box, Discrete, "
            "MultiDiscrete or MultiBinary, or a Dict or Tuple of them"
        )
    elif _is_large_image(space):
        raise BadInput(
            f"its observation is an image of shape {space.shape}, and policygrad has no convolutional networks. "
            f"Pass features, or an image of at most {MAX_IMAGE_VALUES:,} values"
        )
    else:
        yield path, space


def _is_large_image(space: spaces.Space) -> bool:
    shape = space.shape or ()
    return math.prod(shape) > MAX_IMAGE_VALUES and (len(shape) > 2 or (len(shape) == 2 and space.dtype == np.uint8))
