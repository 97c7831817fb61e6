"""What makes an environment this one and no other: its code, the objects that it was given, and its data files.

The user's code counts by its files, an installed package by its version, and what no file holds by its value.
"""

import ast
import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib.metadata
import logging
import os
import sys
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from policygrad.envs import code
from policygrad.envs.importing import file_of
from policygrad.envs.patches import Patch, against_text, in_entry_point

LARGE_FILE = 64 * 2**20
"""Above this many bytes, a file's size and time of change stand for its content."""
WRITING = {"write", "write_text", "write_bytes", "touch", "save", "savetxt", "to_csv", "FileHandler", "basicConfig"}
WRITE_MODES = {"w", "a", "wb", "ab", "w+", "a+"}
CLASS_PLUMBING = {"__dict__", "__weakref__", "__module__", "__doc__", "__annotations__", "__firstlineno__", "_abc_impl"}
CLASS_PLUMBING |= {"__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__parameters__", "__slotnames__"}


class Identity(NamedTuple):
    sha256: str
    """Equal only for environments that are the same, given the same settings."""
    files_sha256: str
    """Of the code and data files alone, wherever they lie."""
    modules: dict[str, Path]
    """The user's code."""
    data: dict[Path, str]
    """The files that are named, each with the text that names it."""
    patches: list[Patch]


class Survey:
    """Gathers everything that some values lead to."""

    def __init__(self) -> None:
        self.modules: dict[str, Path] = {}
        self.data: dict[Path, str] = {}
        self.patches: list[Patch] = []
        self._facts: set[str] = set()
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}

    def identity(self) -> Identity:
        code_digests = sorted(file_sha256(file) for file in set(self.modules.values()))
        data_digests = sorted((file.name, file_sha256(file)) for file in self.data)
        files = hashlib.sha256(repr((code_digests, data_digests)).encode()).hexdigest()
        whole = hashlib.sha256(repr((files, sorted(self._facts), self._hash.digest())).encode()).hexdigest()
        return Identity(whole, files, self.modules, self.data, self.patches)

    def add(self, value: Any) -> None:
        try:
            self._value(value)
        except Exception:
            self._facts.add(uuid.uuid4().hex)  # sameness cannot be shown, so this equals no other identity

    def add_code(self, file: Path, project: Path | None = None) -> None:
        if file in self.modules.values():
            return
        found = code.user_modules(file, code.home_folders(file, project))
        new = {name: other for name, other in found.items() if other not in self.modules.values()}
        self.modules |= {name if name not in self.modules else str(other): other for name, other in new.items()}
        for other in new.values():
            tree = code.syntax(other)
            for text in sorted(code.texts(tree) - _outputs(tree)):
                self._named(text, [Path.cwd(), *other.parents[:2], other.parent / "data"])
            self._variables(code.words(tree), code.texts(tree))
            for dots, name in code.imports(other):
                if not dots:
                    self._version(name)
        for patch in against_text(new):
            self.patches.append(patch)
            self.add((patch.path, patch.value))

    def add_arguments(self, arguments: Any) -> None:
        """What the arguments name. Their values are settings, and are compared as such."""
        for text in strings(arguments):
            self._named(text, [Path.cwd(), *{file.parent for file in self.modules.values()}], folders_too=True)

    def _value(self, value: Any) -> None:
        if value is None or type(value) in (bool, int, float, complex, bytes, type(...)):
            return self._note(value)
        if isinstance(value, str | PurePath):
            self._named(str(value), [Path.cwd()], folders_too=True)
            return self._note(str(value))
        if type(value) is not tuple:
            if id(value) in self._seen:
                return self._note("again", self._seen[id(value)][0])
            self._seen[id(value)] = len(self._seen), value
        self._note(type(value).__qualname__)
        for part in self._parts(value):
            self._value(part)
        self._note("end")

    def _parts(self, value: Any) -> Any:
        """The smaller values that a value consists of."""
        if type(value) in (list, tuple):
            return value
        if type(value) is dict or type(value).__name__ == "mappingproxy":
            return value.items()
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
        if isinstance(value, ModuleType):
            return [value.__name__] if self._module(value) else [vars(value)]
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, " ".join(value.co_names + value.co_varnames).encode()
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, gym.envs.registration.EnvSpec):
            patches = in_entry_point(value)
            self.patches += patches
            return [vars(value), [patch[1:] for patch in patches]]
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, logging.Logger):
            return []
        if callable(value) and "__wrapped__" in dir(value):  # a static method, or a cached or compiled function
            return [value.__wrapped__, getattr(value, "__self__", None)]
        if isinstance(value, classmethod):
            return [value.__func__]
        if isinstance(value, gym.Env):  # some are pickled as their constructor's arguments, without later changes
            return type(value), {name: part for name, part in vars(value).items() if name != "_cached_spec"}
        reducer = copyreg.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return [recipe]
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]

    def _definition(self, value: Any) -> list[Any]:
        module = sys.modules.get(value.__module__)
        in_file = module is not None and self._module(module)
        named: Any = module
        for name in value.__qualname__.split("."):
            named = getattr(named, name, None)
        is_library = in_file and file_of(module) not in self.modules.values()
        if (in_file and named is value) or (is_library and isinstance(value, type) and "<" not in value.__qualname__):
            return [value.__qualname__.encode()]
        if isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if name not in CLASS_PLUMBING}
            return [value.__name__.encode(), value.__bases__, members]
        names = global_names(value.__code__)
        used = {name: value.__globals__[name] for name in names if name in value.__globals__ and not is_library}
        for name in () if is_library else _imported_by(value.__code__):
            if (file := code.find_module(name, code.import_path())) and not code.is_installed(file):
                self.add_code(file)
        self._variables(set(names), set(strings(value.__code__.co_consts)))
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]

    def _module(self, module: ModuleType) -> bool:
        """Counts a module by its files or its version. False for a script or notebook, which has neither."""
        file = file_of(module)
        if module.__name__ == "__main__" or (file is None and module.__spec__ is None):
            return False
        if file and not code.is_installed(file):
            self.add_code(file)
        elif file is None:  # built in, or a package with no file of its own
            for part in [part for part in vars(module).values() if isinstance(part, ModuleType)]:
                if part.__name__.startswith(f"{module.__name__}."):
                    self._module(part)
        self._version(module.__name__)
        return True

    def _named(self, text: str, folders: list[Path], folders_too: bool = False) -> None:
        """A text may be an environment's id, an entry point, or a path."""
        if not text.strip("./\\~ ") or len(text) > 1000 or "\n" in text:
            return
        if spec := gym.registry.get(text):
            self.add(spec)
        if entry_point := code.ENTRY_POINT.fullmatch(text):
            file = code.find_module(entry_point[1], code.import_path())
            if file and not code.is_installed(file):
                self.add_code(file)
            self._version(entry_point[1])
        with contextlib.suppress(OSError, ValueError, RuntimeError, NotImplementedError):
            for folder in folders:
                self.data |= dict.fromkeys(_files_at(folder / Path(text).expanduser(), folders_too), text)

    def _variables(self, words: set[str], texts: set[str]) -> None:
        if words & {"environ", "getenv"}:
            self._facts |= {f"{name}={os.environ[name]}" for name in texts & os.environ.keys()}

    def _version(self, module: str) -> None:
        if version := _installed_version(module.partition(".")[0]):
            self._facts.add(version)

    def _note(self, *facts: Any) -> None:
        self._hash.update(repr(facts).encode())


