"""From what a policy draws to a member of the action space."""

from typing import Any

import numpy as np
from gymnasium import spaces

from policygrad.errors import BadInput
from policygrad.policy.spaces import choices_of

Array = Any
MAX_OUTPUTS = 65_536


class Choices:
    """Discrete, MultiDiscrete and MultiBinary: one categorical choice per entry, padded to the widest."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.counts, self.starts = choices_of(space)
        self.entries, self.widest = len(self.counts), int(self.counts.max())
        _check_outputs(self.entries * self.widest)
        self.all_legal = (np.arange(self.widest) < self.counts[:, None]).ravel()

    def decode(self, indices: Array, xp: Any = np) -> Array:
        actions = (indices + self.starts).reshape(len(indices), *self.space.shape or ())
        return actions.astype(self.space.dtype) if xp is np else actions

    def legal(self, mask: Any) -> np.ndarray:
        """An action mask as padded flags. It comes in Gymnasium's form for the space, or as one flag per choice."""
        try:
            flags = _flat(mask)
        except (TypeError, ValueError):
            raise BadInput(f"the action mask is {mask!r:.60}, not flags") from None
        if isinstance(self.space, spaces.MultiBinary) and flags.size == self.entries:
            flags = np.stack([(flags == 0) | (flags == 2), (flags == 1) | (flags == 2)], axis=1).ravel()
        if flags.size != self.counts.sum():
            raise BadInput(f"the action mask has {flags.size} flags, but there are {self.counts.sum()} choices")
        if not ((flags == 0) | (flags == 1)).all():
            raise BadInput("the action mask holds values other than 0 and 1")
        padded = self.all_legal.copy()
        padded[self.all_legal] = flags
        return padded

    def leaves_a_choice(self, legal: np.ndarray) -> bool:
        return bool(legal.reshape(self.entries, self.widest).any(axis=1).all())


class Ranges:
    """Box: the policy works where bounded entries span -1 to 1, and samples outside the bounds are clipped."""

    def __init__(self, space: spaces.Box) -> None:
        self.space, self.entries = space, space.low.size
        _check_outputs(self.entries)
        self.whole = not np.issubdtype(space.dtype, np.floating)
        low, high = (bound.ravel().astype(np.float64) for bound in (space.low, space.high))
        largest = (
            2.0**53 if self.whole else float(np.finfo(np.float16 if space.dtype == np.float16 else np.float32).max)
        )
        self.low, self.high = np.maximum(low, -largest), np.minimum(high, largest)
        # People write the largest number of a type, or 1e20, to mean "no bound".
        type_limits = [2.0**31 - 1, 2.0**31, 2.0**32 - 1]
        has_low, has_high = ((abs(b) < min(largest, 1e15)) & ~np.isin(abs(b), type_limits) for b in (low, high))
        self.bounded = has_low & has_high
        # With half a unit to spare, rounding gives the end values of an integer Box their full share.
        self.half_range = np.where(self.bounded, (self.high - self.low) / 2 + 0.5 * self.whole, 1.0)
        middles = [(self.low + self.high) / 2, self.low + 1, self.high - 1]
        self.middle = np.select([self.bounded, has_low, has_high], middles, 0.0)

    def decode(self, samples: Array, xp: Any = np) -> Array:
        actions = xp.minimum(xp.maximum(self.middle + self.half_range * samples, self.low), self.high)
        actions = (xp.round(actions) if self.whole else actions).reshape(len(samples), *self.space.shape)
        return actions.astype(self.space.dtype if xp is np else xp.int32 if self.whole else xp.float32)


ActionCodec = Choices | Ranges


def action_codec(space: spaces.Space) -> ActionCodec:
    if isinstance(space, spaces.Box):
        return Ranges(space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return Choices(space)
    raise BadInput(
        f"its {type(space).__name__} action space is not supported. "
        "Use Gymnasium's Discrete, MultiDiscrete, MultiBinary or Box"
    )


def member(codec: ActionCodec, actions: np.ndarray, index: int) -> Any:
    """One action of a batch, of the type that the space's own `sample` gives."""
    return actions[index] if isinstance(codec.space, spaces.Discrete) else actions[index, ...]


def _flat(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_flat(part) for part in mask])
    return np.asarray(mask, np.float64).ravel()


def _check_outputs(outputs: int) -> None:
    if not 0 < outputs <= MAX_OUTPUTS:
        raise BadInput(f"its actions need {outputs:,} network outputs, and the limit is 1 to {MAX_OUTPUTS:,}")
