"""The files that the user's code opens and the folders that it lists, as Python's audit events report them."""

# Paths stay text here, since a step may open a file, and a `Path` takes several times as long to make.
# ruff: noqa: PTH100, PTH111, PTH113, PTH116, PTH117, PTH118, PTH119, PTH120, PTH122, PTH123, PTH202, PTH207

import contextlib
import fnmatch
import functools
import glob
import hashlib
import importlib.util
import os
import sys
import threading
import urllib.parse
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar, cast

from policygrad.provenance import source_files
from policygrad.runs import inputs
from policygrad.runs.inputs import ABSENT, UNSTEADY, Entries

LARGE_FILE = 64 * 2**20
"""Above this many bytes, a file's size, a sample of its content and its date stand for it."""
MOST_VERSIONS = 2
"""A file may be edited once during a run. One with more versions is another program's output."""
FILE_EVENTS, LIST_EVENTS = {"open", "sqlite3.connect", "os.rename"}, {"os.listdir", "os.scandir"}
EVENTS = {*FILE_EVENTS, *LIST_EVENTS, "glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob"}
Method = TypeVar("Method", bound=Callable[..., Any])


class Reads:
    """Inside `with`, it notes what this thread, and any thread that starts meanwhile, reads and writes.

    An entry is a `file` that was opened, a `list` of a folder's entries, or a file that is only `named`, for C
    libraries that open theirs without an event. Names are absolute where the code gave them so.
    """

    def __init__(self, needs_users_code: bool = False) -> None:
        self.needs_users_code = needs_users_code
        self.entries: Entries = {}
        self.journal: tuple[Path, Path] | None = None
        """Where entries are appended as they come, and the folder of the environment's file."""
        self._names: dict[str, str] = {}
        self._versions: dict[str, list[str]] = {}
        self._listings: dict[str, list[str]] = {}
        self._writes: Counter[str] = Counter()
        self._made: set[str] = set()
        self.logs: set[str] = set()
        """The files that were appended to, by their paths and as the code spells them."""

    def __enter__(self) -> "Reads":
        _install_hook()
        _open[threading.get_ident()].append((self, threading.enumerate()))
        return self

    def __exit__(self, *_: object) -> None:
        before = _open[threading.get_ident()].pop()[1]
        if (after := threading.enumerate()) != before:
            _started.update({thread: self for thread in after if thread not in before})

    def keep_in(self, journal: Path, home: Path) -> None:
        self.journal = journal, home
        inputs.append(journal, stored(self.entries, home))

    def include(self, earlier: "Reads") -> None:
        for name in ("entries", "_names", "_versions", "_listings", "_writes", "_made", "logs"):
            setattr(self, name, getattr(earlier, name) | getattr(self, name))

    def read(self, name: str) -> None:
        path = self._path(name)
        if self._is_output(path) or len(self._versions.get(path, ())) > MOST_VERSIONS:
            return
        if (digest := file_digest(path)) and digest not in self._versions.setdefault(path, []):
            self._versions[path].append(digest)
            self._judge(path)

    def wrote(self, name: str, appends: bool = False) -> None:
        path = self._path(name)
        if self._versions.get(path, [ABSENT]) == [ABSENT]:
            self._made.add(path)
            self._versions.get(path, []).clear()
        if appends:
            self.logs.update((path, name))
        self._writes[path] += 1
        self._note("named", path, None)
        self._judge(path)

    def listed(self, pattern: str) -> None:
        if (path := self._path(pattern)) not in self._listings:
            self._listings[path] = matches(path)

    def named(self, names: Iterable[str]) -> None:
        for path in map(self._path, names):
            if path not in self._writes and ("named", self._names[path]) not in self.entries:
                self._note("named", path, file_digest(path))

    def settle(self) -> None:
        """Once copies are closed, what they changed themselves can be told from their data."""
        for path in self._writes.keys() & self._versions.keys():
            now = file_digest(path)
            is_steady = self._versions[path] in ([], [now]) and not self._is_output(path)  # a cache, or a database
            self._note(
                "file", path, now if is_steady else None if path in self._made or path in self.logs else UNSTEADY
            )
        for (kind, name), digest in list(self.entries.items()):
            if kind == "named" and digest and digest != file_digest(path := self._path(name)):
                self._note(kind, path, None)  # written through a handle, or by another program
        for pattern, found in list(self._listings.items()):
            self._judge_listing(pattern, found)

    def _judge(self, path: str) -> None:
        if self._is_output(path):
            self._note("file", path, None)
        elif path not in self._made or self.entries.get(("file", self._names[path])):
            versions = self._versions[path]
            self._note("file", path, UNSTEADY if path in self._writes or len(versions) > MOST_VERSIONS else versions[0])

    def _judge_listing(self, pattern: str, found: list[str]) -> None:
        suffixes = {os.path.splitext(file)[1] for file in found if file in self._versions and file not in self._made}
        takes_output = fnmatch.filter(self._writes, pattern) or pattern == os.path.abspath("*")
        if not takes_output and (suffixes or matches(pattern) == found):
            self._note("list", pattern, list_digest(found))
            unopened = [] if suffixes else filter(os.path.isfile, found)
            self.named(file if os.path.isabs(self._names[pattern]) else os.path.relpath(file) for file in unopened)
            return
        self._note("list", pattern, None)
        # Beside logs and runs, only files of the kinds that were read count.
        for suffix in filter(None, suffixes):
            kind = self._path(self._names[pattern].removesuffix(suffix) + suffix)
            self._note("list", kind, UNSTEADY if fnmatch.filter(self._writes, kind) else list_digest(matches(kind)))

    def _is_output(self, path: str) -> bool:
        return path in self.logs or (path in self._made and self._writes[path] > 1)

    def _path(self, name: str) -> str:
        path = os.path.abspath(name)
        self._names.setdefault(path, path if os.path.isabs(name) else os.path.normpath(name))
        return path

    def _note(self, kind: str, path: str, digest: str | None) -> None:
        if self.entries.get(key := (kind, self._names[path])) != digest:
            self.entries[key] = digest
            if self.journal:
                inputs.append(self.journal[0], stored({key: digest}, self.journal[1]))


