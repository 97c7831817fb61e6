"""The parts of a nested space."""

import functools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from policygrad.errors import BadInput

KINDS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Leaf(NamedTuple):
    name: str
    path: tuple[Any, ...]
    space: Any

    @property
    def size(self) -> int:
        return int(np.prod(self.space.shape))

    @property
    def is_discrete(self) -> bool:
        return not isinstance(self.space, spaces.Box)

    def pick(self, tree: Any) -> Any:
        return functools.reduce(operator.getitem, self.path, tree)

    def names(self) -> list[str]:
        """One for each number, as Python would index it."""
        return [self.name + (str(list(index)) if index else "") for index in np.ndindex(self.space.shape)]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each number."""
        space = self.space
        if isinstance(space, spaces.Box):
            low, high = space.low, space.high
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(self.size), np.ones(self.size)
        else:
            low, high = space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
        return np.ravel(low).astype(float), np.ravel(high).astype(float)


def leaves(space: gym.Space, name: str, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, f"{name}[{key!r}]", (*path, key))
    elif isinstance(space, KINDS):
        yield Leaf(name, path, space)
    else:
        raise BadInput(f"Cannot audit {name}, a {type(space).__name__} space. Wrap the environment to give numbers.")
