"""An action as one row of numbers, a control each, and the masks on those that are choices."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from policygrad.diagnostics.audit.leaves import Leaf, leaves
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.masks import find_mask, mask_finder, mask_flags

UNBOUNDED_WIDTH = 4.0  # about what a new policy explores where a bound is missing


class Control(NamedTuple):
    name: str
    low: float
    high: float
    discrete: bool
    whole: bool
    bounded: bool
    flags: slice
    """Where its choices lie in a flat mask."""


class Controls:
    def __init__(self, space: gym.Space) -> None:
        self._spec = ActionSpec(space)
        self.each = list(_controls(list(leaves(space, "action"))))
        self.low = np.array([control.low for control in self.each])
        self.high = np.array([control.high for control in self.each])
        self.whole = np.array([control.whole for control in self.each])
        self.discrete = np.array([control.discrete for control in self.each])
        self._build = _builder(space, 0)[0]

    def decode(self, row: np.ndarray) -> Any:
        """The action as the environment takes it."""
        return self._build(row)

    def show(self, row: np.ndarray) -> str:
        values = ", ".join(f"{value:.3g}" for value in row[:8]) + ", ..." * (len(row) > 8)
        return values if len(row) == 1 else f"[{values}]"

    def spread(self, shares: np.ndarray) -> np.ndarray:
        """Rows of actions, from rows of numbers in [0, 1)."""
        values = self.low + shares * (self.high - self.low + self.whole)
        return np.where(self.whole, np.floor(values), values).clip(self.low, self.high)

    def mask_reader(self, env: Any) -> Callable[[Any, Any], np.ndarray | None]:
        """From an observation and its `info` to one flag for each choice of each control, if there is a mask."""
        find = functools.partial(find_mask, finder=mask_finder(env, self._spec))

        def read(observation: Any, info: Any) -> np.ndarray | None:
            mask = find(observation, info)
            return None if mask is None else np.asarray(mask_flags(mask, self._spec), bool)

        return read

    def allows(self, mask: np.ndarray | None, index: int, value: float) -> bool:
        control = self.each[index]
        return mask is None or not control.discrete or bool(mask[control.flags.start + int(value - control.low)])

    def legal(self, row: np.ndarray, mask: np.ndarray, step: int) -> np.ndarray:
        """The action, with each illegal choice replaced in a way that repeats."""
        row = row.copy()
        for index, control in enumerate(self.each):
            if not self.allows(mask, index, row[index]):
                choices = np.flatnonzero(mask[control.flags])
                if not len(choices):
                    raise ValueError("the action mask leaves no legal action, yet the episode goes on")
                row[index] = control.low + choices[hash((int(row[index]), step)) % len(choices)]
        return row


def _controls(parts: list[Leaf]) -> Iterator[Control]:
    flag = 0
    for leaf in parts:
        whole = not np.issubdtype(leaf.space.dtype, np.floating)
        for name, low, high in zip(leaf.names(), *leaf.bounds()):
            has_low, has_high = abs(low) < 1e18, abs(high) < 1e18
            if not has_low:
                low = high - UNBOUNDED_WIDTH if has_high else -UNBOUNDED_WIDTH / 2
            if not has_high:
                high = low + UNBOUNDED_WIDTH
            choices = int(high - low + 1) if leaf.is_discrete else 0
            yield Control(name, low, high, leaf.is_discrete, whole, has_low and has_high, slice(flag, flag + choices))
            flag += choices


def _builder(space: Any, start: int) -> tuple[Callable[[np.ndarray], Any], int]:
    """A function that makes an action of this space from the columns from `start` on, and the next free column."""
    if isinstance(space, spaces.Discrete):
        return lambda row: int(row[start]), start + 1
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        stop, shape, dtype = start + int(np.prod(space.shape)), space.shape, space.dtype
        return lambda row: row[start:stop].astype(dtype).reshape(shape), stop
    builders = []
    for part in space.values() if isinstance(space, spaces.Dict) else space:
        build, start = _builder(part, start)
        builders.append(build)
    if isinstance(space, spaces.Dict):
        return lambda row: {key: build(row) for key, build in zip(space, builders)}, start
    return lambda row: tuple(build(row) for build in builders), start
