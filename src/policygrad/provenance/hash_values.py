"""What an object holds that no file shows, as with a notebook's class, a closure or an instance."""

import contextlib
import dis
import functools
import gc
import hashlib
import pickle
import random
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from policygrad.provenance.source_files import is_installed

GENERATORS = np.random.Generator | np.random.RandomState | random.Random


class ValueHasher(pickle.Pickler):
    """Hashes pickles that are the same in every process. What can be imported counts only by its name.

    Each member of another class, function or environment gets its own digest, so a counter hides no edit beside it.
    """

    dispatch_table = cloudpickle.Pickler.dispatch_table  # for properties, methods and the like

    def __init__(self) -> None:
        super().__init__(SimpleNamespace(write=lambda data: self._hash.update(data)), 5)
        self.digests: dict[str, str] = {}
        self.state: set[str] = set()
        """The names among them that change as an environment is used."""
        self.is_complete = True
        """False once something could not be pickled, such as a lock."""
        self.modules: set[str] = set()
        self.texts: set[str] = set()
        self.words: set[str] = set()
        """The names and attributes that its code mentions."""
        self._waiting: list[tuple[str, Any, bool]] = []
        self._owners: dict[int, Any] = {}

    def add(self, name: str, value: Any) -> None:
        self._waiting.append((name, value, False))
        while self._waiting:
            name, value, is_state = self._waiting.pop()
            while name in self.digests:
                name += "'"
            self._hash = hashlib.sha256()
            try:
                self.dump(value)
            except Exception:
                self.is_complete = False
            self.clear_memo()
            self.digests[name] = self._hash.hexdigest()[:16]
            if is_state or isinstance(value, GENERATORS) or (type(value) in (list, dict, set) and not value):
                self.state.add(name)

    def persistent_id(self, value: Any) -> Any:
        """What stands for a value whose pickle would differ between processes. None for any other."""
        if isinstance(value, str | PurePath | np.dtype):  # a pickle shows whether equal ones are one object
            if len(text := str(value)) < 1000:
                self.texts.add(text)
            return [text.encode(errors="surrogatepass"), gym.registry.get(text)]
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__.encode()] if _is_importable(value) else vars(value)
        if issubclass(type(value), type | FunctionType) and _is_found_by_name(value):
            self.modules.add(value.__module__)
            return [value.__qualname__.encode()]
        return None

    def reducer_override(self, value: Any) -> Any:
        content = self._content(value)
        return NotImplemented if content is None else (object, (), content)  # as state, which may lead back here

    def _content(self, value: Any) -> Any:
        """What counts of a value, without file names, line numbers and caches. None for its own pickle."""
        if isinstance(value, CodeType):
            self.words.update(value.co_names)
            self.modules.update(_operands(value, "IMPORT_NAME"))
            return value.co_code, value.co_consts, " ".join(value.co_names + value.co_varnames).encode()
        if isinstance(value, FunctionType):
            self._add_members(value, value.__qualname__, _variables(value))
            return value.__code__, value.__defaults__, value.__kwdefaults__
        if isinstance(value, type):
            members = {k: x for k, x in vars(value).items() if callable(x) or not k.startswith(("__", "_abc_"))}
            self._add_members(value, value.__name__, members)
            return value.__name__, value.__bases__
        if isinstance(value, gym.Space):
            return repr(value), getattr(value, "low", None), getattr(value, "high", None)
        if isinstance(value, functools.cached_property):
            return value.func
        if callable(value) and not isinstance(value, MethodType) and "__wrapped__" in dir(value):
            return value.__wrapped__
        if hasattr(type(value), "step") and hasattr(value, "__dict__"):  # its own pickle may lack later changes
            attributes = {**vars(value), "_cached_spec": None}
            self._add_members(value, type(value).__name__, attributes, state=set(_assigned_by(type(value))))
            return type(value)
        return None

    def _add_members(self, owner: Any, label: str, members: Mapping[str, Any], state: Collection[str] = ()) -> None:
        if id(owner) not in self._owners:
            self._owners[id(owner)] = owner
            self._waiting += [(f"{label}.{name}", members[name], name in state) for name in sorted(members)]


def strings(data: Any) -> Iterator[str]:
    """Every text in nested lists and mappings."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, Mapping | list | tuple):
        for part in data.values() if isinstance(data, Mapping) else data:
            yield from strings(part)


def held_by(holder: Any, kind: Any) -> list[Any]:
    """The objects of a kind that something leads to, also through a function's variables."""
    return [part for part in reachable(holder) if issubclass(type(part), kind)]


def reachable(start: Any, through_functions: bool = True) -> Iterator[Any]:
    seen, waiting = {}, [start]
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(value, type | ModuleType):
            continue
        seen[id(value)] = value
        yield value
        if not isinstance(value, FunctionType):
            waiting += gc.get_referents(value)
        elif through_functions and _is_users(value):
            waiting += [*_variables(value).values(), value.__defaults__, value.__kwdefaults__]


def used_globals(function: FunctionType) -> dict[str, Any]:
    return {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}


def _variables(function: FunctionType) -> dict[str, Any]:
    """Its closure and its globals. For a library's globals, the version stands."""
    variables = used_globals(function) if _is_users(function) else {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # an empty cell
            variables[name] = cell.cell_contents
    return variables


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part))]


def _is_users(function: FunctionType) -> bool:
    return not is_installed(Path(function.__code__.co_filename))


def _is_importable(module: ModuleType) -> bool:
    return module.__name__ != "__main__" and bool(vars(module).get("__spec__") or vars(module).get("__file__"))


def _is_found_by_name(definition: Any) -> bool:
    module: Any = sys.modules.get(definition.__module__)
    path = definition.__qualname__.split(".")
    if module is None or not _is_importable(module):
        return False
    file = vars(module).get("__file__")
    if isinstance(definition, type) and "<locals>" not in path and (not file or is_installed(Path(file))):
        return True
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path, module) is definition


def _assigned_by(kind: type) -> Iterator[str]:
    for method in (member for base in kind.__mro__ for member in vars(base).values()):
        if isinstance(method, FunctionType) and method.__name__ != "__init__":
            yield from _operands(method.__code__, "STORE_ATTR")


@functools.lru_cache(maxsize=4096)
def _operands(code: CodeType, operation: str) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == operation]
