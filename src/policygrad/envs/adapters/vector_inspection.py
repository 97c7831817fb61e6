"""What can be asked of one of Gymnasium's vector environments, and how to read one copy out of its batches."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from policygrad.errors import BadInput

MODES = "AutoresetMode.NEXT_STEP, SAME_STEP or DISABLED"


class PartialReset(dict[str, Any]):
    """The `options` of a reset of some copies. They note whether the mask was read, as nothing else shows that.

    Gymnasium pops the mask, and its wrappers look for it afterwards. So it can still be found once it is popped.
    """

    KEY = "reset_mask"

    def __init__(self, mask: np.ndarray) -> None:
        super().__init__({self.KEY: mask})
        self._mask, self.was_read = mask, False

    def __contains__(self, key: object) -> bool:
        return key == self.KEY or super().__contains__(key)

    def __getitem__(self, key: str) -> Any:
        self.was_read |= key == self.KEY
        return self._mask if key == self.KEY else super().__getitem__(key)

    def __iter__(self) -> Iterator[str]:
        self.was_read = True
        return super().__iter__()

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def pop(self, key: str, *default: Any) -> Any:
        if key != self.KEY:
            return super().pop(key, *default)
        super().pop(key, None)
        return self[key]


def single_spaces(env: Any) -> tuple[gym.Space, gym.Space]:
    if not all(hasattr(env, name) for name in ("num_envs", "single_observation_space", "single_action_space")):
        raise BadInput("a vector environment needs num_envs, single_observation_space and single_action_space")
    if env.closed:
        raise BadInput("it has been closed. Make a new one")
    return env.single_observation_space, env.single_action_space


def holds_single_envs(env: Any) -> bool:
    return isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)


def copies_have(env: Any, name: str) -> bool:
    """Asking a worker for an attribute that it lacks would end it."""
    return holds_single_envs(env) and all(env.unwrapped.call("has_wrapper_attr", name))


def declared_limit(env: Any) -> int | None:
    if copies_have(env, "_max_episode_steps"):  # of a `TimeLimit`
        return int(max(env.unwrapped.get_attr("_max_episode_steps")))
    limit = getattr(env.unwrapped, "max_episode_steps", None)
    return limit if isinstance(limit, int) and limit > 0 else None


def autoreset_mode(env: Any) -> AutoresetMode | None:
    # In Gymnasium 1.2.2, all vector environments over one class share one dict of metadata.
    is_own = holds_single_envs(env) and env.metadata is env.unwrapped.metadata
    mode = env.unwrapped.autoreset_mode if is_own else env.metadata.get("autoreset_mode")
    try:
        return None if mode is None else AutoresetMode(mode)
    except ValueError:
        raise BadInput(f"its autoreset_mode is {mode!r}, and must be {MODES}") from None


def row_of(batch: Any, index: int) -> Any:
    """One copy's part of an array, or of a dict or tuple of arrays."""
    if isinstance(batch, Mapping):
        return {key: row_of(part, index) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(row_of(part, index) for part in batch)
    return None if batch is None else batch[index]


def entry_of(infos: Any, key: str, index: int) -> Any:
    """One copy's value under a key of `info`, or None. Flags under `_key` say which copies have one."""
    if isinstance(infos, list):  # from `DictInfoToList`
        return infos[index].get(key)
    if not infos or key not in infos or (f"_{key}" in infos and not infos[f"_{key}"][index]):
        return None
    value = infos[key]
    return info_of(value, index) if isinstance(value, Mapping) else row_of(value, index)


def info_of(infos: Any, index: int) -> dict[str, Any]:
    """One copy's `info`. A single number counts for every copy."""
    if isinstance(infos, list):
        return dict(infos[index])
    info = {}
    for key, value in (infos or {}).items():
        if isinstance(key, str) and key.startswith("_") and key[1:] in infos:
            continue
        with contextlib.suppress(Exception):  # it may be any object
            if (entry := value if np.isscalar(value) else entry_of(infos, key, index)) is not None:
                info[key] = entry
    return info