def file_sha256(file: Path) -> str:
    try:
        status = file.stat()
        content = file.read_bytes() if status.st_size <= LARGE_FILE else f"{status.st_size} {status.st_mtime}".encode()
    except OSError:
        content = uuid.uuid4().bytes
    return hashlib.sha256(content).hexdigest()


def strings(data: Any) -> Iterator[str]:
    """Every text in nested lists and mappings."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, Mapping | list | tuple):
        for part in data.values() if isinstance(data, Mapping) else data:
            yield from strings(part)


def global_names(compiled: CodeType) -> list[str]:
    inner = [name for part in compiled.co_consts if isinstance(part, CodeType) for name in global_names(part)]
    return list(dict.fromkeys([*compiled.co_names, *inner]))


def _imported_by(compiled: CodeType) -> Iterator[str]:
    """The modules that a function may import as it runs."""
    module = ""
    for instruction in dis.get_instructions(compiled):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"
        elif isinstance(instruction.argval, CodeType):
            yield from _imported_by(instruction.argval)


def _files_at(path: Path, folders_too: bool) -> Iterator[Path]:
    """A file, a pattern's matches, or what a folder holds apart from runs and hidden files."""
    if "*" in path.name and path.suffix:
        yield from (file.resolve() for file in path.parent.glob(path.name) if file.is_file())
    elif path.is_file():
        yield path.resolve()
    elif folders_too and path.is_dir() and not Path.cwd().is_relative_to(path.resolve()):
        for folder, inner, names in os.walk(path):
            is_run = "run.json" in names
            inner[:] = [name for name in inner if not (is_run or name.startswith((".", "__pycache__")))]
            files = (Path(folder, name) for name in names if not (is_run or name.startswith(".")))
            yield from (file.resolve() for file in files if file.is_file())


def _outputs(tree: ast.Module) -> set[str]:
    """The names of files that the code writes, such as its log."""
    outputs: set[str] = set()
    for call in (node for node in code.nodes(tree) if isinstance(node, ast.Call)):
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        if name in WRITING or (name == "open" and code.texts(call) & WRITE_MODES):
            outputs |= code.texts(call)
    return outputs


@functools.cache
def _installed_version(package: str) -> str | None:
    if package in sys.stdlib_module_names:
        return None
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, ValueError):
        return f"{package} {importlib.metadata.version(package)}"
    file = code.find_module(package, code.import_path())
    if file is None or not code.is_installed(file):
        return None
    # Its distribution has another name, and the search for that is slow.
    distributions = importlib.metadata.packages_distributions().get(package, [])
    return f"{package} {sorted(map(importlib.metadata.version, distributions))}"
