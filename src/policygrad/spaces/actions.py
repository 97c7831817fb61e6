"""From what a policy draws to members of the action space.

A policy draws two arrays: `DISCRETE`, an index for each discrete entry of the action, and `CONTINUOUS`, a real number
for each entry of a Box. An action that is a Dict or Tuple may have both.
"""

import json
import math
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from policygrad.arrays import Array, HostArrays
from policygrad.errors import BadInput
from policygrad.spaces import tree
from policygrad.spaces.data import to_data

DISCRETE, CONTINUOUS = "choices", "ranges"  # as stored runs spell them
MAX_OUTPUTS = 65_536


class ActionLeaf:
    """One array of an action. `group` names the drawn array that holds it, and `columns` is its place there."""

    group: str

    def __init__(self, path: tree.Path, space: spaces.Space, offset: int) -> None:
        self.path, self.space, self.shape = path, space, tuple(space.shape or ())
        self.name = tree.dotted(("action", *path))
        self.columns = slice(offset, offset + math.prod(self.shape))

    def decode(self, drawn: Array, xp: ModuleType = np) -> Array:
        """`[batch, entries]` as `[batch, *shape]`, in the environment's units."""
        raise NotImplementedError

    def encode(self, actions: np.ndarray) -> np.ndarray:
        """What a policy would have drawn for these actions."""
        raise NotImplementedError


class DiscreteLeaf(ActionLeaf):
    """Discrete, MultiDiscrete and MultiBinary: one categorical choice per entry."""

    group = DISCRETE

    def __init__(self, path: tree.Path, space: spaces.Space, offset: int) -> None:
        super().__init__(path, space, offset)
        self.counts, self.starts = tree.choices_of(space)
        self._shifted = bool(self.starts.any())

    def decode(self, drawn: Array, xp: ModuleType = np) -> Array:
        actions = (drawn + self.starts if self._shifted else drawn).reshape(len(drawn), *self.shape)
        return actions.astype(self.space.dtype) if xp is np else actions

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return (actions.reshape(len(actions), -1) - self.starts).astype(np.int32)


class ContinuousLeaf(ActionLeaf):
    """Box: the policy works where bounded entries span -1 to 1, and samples outside the bounds are clipped."""

    group = CONTINUOUS

    def __init__(self, path: tree.Path, space: spaces.Box, offset: int) -> None:
        super().__init__(path, space, offset)
        self.whole = not np.issubdtype(space.dtype, np.floating)
        low, high = (bound.ravel().astype(np.float64) for bound in (space.low, space.high))
        narrowest = np.float16 if space.dtype == np.float16 else np.float32
        largest = 2.0**53 if self.whole else float(np.finfo(narrowest).max)
        self.low, self.high = np.maximum(low, -largest), np.minimum(high, largest)
        has_low, has_high = _is_real_bound(low, largest), _is_real_bound(high, largest)
        self.bounded = has_low & has_high
        # With half a unit to spare, rounding gives the end values of an integer Box their full share.
        self.half_range = np.where(self.bounded, (self.high - self.low) / 2 + 0.5 * self.whole, 1.0)
        middles = [(self.low + self.high) / 2, self.low + 1, self.high - 1]
        self.middle = np.select([self.bounded, has_low, has_high], middles, 0.0)

    def unclipped(self, drawn: Array) -> Array:
        return self.middle + self.half_range * drawn

    def decode(self, drawn: Array, xp: ModuleType = np) -> Array:
        actions = xp.minimum(xp.maximum(self.unclipped(drawn), self.low), self.high)
        actions = (xp.round(actions) if self.whole else actions).reshape(len(drawn), *self.shape)
        return actions.astype(self.space.dtype if xp is np else xp.int32 if self.whole else xp.float32)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        offsets = actions.reshape(len(actions), -1) - self.middle
        return (offsets / np.where(self.half_range > 0, self.half_range, 1)).astype(np.float32)


