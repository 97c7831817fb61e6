"""Action masks: where environments put them, and the forms that they take."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from policygrad.arrays import Array
from policygrad.errors import BadInput
from policygrad.spaces.actions import ActionSpec, DiscreteLeaf

MASK = "action_mask"
MaskFinder = Callable[[Any], Any]


def in_observation(observation_space: spaces.Space, actions: ActionSpec) -> bool:
    """RLlib and PettingZoo put the mask in a Dict observation."""
    return bool(actions.counts) and isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces


def mask_finder(env: Any, actions: ActionSpec) -> MaskFinder | None:
    """For an environment that keeps its mask outside `info`: a function from an observation to that mask."""
    if in_observation(env.observation_space, actions):
        return lambda observation: observation[MASK]
    try:  # sb3-contrib asks for a method, which may lie under wrappers
        method = env.get_wrapper_attr("action_masks") if hasattr(env, "get_wrapper_attr") else env.action_masks
    except AttributeError:
        return None
    return (lambda _: method()) if actions.counts and callable(method) else None


def find_mask(observation: Any, info: Any, finder: MaskFinder | None) -> Any:
    """The environment's mask, or None. One in `info` comes first."""
    mask = info.get(MASK) if isinstance(info, dict) else None
    return finder(observation) if mask is None and finder else mask


def all_legal(actions: ActionSpec, *batch: int) -> np.ndarray:
    return np.tile(actions.all_legal, (*batch, 1, 1))


def legal_choices(mask: Any, actions: ActionSpec) -> np.ndarray:
    """A mask in any accepted form, as flags `[entry, choice]`."""
    try:
        flags = mask_flags(mask, actions)
    except (TypeError, ValueError) as error:
        raise (
            error if isinstance(error, BadInput) else BadInput(f"the action mask is {mask!r:.60}, not flags")
        ) from None
    legal = flags != 0
    if flags.dtype != bool and (flags != legal).any():
        raise BadInput("the action mask holds values other than 0 and 1")
    return padded(legal, actions)


def copied_as_it_is(mask: Any, row: np.ndarray) -> bool:
    """Whether the mask was the usual kind, and is now in `row[choice]`: a sound array for one Discrete action.

    That takes a tenth of the time of `legal_choices`, which is as long as many environments' whole step.
    """
    if type(mask) is not np.ndarray or mask.dtype.kind not in "fiub" or mask.shape != row.shape:
        return False
    row[...] = mask
    flags = row.tobytes()
    return 1 in flags and (flags == mask.tobytes() or not np.count_nonzero(row != mask))


def mask_flags(mask: Any, actions: ActionSpec, xp: ModuleType = np) -> Array:
    """One flag per choice. A Dict or Tuple action's mask may be a tree like it, in which parts may be missing."""
    leaves = [leaf for leaf in actions.leaves if isinstance(leaf, DiscreteLeaf)]
    if not actions.is_tree:
        return _leaf_flags(mask, leaves[0], xp)
    if isinstance(mask, Mapping) and (unknown := mask.keys() - {leaf.path[0] for leaf in actions.leaves}):
        raise BadInput(f"the action mask has a part {min(map(str, unknown))}, which the action lacks")
    like_the_tuple = isinstance(actions.space, spaces.Tuple) and _is_nested(mask) and len(mask) == len(actions.space)
    if isinstance(mask, Mapping) or like_the_tuple:
        return xp.concatenate([_leaf_flags(_part(mask, leaf), leaf, xp) for leaf in leaves])
    return _counted(_flat(mask, xp), sum(actions.counts))


def padded(flags: Array, actions: ActionSpec) -> Any:
    """One flag per choice, as `[entry, choice]`."""
    if len(flags) == actions.all_legal.size:
        return flags.reshape(actions.all_legal.shape)
    return flags[flag_numbers(actions)] & actions.all_legal


def flag_numbers(actions: ActionSpec) -> np.ndarray:
    """For each `[entry, choice]`, its place among the flags."""
    return np.cumsum(actions.all_legal).reshape(actions.all_legal.shape) - 1


def leaves_a_choice(legal: np.ndarray) -> bool:
    return bool(legal.any(axis=-1).all())


def _leaf_flags(mask: Any, leaf: DiscreteLeaf, xp: ModuleType) -> Array:
    if mask is None:
        return xp.ones(leaf.counts.sum(), bool)
    flags = _flat(mask, xp)
    if isinstance(leaf.space, spaces.MultiBinary) and flags.size == len(leaf.counts):
        free = flags == 2  # Gymnasium's form, where 0 and 1 force that value
        flags = xp.stack([(flags == 0) | free, (flags == 1) | free], axis=1).ravel()
    return _counted(flags, int(leaf.counts.sum()))


def _counted(flags: Array, choices: int) -> Array:
    if flags.size != choices:
        raise BadInput(f"the action mask has {flags.size} flags, but there are {choices} choices")
    return flags


def _part(mask: Any, leaf: DiscreteLeaf) -> Any:
    for key in leaf.path:
        if mask is not None:
            mask = mask.get(key) if isinstance(mask, Mapping) else mask[key]
    return mask


def _is_nested(mask: Any) -> bool:
    return isinstance(mask, tuple | list) and any(not np.isscalar(part) for part in mask)


def _flat(mask: Any, xp: ModuleType) -> Array:
    if _is_nested(mask):
        return xp.concatenate([_flat(part, xp) for part in mask if part is not None])
    flags = xp.asarray(mask)
    if flags.dtype.kind not in "fiub":
        raise TypeError
    return flags.ravel()
