"""Dict and Tuple spaces as trees, whose leaves are the other spaces."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

Path = tuple[Any, ...]
DISCRETE_SPACES = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    else:
        yield path, space


def build(space: spaces.Space, values: Iterator[Any]) -> Any:
    """A tree like the space's, with the next of `values` at each leaf."""
    if isinstance(space, spaces.Dict):
        return {key: build(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(build(part, values) for part in space.spaces)
    return next(values)


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def choices_of(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """For each entry of a discrete space, flattened: how many values it takes, and the first of them."""
    if isinstance(space, spaces.MultiBinary):
        entries = int(np.prod(space.shape))
        return np.full(entries, 2), np.zeros(entries, np.int64)
    assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(counts).astype(np.int64), np.ravel(space.start).astype(np.int64)
