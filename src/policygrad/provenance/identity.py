"""An environment's code: the user's by its files, a package by its version, and what no file holds by its value."""

import contextlib
import dis
import functools
import hashlib
import importlib.metadata
import logging
import os
import pickle
import random
import sys
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from policygrad.provenance import source_files
from policygrad.provenance.importing import file_of
from policygrad.provenance.patches import Patch, against_text, in_entry_point

CLASS_PLUMBING = {"__dict__", "__weakref__", "__module__", "__doc__", "__annotations__", "__firstlineno__", "_abc_impl"}
CLASS_PLUMBING |= {"__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__parameters__", "__slotnames__"}
# Bytecode and pickles can be compared only between equal versions.
VERSIONS = f"{sys.implementation.cache_tag} numpy-{np.__version__} gymnasium-{gym.__version__}"
TARGET = f"the target, {VERSIONS}"


class Identity:
    """Everything that a class, function, instance or registered id leads to."""

    def __init__(self, target: Any, file: Path | None = None, project: Path | None = None) -> None:
        self.modules: dict[str, Path] = {}
        self.patches: list[Patch] = []
        self.texts: set[str] = set()
        """Those among its values, some of which may name files."""
        self._values: dict[str, str] = {}
        self._facts: set[str] = set()
        self._met: dict[int, Any] = {}
        self._state: set[str] = set()
        if file:
            self._add_file(file, project)
        self._add("the target", target)
        self._add("the patches", tuple(patch[1:] for patch in self.patches))
        sources = {f"module {name}": source_files.source_digest(file) for name, file in self.modules.items()}
        facts = sorted(sources.values()), self._values, sorted(self._facts)
        self.sha256 = hashlib.sha256(repr(facts).encode()).hexdigest()
        """Equal only for the same code, values, versions and environment variables."""
        self.parts = sources | {
            f"{name}, {VERSIONS}": digest
            for name, digest in self._values.items()
            if name.rstrip("'").rpartition(".")[2] not in self._state
        }
        """Digests by name, of what stays the same while the environment is used."""
        self._met.clear()

    def _add(self, name: str, value: Any) -> None:
        while name in self._values:
            name += "'"
        digest, self._values[name] = hashlib.sha256(), ""
        pickler = _Pickler(SimpleNamespace(write=digest.update), 5)
        pickler.fast = True  # its memo would tell equal strings apart
        pickler.stand_in = functools.partial(self._stand_in, {})
        try:
            pickler.dump(value)
        except Exception:
            self._facts.add(uuid.uuid4().hex)  # sameness cannot be shown, so this equals no other identity
        is_empty = type(value) in (list, dict, set) and not value  # it is there to be filled
        if is_empty or isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            self._state.add(name.rstrip("'").rpartition(".")[2])
        self._values[name] = digest.hexdigest()[:16]

    def _stand_in(self, seen: dict[int, tuple[int, Any]], value: Any) -> Any:
        """What is hashed in place of a value, or None for the value itself."""
        if isinstance(value, str | PurePath):
            return self._follow(str(value))
        if value is None or type(value) in (bool, int, float, bytes, tuple, pickle.PickleBuffer):
            return None
        if id(value) in seen or id(value) in self._met:
            return seen[id(value)][0] if id(value) in seen else getattr(value, "__qualname__", "again")
        seen[id(value)] = len(seen), value
        is_environment = hasattr(type(value), "step") and hasattr(value, "__dict__")
        if is_environment or issubclass(type(value), type | FunctionType):  # their members are parts of their own
            self._met[id(value)] = value
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if isinstance(value, MappingProxyType):
            return dict(value)
        if isinstance(value, ModuleType):
            return value.__name__ if self._add_module(value) else vars(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, " ".join(value.co_names + value.co_varnames).encode()
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, gym.envs.registration.EnvSpec):
            self.patches += in_entry_point(value)
        elif isinstance(value, property):
            return value.fget, value.fset
        elif isinstance(value, functools.cached_property):
            return [value.func]
        elif isinstance(value, logging.Logger):
            return "logger"
        elif isinstance(value, gym.Space):
            return repr(value), getattr(value, "low", None), getattr(value, "high", None)
        elif isinstance(value, classmethod) or (callable(value) and "__wrapped__" in dir(value)):
            return value.__wrapped__, getattr(value, "__self__", None)
        elif is_environment:  # some are pickled as their constructor's arguments, without later changes.
            self._state |= {name for kind in type(value).__mro__ for name in _assigned_by(kind)}
            self._add_members(type(value).__name__, {**vars(value), "_cached_spec": None})
            return [type(value)]
        return None

    def _definition(self, value: Any) -> Any:
        module: Any = sys.modules.get(value.__module__)
        in_file = module is not None and self._add_module(module)
        is_library = in_file and file_of(module) not in self.modules.values()
        named = functools.reduce(lambda owner, name: getattr(owner, name, None), value.__qualname__.split("."), module)
        if (in_file and named is value) or (is_library and isinstance(value, type) and "<" not in value.__qualname__):
            return value.__qualname__
        self._state.update(_assigned_by(value))
        if isinstance(value, type):
            self._add_members(value.__name__, {k: x for k, x in vars(value).items() if k not in CLASS_PLUMBING})
            return value.__name__, value.__bases__
        names = [] if is_library else source_files.global_names(value.__code__)
        for name in () if is_library else _imported_by(value.__code__):
            self._add_named(name)
        self._add_variables(set(names), set(strings(value.__code__.co_consts)))
        used = {} if is_library else source_files.used_globals(value)
        cells = {name: cell.cell_contents for name, cell in zip(value.__code__.co_freevars, value.__closure__ or ())}
        self._add_members(value.__qualname__, used | cells)
        return value.__code__, value.__defaults__, value.__kwdefaults__

    def _add_members(self, owner: str, members: Mapping[str, Any]) -> None:
        for name, member in members.items():
            self._add(f"{owner}.{name}", member)

    def _follow(self, text: str) -> None:
        """A text may be an environment's id, an entry point, or a path."""
        if text not in self.texts and len(text) < 1000:
            self.texts.add(text)
            if spec := gym.registry.get(text):
                self._add(text, spec)
            if entry_point := source_files.ENTRY_POINT.fullmatch(text):
                self._add_named(entry_point[1])

    def _add_module(self, module: ModuleType) -> bool:
        """Counts a module by its files or its version. False for a script or notebook, which has neither."""
        file = file_of(module)
        if module.__name__ == "__main__" or (file is None and module.__spec__ is None):
            return False
        if file and not source_files.is_installed(file):
            self._add_file(file)
        elif file is None:  # built in, or a package with no file of its own
            for part in [part for part in vars(module).values() if isinstance(part, ModuleType)]:
                if part.__name__.startswith(f"{module.__name__}."):
                    self._add_module(part)
        self._facts.add(_installed_version(module.__name__.partition(".")[0]))
        return True

    def _add_named(self, module: str) -> None:
        if (file := source_files.find_module(module, source_files.import_path())) and not source_files.is_installed(
            file
        ):
            self._add_file(file)
        self._facts.add(_installed_version(module.partition(".")[0]))

    def _add_file(self, file: Path, project: Path | None = None) -> None:
        if file in self.modules.values():
            return
        found = source_files.user_modules(file, source_files.home_folders(file, project))
        new = {name: other for name, other in found.items() if other not in self.modules.values()}
        self.modules |= {name if name not in self.modules else str(other): other for name, other in new.items()}
        self.patches += against_text(new)
        for other in new.values():
            tree = source_files.syntax(other)
            self._add_variables(source_files.words(tree), source_files.texts(tree))
            self._facts |= {
                _installed_version(name.partition(".")[0]) for dots, name in source_files.imports(other) if not dots
            }
            for text in sorted(source_files.texts(tree) & gym.registry.keys()):
                self._follow(text)

    def _add_variables(self, words: set[str], texts: set[str]) -> None:
        """Reading an environment variable raises no audit event."""
        if words & {"environ", "getenv"}:
            self._facts |= {f"{name}={os.environ[name]}" for name in texts & os.environ.keys()}


