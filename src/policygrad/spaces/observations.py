"""Observations as named arrays, batch first.

All real numbers share the array `VECTOR`, all Discrete values share `CATEGORIES`, and each image has its own.
"""

import json
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from policygrad.arrays import Array, Arrays, HostArrays, Shape
from policygrad.errors import BadInput
from policygrad.spaces import images, tree
from policygrad.spaces.data import to_data

VECTOR, CATEGORIES = "numbers", "categories"  # as stored runs spell them
MAX_FEATURES = 16_384
MAX_IMAGE_VALUES = 1_048_576

ImageRule = Literal["recognised", "none", "all"] | Sequence[str]
"""Which arrays are images: a rule, or their names."""


class Leaf:
    """One array of an observation. `group` names the array that holds it, and `columns` is its place there."""

    group: str
    columns: slice

    def __init__(self, path: tree.Path, space: spaces.Space) -> None:
        self.path, self.space, self.shape = path, space, tuple(space.shape or ())
        self.size = math.prod(self.shape)
        self.name = tree.dotted(path) or "observation"
        self.label = f"observation {self.name}" if path else "observation"

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            try:
                observation = observation[key]
            except (KeyError, IndexError, TypeError):
                raise BadInput(f"the observation has no part {self.name}, which its space declares") from None
        return observation

    def write(self, value: Any, row: np.ndarray) -> None:
        raise NotImplementedError

    def read(self, row: np.ndarray) -> Any:
        """A copy of what `write` was given. It has its space's type, unless that would round it."""
        values = row[self.columns].reshape(self.shape)
        typed = values.astype(self.space.dtype)
        return typed if (typed == values).all() else values.copy()

    def check_shape(self, shape: Shape) -> None:
        # A bare number for a one-element array, or the reverse, has one meaning. Nothing else is reshaped.
        if shape != self.shape and not (math.prod(shape) == 1 == self.size):
            raise BadInput(f"the {self.label} has shape {shape}, but its space has shape {self.shape}")

    def _checked(self, value: Any) -> np.ndarray:
        if type(value) is not np.ndarray or value.dtype.kind not in "fiub":
            try:
                value = np.asarray(value, np.float64)
            except (TypeError, ValueError):
                raise BadInput(f"the {self.label} is {value!r:.60}, not numbers of shape {self.shape}") from None
        self.check_shape(value.shape)
        return value


class VectorLeaf(Leaf):
    group = VECTOR

    def __init__(self, path: tree.Path, space: spaces.Space, offset: int) -> None:
        super().__init__(path, space)
        self.columns = slice(offset, offset + self.size)

    def write(self, value: Any, row: np.ndarray) -> None:
        row[self.columns] = self._checked(value).ravel()


class CategoricalLeaf(Leaf):
    """Each entry is stored as an index from 0."""

    group = CATEGORIES

    def __init__(self, path: tree.Path, space: spaces.Space, offset: int) -> None:
        super().__init__(path, space)
        self.columns = slice(offset, offset + self.size)
        self.counts, self.starts = tree.choices_of(space)
        self._ranges = list(enumerate(zip(self.starts.tolist(), self.counts.tolist()), start=offset))

    def write(self, value: Any, row: np.ndarray) -> None:
        entries = [value] if type(value) is int and self.size == 1 else self._checked(value).ravel().tolist()
        for entry, (column, (start, count)) in zip(entries, self._ranges):
            if not (start <= entry < start + count and entry == int(entry)):
                raise BadInput(f"the {self.label} is {entry:g}, but its space is {start} to {start + count - 1}")
            row[column] = entry - start

    def read(self, row: np.ndarray) -> Any:
        values = (row[self.columns] + self.starts).reshape(self.shape)
        return values.astype(self.space.dtype) if self.shape else int(values)