def watched(method: Method) -> Method:
    """For a method that calls the environment of `self.task`. It costs least inside `with task.reads`."""

    @functools.wraps(method)
    def call(self: Any, *arguments: Any, **named: Any) -> Any:
        if (watching := _open[threading.get_ident()]) and watching[-1][0] is self.task.reads:
            return method(self, *arguments, **named)
        with self.task.reads:
            return method(self, *arguments, **named)

    return cast(Method, call)


def stored(entries: Entries, home: Path) -> Entries:
    """A path in the project is spelled from the environment's folder, as `@/...`, so that a copy checks its own."""
    around = [folder for folder in (home.parent, Path.cwd()) if home.is_relative_to(folder) and folder.parent != folder]

    def spelled(name: str) -> str:
        is_inside = any(map(Path(name).is_relative_to, around))
        return Path("@", os.path.relpath(name, home)).as_posix() if is_inside else Path(name).as_posix()

    return {(kind, spelled(name)): digest for (kind, name), digest in entries.items()}


def read_again(entries: Mapping[inputs.Key, str | None], home: Path) -> list[tuple[str, str, str]]:
    """The files and listings that are not as they were, each as its path, its digest then and its digest now."""
    found = []
    for (kind, name), before in entries.items():
        if before and kind in ("file", "named", "list"):
            path = os.path.abspath(home / name[2:] if name.startswith("@/") else name)
            found.append((path, before, list_digest(matches(path)) if kind == "list" else file_digest(path) or ABSENT))
    return [(path, before, now) for path, before, now in found if before != now]


def matches(pattern: str) -> list[str]:
    folder = os.path.dirname(pattern.partition("*")[0])
    names = glob.glob(pattern[len(folder) :].lstrip("/\\"), root_dir=folder or None, recursive=True)
    return sorted(os.path.join(folder, name) for name in names if "__pycache__" not in name)


def files_named(text: str) -> list[str]:
    """The file that a text names, if any, or those that a pattern such as `data/*.csv` matches."""
    with contextlib.suppress(ValueError):
        path = os.path.expanduser(text)
        is_pattern = "*" in os.path.basename(path) and os.path.splitext(path)[1][1:].isalnum()
        return list(filter(os.path.isfile, matches(path) if is_pattern else [path]))
    return []


def list_digest(paths: list[str]) -> str:
    names = "/".join(map(os.path.basename, paths))
    return hashlib.sha256(os.fsencode(names)).hexdigest()[:16] if paths else ABSENT