class ActionSpec:
    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.leaves: list[ActionLeaf] = []
        self.counts: list[int] = []
        """How many values each discrete entry takes."""
        self.continuous_size = 0
        """How many real entries there are."""
        for path, part in tree.leaves(space):
            self.leaves.append(self._leaf(path, part))
        self.widest = max(self.counts, default=0)
        if not 0 < self.outputs <= MAX_OUTPUTS:
            raise BadInput(f"its actions need {self.outputs:,} network outputs, and the limit is 1 to {MAX_OUTPUTS:,}")
        self.all_legal = np.arange(self.widest) < np.array(self.counts, int)[:, None]
        """`[entry, choice]`: every entry is padded to the widest, and the padding is never legal."""
        self.is_tree = isinstance(space, spaces.Dict | spaces.Tuple)
        self.is_one_choice = isinstance(space, spaces.Discrete)
        self._is_plain_index = isinstance(space, spaces.Discrete) and space.start == 0 and space.dtype == np.int64
        self._key = json.dumps(to_data(space), default=str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActionSpec) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def entries(self) -> int:
        return len(self.counts) + self.continuous_size

    @property
    def outputs(self) -> int:
        return len(self.counts) * self.widest + self.continuous_size

    @property
    def is_jointed(self) -> bool:
        """Whether it has as many real entries as a body with joints, which wild moves can throw over."""
        return self.continuous_size > 2

    @property
    def is_bounded(self) -> bool:
        return all(leaf.bounded.all() for leaf in self.leaves if isinstance(leaf, ContinuousLeaf))

    def decode(self, drawn: Mapping[str, Array], xp: ModuleType = np) -> Any:
        """A tree like the space's, whose leaves have the batch first."""
        if not self.is_tree:
            return self.leaves[0].decode(drawn[self.leaves[0].group], xp)
        return tree.build(self.space, iter(self._decode_leaves(drawn, xp)))

    def members(self, drawn: Mapping[str, Array]) -> Sequence[Any]:
        """One action for each row, of the type that the space's own `sample` gives."""
        if self._is_plain_index:
            return drawn[DISCRETE].astype(np.int64).ravel()  # type: ignore[return-value]
        if not self.is_tree and (self.leaves[0].shape or isinstance(self.space, spaces.Discrete)):
            return self.decode(drawn)
        parts = self._decode_leaves(drawn, np)
        scalar = [isinstance(leaf.space, spaces.Discrete) for leaf in self.leaves]
        return [
            tree.build(self.space, (part[row] if bare else part[row, ...] for part, bare in zip(parts, scalar)))
            for row in range(len(parts[0]))
        ]

    def encode(self, actions: Sequence[Any]) -> HostArrays:
        """What a policy would have drawn for these members of the space."""
        parts: dict[str, list[np.ndarray]] = {}
        for leaf in self.leaves:
            values = list(actions)
            for key in leaf.path:
                values = [value[key] for value in values]
            parts.setdefault(leaf.group, []).append(leaf.encode(np.asarray(values)))
        return {group: np.concatenate(arrays, axis=1) for group, arrays in parts.items()}

    def _decode_leaves(self, drawn: Mapping[str, Array], xp: ModuleType) -> list[Array]:
        return [leaf.decode(drawn[leaf.group][:, leaf.columns], xp) for leaf in self.leaves]

    def _leaf(self, path: tree.Path, space: spaces.Space) -> ActionLeaf:
        if isinstance(space, spaces.Box):
            continuous = ContinuousLeaf(path, space, self.continuous_size)
            self.continuous_size = continuous.columns.stop
            return continuous
        if isinstance(space, tree.DISCRETE_SPACES):
            discrete = DiscreteLeaf(path, space, len(self.counts))
            self.counts += discrete.counts.tolist()
            return discrete
        raise BadInput(
            f"its {type(space).__name__} action space is not supported. Use Gymnasium's Discrete, MultiDiscrete, "
            "MultiBinary or Box, or a Dict or Tuple of them"
        )


def _is_real_bound(bound: np.ndarray, largest: float) -> np.ndarray:
    """People write the largest number of a type, or 1e20, to mean "no bound"."""
    type_limits = [2.0**31 - 1, 2.0**31, 2.0**32 - 1]
    return (abs(bound) < min(largest, 1e15)) & ~np.isin(abs(bound), type_limits)