class _Pickler(pickle.Pickler):
    stand_in: Any

    def persistent_id(self, value: Any) -> Any:
        return self.stand_in(value)


def strings(data: Any) -> Iterator[str]:
    """Every text in nested lists and mappings."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, Mapping | list | tuple):
        for part in data.values() if isinstance(data, Mapping) else data:
            yield from strings(part)


def _instructions(compiled: CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(compiled):
        yield from _instructions(instruction.argval) if isinstance(instruction.argval, CodeType) else [instruction]


def _imported_by(compiled: CodeType) -> Iterator[str]:
    """The modules that a function may import as it runs."""
    module = ""
    for instruction in _instructions(compiled):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"


def _assigned_by(definition: Any) -> Iterator[str]:
    """The attributes and variables that a function, or a class's methods after the constructor, assign to."""
    for function in vars(definition).values() if isinstance(definition, type) else [definition]:
        if isinstance(function, FunctionType) and function.__name__ != "__init__":
            stores = ("STORE_ATTR", "STORE_GLOBAL")
            yield from (step.argval for step in _instructions(function.__code__) if step.opname in stores)


@functools.cache
def _installed_version(package: str) -> str:
    if package in sys.stdlib_module_names:
        return ""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, ValueError):
        return f"{package} {importlib.metadata.version(package)}"
    file = source_files.find_module(package, source_files.import_path())
    if file is None or not source_files.is_installed(file):
        return ""
    # Its distribution has another name, and the search for that is slow.
    distributions = importlib.metadata.packages_distributions().get(package, [])
    return f"{package} {sorted(map(importlib.metadata.version, distributions))}"