def file_digest(path: str) -> str | None:
    """None for a device or a pipe, whose data reading would use up."""
    try:
        status = os.stat(path)
        if not os.path.isfile(path):
            return None
        digest = _content_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        # SQLite may keep a database's latest rows beside it.
        has_log = os.access(f"{path}-wal", os.F_OK) and os.path.getsize(f"{path}-wal")
        return f"{file_digest(f'{path}-wal')}{digest}" if has_log else digest
    except (OSError, ValueError):
        return ABSENT


@functools.lru_cache(maxsize=2**16)
def _content_digest(path: str, size: int, modified: int, _changed: int) -> str:
    if path.endswith(".py"):
        return source_files.source_digest(Path(path))
    with open(path, "rb") as file:
        if size <= LARGE_FILE:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        sample = [(file.seek(size * part // 256), file.read(4096)) for part in range(256)]
    return f"{hashlib.sha256(repr(sample).encode()).hexdigest()[:16]}@{modified}"


_open: defaultdict[int, list[tuple[Reads, list[threading.Thread]]]] = defaultdict(list)
"""For each thread, the `with` blocks that it is in, and the threads that were there before each."""
_started: weakref.WeakKeyDictionary[threading.Thread, Reads] = weakref.WeakKeyDictionary()
_in_hook: set[int] = set()


@functools.cache
def _install_hook() -> None:
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in EVENTS or (me := threading.get_ident()) in _in_hook:
        return
    _in_hook.add(me)  # hashing a file opens it too
    try:
        thread = threading.current_thread()
        watching = {_started[thread]} if thread in _started else set()
        for owner, blocks in list(_open.items()):
            watching.update(reads for reads, before in blocks if owner == me or thread not in before)
        watching = {reads for reads in watching if str(arguments[0]) not in reads.logs}
        if watching and (caller := _caller(sys._getframe(1), is_listing=event in LIST_EVENTS)):
            for reads in (each for each in watching if caller == "user" or not each.needs_users_code):
                _report(reads, event, *arguments)
    except Exception:
        return  # or it would be raised in the user's code
    finally:
        _in_hook.remove(me)


def _caller(frame: FrameType | None, is_listing: bool) -> str | None:
    """Who asked for a file: the `user`, a `library`, or None for the upkeep of Python, JAX, policygrad or an import."""
    while frame:
        module, function = str(frame.f_globals.get("__name__")), frame.f_code.co_name
        package = module.partition(".")[0]
        is_glob = package == "glob" or (package == "pathlib" and function != "iterdir")
        if package in ("jax", "linecache") or module in (__name__, source_files.__name__):
            return None
        if is_listing and (is_glob or "importlib" in package):
            return None
        if module.startswith(
            ("policygrad.envs.", "policygrad.provenance.", "policygrad.experiments.", "policygrad.processes")
        ):
            break
        if not _is_library(frame.f_code.co_filename):
            return "user"
        if function == "<module>":
            return None
        frame = frame.f_back
    return "library"


def _report(reads: Reads, event: str, target: Any, *more: Any) -> None:
    name = os.fsdecode(more[0] if event == "os.rename" else target or ".")  # which raises for a file descriptor
    if event == "sqlite3.connect" and name.startswith("file:"):
        name = urllib.parse.unquote(urllib.parse.urlsplit(name).path)
    elif event == "glob.glob/2":
        name = os.path.join(more[1] or "", name)
    elif event == "open" and name.endswith(".pyc") and not more[1] & os.O_WRONLY:
        name = importlib.util.source_from_cache(name)
    if name == ":memory:" or name.startswith(("/proc/", "/sys/", "/dev/")) or "__pycache__" in name:
        return
    if _is_library(os.path.dirname(os.path.abspath(name))):
        return
    if event in FILE_EVENTS:
        flags = {"sqlite3.connect": os.O_RDWR, "os.rename": os.O_WRONLY}.get(event) or more[1]
        if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND):
            reads.read(name)
        if flags & (os.O_WRONLY | os.O_RDWR):
            reads.wrote(name, appends=bool(flags & os.O_APPEND))
    elif event == "glob.glob/2":
        reads.listed(name)
    else:
        reads.listed(os.path.join(name, "**" * event.endswith("rglob"), str(more[0]) if more else "*"))


@functools.lru_cache(maxsize=4096)
def _is_library(path: str) -> bool:
    return path.startswith("<frozen") or source_files.is_installed(Path(path))
