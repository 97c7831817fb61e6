"""A copy of an environment that shares nothing with it, not even through a lambda."""

import contextlib
import copy
from multiprocessing.connection import Connection
from types import CellType, FunctionType
from typing import Any

from gymnasium.utils import EzPickle

from policygrad.provenance.hash_values import held_by, reachable, used_globals


def layers(env: Any) -> list[Any]:
    """An environment's wrappers from the outside in, and then itself."""
    found = [env]
    while hasattr(inner := getattr(found[-1], "__dict__", {}).get("env"), "step") and inner not in found:
        found.append(inner)
    return found


def copy_env(env: Any) -> Any:
    """`deepcopy` shares functions, so one that reads the original is rebuilt here to read the copy."""
    held = list(reachable(env, through_functions=False))
    if any(isinstance(part, Connection) for part in held):  # a copy would use the same pipe, and close it
        raise TypeError("it talks to another process")
    parts = {id(part) for part in held if _has_state(part)}
    tied = [part for part in reachable(env) if isinstance(part, FunctionType) and _leads_to(part, parts)]
    memo: dict[int, Any] = {id(function): _blank(function) for function in tied}
    twin = copy.deepcopy(env, memo)

    def follow(value: Any) -> Any:
        return copy.deepcopy(value, memo) if _leads_to(value, parts) else value

    for function in tied:
        rebuilt = memo[id(function)]
        rebuilt.__globals__.update({name: follow(value) for name, value in used_globals(function).items()})
        rebuilt.__defaults__, rebuilt.__kwdefaults__ = follow(function.__defaults__), follow(function.__kwdefaults__)
        for new, old in zip(rebuilt.__closure__ or (), function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # an empty cell
                new.cell_contents = follow(old.cell_contents)
    return twin


def copy_loses_changes(env: Any) -> bool:
    """Whether a part of a copy would be rebuilt from its constructor's arguments, without any later change."""
    return bool(held_by(env, EzPickle))


def _blank(function: FunctionType) -> FunctionType:
    cells = tuple(CellType() for _ in function.__closure__ or ())
    return FunctionType(function.__code__, dict(function.__globals__), function.__name__, None, cells)


def _has_state(value: Any) -> bool:
    return not isinstance(value, str | bytes | int | float | tuple | FunctionType | None)


def _leads_to(value: Any, parts: set[int]) -> bool:
    return any(id(part) in parts for part in reachable(value))
