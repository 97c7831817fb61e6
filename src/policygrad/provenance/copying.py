"""A copy of an environment that shares nothing with it, not even through a lambda."""

import contextlib
import copy
import gc
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

from gymnasium.utils import EzPickle

from policygrad.provenance import source_files


def layers(env: Any) -> list[Any]:
    """An environment's wrappers from the outside in, and then itself."""
    found = [env]
    while hasattr(inner := getattr(found[-1], "__dict__", {}).get("env"), "step") and inner not in found:
        found.append(inner)
    return found


def copy_env(env: Any) -> Any:
    """`deepcopy` shares functions, so one that reads the original is rebuilt here to read the copy."""
    held = list(_reachable(env, through_functions=False))
    if any(isinstance(part, Connection) for part in held):  # a copy would use the same pipe, and close it
        raise TypeError("it talks to another process")
    parts = {id(part) for part in held if _has_state(part)}
    tied = [part for part in _reachable(env) if isinstance(part, FunctionType) and _leads_to(part, parts)]
    memo: dict[int, Any] = {id(function): _blank(function) for function in tied}
    twin = copy.deepcopy(env, memo)

    def follow(value: Any) -> Any:
        return copy.deepcopy(value, memo) if _leads_to(value, parts) else value

    for function in tied:
        rebuilt = memo[id(function)]
        rebuilt.__globals__.update({name: follow(value) for name, value in source_files.used_globals(function).items()})
        rebuilt.__defaults__, rebuilt.__kwdefaults__ = follow(function.__defaults__), follow(function.__kwdefaults__)
        for new, old in zip(rebuilt.__closure__ or (), function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # an empty cell
                new.cell_contents = follow(old.cell_contents)
    return twin


def copy_loses_changes(env: Any) -> bool:
    """Whether a part of a copy would be rebuilt from its constructor's arguments, without any later change."""
    return bool(held_by(env, EzPickle))


def held_by(holder: Any, kind: type) -> list[Any]:
    """The objects of a kind that something leads to, also through a function's variables."""
    return [part for part in _reachable(holder) if issubclass(type(part), kind)]


def _blank(function: FunctionType) -> FunctionType:
    cells = tuple(CellType() for _ in function.__closure__ or ())
    return FunctionType(function.__code__, dict(function.__globals__), function.__name__, None, cells)


def _has_state(value: Any) -> bool:
    return not isinstance(value, str | bytes | int | float | tuple | FunctionType | None)


def _leads_to(value: Any, parts: set[int]) -> bool:
    return any(id(part) in parts for part in _reachable(value))


def _reachable(start: Any, through_functions: bool = True) -> Iterator[Any]:
    seen, waiting = {}, [start]
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(value, type | ModuleType):
            continue
        seen[id(value)] = value
        yield value
        if not isinstance(value, FunctionType):
            waiting += gc.get_referents(value)
        elif through_functions and not source_files.is_installed(Path(value.__code__.co_filename)):
            waiting += [
                *(value.__closure__ or ()),
                value.__defaults__,
                value.__kwdefaults__,
                *source_files.used_globals(value).values(),
            ]