class ImageLeaf(Leaf):
    """It keeps the layout of its space, and stays bytes if it is made of them."""

    columns = slice(None)

    def __init__(self, path: tree.Path, space: spaces.Space, axes: tuple[int, int]) -> None:
        super().__init__(path, space)
        self.group, self.axes = f"picture.{self.name}", axes
        self.dtype = np.dtype(np.uint8 if images.fits_a_byte(space) else np.float32)
        self.height, self.width = (self.shape[axis] for axis in axes)
        self.channels = self.size // (self.height * self.width)
        if self.size > MAX_IMAGE_VALUES:
            raise BadInput(
                f"its {self.label} is a picture of {self.size:,} values, and the limit is {MAX_IMAGE_VALUES:,}. "
                "Shrink it with gymnasium.wrappers.ResizeObservation"
            )

    def write(self, value: Any, row: np.ndarray) -> None:
        value = self._checked(value)
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            raise BadInput(f"the {self.label} holds NaN or infinity")
        row[:] = value
        if self.dtype == np.uint8 and value.dtype not in (np.uint8, np.bool_) and (row != value).any():
            odd = value[row != value][0]
            raise BadInput(f"the {self.label} holds {odd:g}, but its space has whole numbers from 0 to 255")


class ObservationSpec:
    def __init__(self, space: spaces.Space, image_rule: ImageRule = "recognised") -> None:
        self.space, self.image_rule = space, image_rule
        self.leaves: list[Leaf] = []
        self.vector_size = 0
        self.category_counts: list[int] = []
        for path, part in tree.leaves(space):
            self.leaves.append(self._leaf(path, part))
        self.images = [leaf for leaf in self.leaves if isinstance(leaf, ImageLeaf)]
        self._check_size()
        self._key = json.dumps(to_data(space), default=str), tuple(leaf.group for leaf in self.leaves)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObservationSpec) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def layout(self) -> list[tuple[Any, ...]]:
        """What gives a network's inputs their meaning. Bounds do not."""
        return [
            (leaf.path, leaf.group, leaf.size, np.ravel(getattr(leaf, "counts", 0)).tolist()) for leaf in self.leaves
        ]

    def empty(self, *batch: int, vector_dtype: type = np.float64) -> HostArrays:
        groups: dict[str, tuple[Shape, Any]] = {
            VECTOR: ((self.vector_size,), vector_dtype),
            CATEGORIES: ((len(self.category_counts),), np.int32),
            **{leaf.group: (leaf.shape, leaf.dtype) for leaf in self.images},
        }
        return {name: np.zeros((*batch, *shape), dtype) for name, (shape, dtype) in groups.items() if shape[0]}

    def writer(self, arrays: HostArrays, index: int) -> Callable[[Any], None]:
        """A function that checks an observation and copies it into one row, which frees the environment's buffer."""
        places = [(leaf, arrays[leaf.group][index]) for leaf in self.leaves if leaf.size]

        def write(observation: Any) -> None:
            for leaf, row in places:
                leaf.write(leaf.pick(observation), row)

        # The two usual cases, in a third of the time.
        row, shape, dtype = places[0][1], self.space.shape, self.space.dtype
        count = self.category_counts[0] if self.category_counts else 0

        def write_vector(observation: Any) -> None:
            if type(observation) is np.ndarray and observation.dtype == dtype and observation.shape == shape:
                row[...] = observation
            else:
                write(observation)

        def write_index(observation: Any) -> None:
            if type(observation) in (int, np.int64) and 0 <= observation < count:
                row[0] = observation
            else:
                write(observation)

        if isinstance(self.space, spaces.Discrete) and self.space.start == 0:
            return write_index
        return write_vector if isinstance(self.space, spaces.Box) and len(self.space.shape) == 1 else write

    def encode(self, observations: Any) -> HostArrays:
        """Arrays for a sequence of observations, or for a Dict or Tuple of arrays with the batch first."""
        if isinstance(observations, dict) or self._is_tuple_of_batches(observations):
            parts = [leaf.pick(observations) for leaf in self.leaves]
        else:
            parts = [[leaf.pick(observation) for observation in observations] for leaf in self.leaves]
        if len({len(part) for part in parts}) > 1:
            raise BadInput("the parts of the observations differ in length")
        arrays = self.empty(len(parts[0]))
        for leaf, part in zip(self.leaves, parts):
            for value, row in zip(part, arrays[leaf.group] if leaf.size else ()):
                leaf.write(value, row)
        if not np.isfinite(arrays.get(VECTOR, 0)).all():
            raise BadInput("the observation holds NaN or infinity")
        return arrays

    def decode(self, arrays: HostArrays, index: int) -> Any:
        """One row of the arrays, as the observation that the environment gave."""
        parts = (
            leaf.read(arrays[leaf.group][index]) if leaf.size else np.zeros(leaf.shape, leaf.space.dtype)
            for leaf in self.leaves
        )
        return tree.build(self.space, parts)

    def trace(self, observation: Any, xp: ModuleType) -> Arrays:
        """One observation of a compiled environment, which cannot fill a buffer."""
        parts: dict[str, list[Array]] = {}
        for leaf in self.leaves:
            value = xp.asarray(leaf.pick(observation))
            leaf.check_shape(value.shape)
            if isinstance(leaf, CategoricalLeaf):
                value = value.ravel() - leaf.starts
            parts.setdefault(leaf.group, []).append(value.ravel())
        return {
            name: xp.concatenate(parts[name]).reshape(like.shape).astype(like.dtype)
            for name, like in self.empty(vector_dtype=np.float32).items()
        }

    def split(self, arrays: Arrays) -> list[Array]:
        """Each leaf's part of the arrays, in the leaf's own shape. Categories stay indices from 0."""
        return [arrays[leaf.group][:, leaf.columns].reshape(-1, *leaf.shape) for leaf in self.leaves]

    def _leaf(self, path: tree.Path, space: spaces.Space) -> Leaf:
        leaf: Leaf
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            leaf = CategoricalLeaf(path, space, len(self.category_counts))
            self.category_counts += leaf.counts.tolist()
            return leaf
        if not isinstance(space, spaces.Box | spaces.MultiBinary):
            raise _unsupported(self.space, path, space)
        if (axes := images.spatial_axes(space.shape)) and self._is_image(Leaf(path, space)):
            return ImageLeaf(path, space, axes)
        leaf = VectorLeaf(path, space, self.vector_size)
        self.vector_size += leaf.size
        return leaf

    def _is_image(self, leaf: Leaf) -> bool:
        if isinstance(rule := self.image_rule, str):
            return rule == "all" or (rule == "recognised" and images.looks_like_image(leaf.space))
        return leaf.name in rule

    def _check_size(self) -> None:
        features = self.vector_size + sum(self.category_counts)
        if features > MAX_FEATURES or not (features or self.images):
            cure = "Pass fewer features, or name any pictures among them with --pictures"
            cure = "Leave network at auto, for pictures" if self.image_rule == "none" else cure
            raise BadInput(
                f"its observation has {features:,} numbers and category values ({features * 8 / 1024:,.1f} MB of "
                f"memory per 1,024 steps), and the limit is 1 to {MAX_FEATURES:,}. {cure}"
            )

    def _is_tuple_of_batches(self, observations: Any) -> bool:
        if not (isinstance(self.space, spaces.Tuple) and isinstance(observations, tuple) and observations):
            return False
        first = self.leaves[0].pick(observations)
        return isinstance(first, np.ndarray) and first.ndim > len(self.leaves[0].shape)


def centred(observations: HostArrays, origin: np.ndarray) -> HostArrays:
    """Numbers in float32, measured from `origin` first so that a small change on a large reading survives."""
    if VECTOR not in observations:
        return dict(observations)
    return {**observations, VECTOR: (observations[VECTOR] - origin).astype(np.float32)}


def _unsupported(whole: spaces.Space, path: tree.Path, space: spaces.Space) -> BadInput:
    kind = "Text" if "Mission" in type(space).__name__ else type(space).__name__
    usable = spaces.Box, *tree.DISCRETE_SPACES
    if isinstance(whole, spaces.Dict):
        keep = [key for key, part in whole.items() if all(isinstance(leaf, usable) for _, leaf in tree.leaves(part))]
        if keep:
            return BadInput(
                f"its observation {tree.dotted(path)} is {kind}, which a network cannot read. Encode it as numbers, "
                f"or leave it out with a function that returns gymnasium.wrappers.FilterObservation(env, {keep})"
            )
    return BadInput(
        f"its {kind} observation space is not supported. Use Gymnasium's Box, Discrete, MultiDiscrete or "
        "MultiBinary, or a Dict or Tuple of them"
    )
