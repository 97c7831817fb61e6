"""Import the user's code as it is on disk now, and never another project's module of the same name."""

import contextlib
import hashlib
import importlib
import importlib.util
import os
import sys
import time
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from policygrad.errors import BadInput, describe, suggestion
from policygrad.provenance import source_files
from policygrad.provenance.file_access import Reads, read_again
from policygrad.runs.inputs import UNSTEADY

STARTED = time.time_ns()
_sources: weakref.WeakKeyDictionary[ModuleType, bytes] = weakref.WeakKeyDictionary()
"""What each module's file held when it was first seen."""
_reads: weakref.WeakKeyDictionary[ModuleType, Reads] = weakref.WeakKeyDictionary()
"""What was read during the import that ran each module, if that was ours."""
_registries: weakref.WeakKeyDictionary[ModuleType, dict[str, Any]] = weakref.WeakKeyDictionary()
"""Gymnasium's ids just after a module ran, since another project may register the same ones."""
_added_folders: set[str] = set()
"""What was put on the import path here. A closing separator tells each from an entry of the user's."""


def import_member(address: str, project: Path | None = None) -> Any:
    """What `file.py:name` or `package.module:name` names. For an id that the module registers, that is its spec."""
    place, _, name = address.rpartition(":")
    module = import_place(place, project)
    if hasattr(module, name):
        return getattr(module, name)
    if spec := _registries.get(module, {}).get(name) or gym.registry.get(name):
        return spec
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    raise BadInput(f"{place} has no {name!r}. {suggestion(name, own)}".strip())


def import_place(place: str, project: Path | None = None) -> ModuleType:
    if place.endswith(".py"):
        return import_file(Path(place).expanduser(), project)
    file = locate_module(place)
    if file and not source_files.is_installed(file):
        return _import_fresh(place, file, [source_files.module_root(place, file)])
    try:
        return importlib.import_module(place)
    except Exception as error:
        raise BadInput(f"Cannot import {place}: {describe(error)}. For a file, write FILE.py:Name.") from error


def import_file(path: Path, project: Path | None = None) -> ModuleType:
    """A file as a module of its package, with its neighbours importable. Unchanged code runs once per process."""
    if not path.is_file():
        hint = suggestion(path.name, [other.name for other in path.parent.glob("*.py")]) or "Check the path."
        raise BadInput(f"There is no file {path}. {hint}")
    file = path.resolve()
    folders = source_files.home_folders(file, project)
    return _import_fresh(source_files.module_name(file, folders[0]), file, folders)


def locate_module(name: str) -> Path | None:
    """The working folder comes before those that were added for an earlier environment."""
    own = [Path(entry).absolute() for entry in sys.path if entry not in _added_folders]
    return source_files.find_module(name, [*own, Path.cwd(), *source_files.import_path()])


def file_of(module: Any) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file).resolve() if isinstance(file, str) and Path(file).is_file() else None


def import_reads(name: str) -> Reads | None:
    return _reads.get(sys.modules[name]) if name in sys.modules else None


def forget_edited(modules: Mapping[str, Path]) -> bool:
    """If one of these modules or its data was edited, or another file holds its name, all are imported anew."""
    loaded = {name: sys.modules[name] for name in modules if name in sys.modules}
    own = {name: module for name, module in loaded.items() if name != "__main__" and not _is_library(module)}
    stale = any(_is_stale(module, modules[name]) for name, module in own.items())
    if stale:
        for name in own:
            package, _, last = name.rpartition(".")
            getattr(sys.modules.get(package), "__dict__", {}).pop(last, None)
            del sys.modules[name]
    for file in modules.values():
        # Python trusts its bytecode after an edit that keeps the size and falls within the same second.
        with contextlib.suppress(OSError):
            if _bytecode(file).stat().st_mtime_ns < file.stat().st_mtime_ns:
                _bytecode(file).unlink()
    _remember(modules)
    return stale


def _import_fresh(name: str, file: Path, folders: list[Path]) -> ModuleType:
    modules = source_files.user_modules(file, folders)
    _use_folders(folders, modules)
    _forget_other_packages(modules)
    if not _can_take(name, file):
        modules.pop(name, None)
        name = f"_policygrad_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    modules[name] = file
    forget_edited(modules)
    if name in sys.modules:
        return sys.modules[name]
    new = modules.keys() - sys.modules.keys()
    try:
        with Reads() as reads:
            module = _run(name, file) if name.startswith("_policygrad_") else importlib.import_module(name)
    except (Exception, SystemExit) as error:
        sys.modules.pop(name, None)
        raise BadInput(f"Importing {file} failed: {describe(error)}. Mend the file.") from error
    finally:
        _remember(modules)
    reads.settle()
    _reads.update({sys.modules[each]: reads for each in new & sys.modules.keys()})
    _registries[module] = dict(gym.registry)
    return module


def _can_take(name: str, file: Path) -> bool:
    """Under its real name, a module can be found by a `multiprocessing` child. A library may hold that name."""
    top = name.partition(".")[0]
    taken = top in sys.stdlib_module_names or top == "__main__" or _is_library(sys.modules.get(top))
    is_found = source_files.find_module(name, source_files.import_path()) == file
    return is_found and (not taken or source_files.is_installed(file))


def _run(name: str, file: Path) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _use_folders(folders: list[Path], modules: Mapping[str, Path]) -> None:
    """The folders go last, where they hide no library, unless other code of the user's would then hide them."""
    sys.path[:] = [entry for entry in sys.path if entry not in _added_folders]
    rivals = {source_files.find_module(name, source_files.import_path()) for name in modules} - {*modules.values()}
    hidden = any(rival and not source_files.is_installed(rival) for rival in rivals)
    added = [f"{folder}{os.sep}" for folder in folders if hidden or str(folder) not in sys.path]
    sys.path[:] = added + sys.path if hidden else sys.path + added
    _added_folders.update(added)
    importlib.invalidate_caches()


def _forget_other_packages(names: Iterable[str]) -> None:
    """Two projects may each have a package of one name, whose other modules must go with it."""
    for top in {name.partition(".")[0] for name in names}:
        package = sys.modules.get(top)
        if not hasattr(package, "__path__") or _is_library(package):
            continue
        wanted = source_files.find_module(top, source_files.import_path())
        if file_of(package) != wanted:
            for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                del sys.modules[name]


def _is_library(module: ModuleType | None) -> bool:
    file = file_of(module)
    return file is not None and source_files.is_installed(file)


def _is_stale(module: ModuleType, file: Path) -> bool:
    if file_of(module) != file:
        return True
    if module in _reads and any(before != UNSTEADY for _, before, _ in read_again(_reads[module].entries, file)):
        return True
    if module in _sources:
        return _sources[module] != file.read_bytes()
    imported_at = _bytecode(file).stat().st_mtime_ns if _bytecode(file).exists() else STARTED
    return imported_at < file.stat().st_mtime_ns


def _remember(modules: Mapping[str, Path]) -> None:
    for name, file in modules.items():
        if file_of(sys.modules.get(name)) == file:
            _sources.setdefault(sys.modules[name], file.read_bytes())


def _bytecode(file: Path) -> Path:
    return Path(importlib.util.cache_from_source(str(file)))
