"""How a run names code, and when that name may be followed. A run folder may come from anyone.

Code inside a run folder never runs. Other code runs if this user has trained with it, with the same arguments, or
else if it is theirs already (in the working folder, installed, or the very file that was recorded), did not arrive
with the run, and reads as the kind of thing that the run says it is.
"""

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import platformdirs

from policygrad.errors import BadInput, shell
from policygrad.provenance import source_files, static_checks
from policygrad.provenance.hash_values import strings
from policygrad.provenance.importing import locate_module
from policygrad.provenance.source import Source

Record = dict[str, Any]


def record_address(address: str, run: Path, arguments: Mapping[str, Any] | None = None) -> Record:
    """What to keep in `run.json` for an id, `file.py:name` or `module:name` that the user gave."""
    place, _, name = address.rpartition(":")
    file = _locate(place)
    record: Record = {"address": address}
    if file and (place.endswith(".py") or not source_files.is_installed(file)):
        shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
        record |= {"file": shown.as_posix(), "file_sha256": file_sha256(file)}
        if place.endswith(".py"):
            record["address"] = f"{record['file']}:{name}"
        if _shared_folder(file, run.resolve()):
            record["file_from_run"] = Path(os.path.relpath(file, run.resolve())).as_posix()
    # The receipt stays on this machine. It shows that this user chose the code, and says where that was.
    receipt = _receipt(record, arguments, str(file or ""))
    with contextlib.suppress(OSError):
        if not (_receipts() / receipt).exists():
            _receipts().mkdir(parents=True, exist_ok=True)
            (_receipts() / receipt).write_text(str(file or ""), encoding="utf-8")
    return record | {"receipt": receipt}


def resolve_function(record: Record, run: Path, parameters: int | None, option: str) -> str:
    """The address of a recorded function of so many parameters, or with None of a class, if it is safe to import."""

    def fits(file: Path, name: str) -> bool:
        unchanged = file_sha256(file) == record.get("file_sha256")
        if parameters is None:
            return unchanged and static_checks.is_class(file, name)
        return unchanged and static_checks.is_function(file, name, parameters)

    return _resolve(record, run, {}, fits, option)[0]


def recorded_source(record: Record, run: Path, arguments: Mapping[str, Any], option: str = "--env") -> Source:
    """The environment that a record names, if it is safe to make with these arguments."""

    def fits(file: Path, name: str) -> bool:
        # A library's function, such as `gymnasium.make`, may import whatever its arguments say.
        may_import = arguments and source_files.is_installed(file) and name.isidentifier()
        return static_checks.is_environment(file, name) and (not may_import or static_checks.is_class(file, name))

    if record["address"] is None:
        raise BadInput(
            f"{record['name']} was passed as an object that no file or module names. Give it again, as {option} "
            "FILE.py:Name or env=."
        )
    check_arguments(record, run, arguments)
    address, project = _resolve(record, run, arguments, fits, option)
    try:
        return Source.of(address, project)
    except BadInput as error:
        raise BadInput(f"{error} If it has moved, give {option}.") from None


def is_own(record: Record, arguments: Mapping[str, Any]) -> bool:
    """Whether this user, on this machine, has chosen the recorded code with these arguments."""
    return _own_file(record, arguments) is not None


def check_arguments(record: Record, run: Path, arguments: Mapping[str, Any]) -> None:
    """An environment may load or import what an argument names, so a stranger's must name nothing of theirs."""
    if is_own(record, arguments):
        return
    for text in strings(arguments):
        if _could_run(text, run.resolve()):
            raise BadInput(
                f"{run} was not made here, and its env_args name {text!r:.80}, which could run its sender's code. "
                "If you trust it, train with that --env-arg yourself."
            )


def recorded_files(record: Record, run: Path) -> set[Path]:
    """The files that still hold a recorded environment. There is none once it has moved."""
    place, _, name = str(record["address"] or "").rpartition(":")
    files = _candidates(record, run.resolve(), _file_on_receipt(record)) if place else ()
    return {holder for file in files for holder in static_checks.holders(file, name)}


def file_sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


def run_around(path: Path) -> Path | None:
    """The run, or the folder of seeds, that holds a path."""
    for folder in (path, *path.parents):
        is_run = (folder / "run.json").is_file() and (folder / "settings.json").is_file()
        if is_run or (_holds_seeds(folder) and not Path.cwd().is_relative_to(folder)):
            return folder
    return None


def _resolve(
    record: Record, run: Path, arguments: Mapping[str, Any], fits: Callable[[Path, str], bool], option: str
) -> tuple[str, Path | None]:
    """Where the code is now, and the folder that the run was started from, where that can be told."""
    address, run = str(record["address"]), run.resolve()
    place, _, name = address.rpartition(":")
    if not place:
        return address, None  # an id, which only the user's own code can have registered
    own, refused = _own_file(record, arguments), None
    for file in _candidates(record, run, own):
        unchanged = file_sha256(file) == record.get("file_sha256")
        is_theirs = file.is_relative_to(Path.cwd()) or unchanged or file == _locate(place.removesuffix(".py"))
        vouched = own is not None or (is_theirs and not _came_with(file, run) and fits(file, name))
        if vouched and not run_around(file):
            by_module = not place.endswith(".py") and file == _locate(place)
            return address if by_module else f"{file}:{name}", _project(file, record)
        refused = refused or file
    if own == "" and not refused:
        return address, None  # a module that only an import hook finds
    if refused:
        given = f"{refused}:{name}" if place.endswith(".py") else address
        raise BadInput(
            f"{run} names the code {given}, which a run folder alone may not run, since anyone could have written "
            f"it. If you trust that code, give it as {option} {shell(given)}"
        )
    raise BadInput(f"Cannot find {place}, which {run} names. If it has moved, give {option}.")


def _candidates(record: Record, run: Path, own: str | None) -> Iterator[Path]:
    """The files that a record may mean. A copy of a project uses its own."""
    place, places = str(record["address"]).rpartition(":")[0], []
    if "file_from_run" in record:
        places.append(run / str(record["file_from_run"]))
    original = [Path(own)] if own else []
    if "file" in record:
        written = PureWindowsPath(str(record["file"]))  # which reads either kind of slash
        starts = range(1, len(written.parts)) if written.anchor else [0]
        here = [file for start in starts if (file := Path(*written.parts[start:])).is_file()]
        same = [file for file in here if file_sha256(file) == record.get("file_sha256")]
        as_written = Path(str(record["file"]))
        if as_written.is_relative_to(Path.cwd()):
            places.append(as_written)
        is_copy = run.is_relative_to(Path.cwd()) and not (own and written.anchor)
        places += [*(here if is_copy else same), *original, as_written, *here]
    if not place.endswith(".py") and (module := _locate(place)):
        places.append(module)
    return (file.resolve() for file in places if file.is_file())


def _locate(place: str) -> Path | None:
    if place.endswith(".py"):
        return Path(place).expanduser().resolve()
    return locate_module(place)


def _project(file: Path, record: Record) -> Path | None:
    written = Path(str(record.get("file", "/")))
    return file.parents[len(written.parts) - 1] if not written.anchor and file.match(str(written)) else None


def _came_with(path: Path, run: Path) -> bool:
    """Whether one archive could have held both: they share a folder in which the user is not working."""
    shared = _shared_folder(path, run)
    together = shared is not None and not Path.cwd().is_relative_to(shared) and not source_files.is_installed(path)
    return together or run_around(path) is not None or (shared is not None and _holds_seeds(shared))


def _holds_seeds(folder: Path) -> bool:
    return any(folder.glob("seed-*/run.json"))


def _could_run(text: str, run: Path) -> bool:
    """Whether an argument names a file in a run, or code that is neither an environment nor the user's own."""
    place, _, name = text.rpartition(":")
    with contextlib.suppress(OSError, RuntimeError, ValueError):
        if (path := Path(text).expanduser()).exists() and run_around(path.resolve()):
            return True
        modules = [file for file in (_locate(text), _locate(place)) if file and file.is_file()]
        if any(_came_with(file, run) for file in modules):
            return True
        module = _locate(place) if name[:1].isalpha() else None
        if module and (source_files.is_installed(module) or not name.isidentifier()):
            return not static_checks.is_environment(module, name)
    return place in sys.builtin_module_names and name.isidentifier()


def _shared_folder(first: Path, second: Path) -> Path | None:
    return next((folder for folder in first.parents[:-1] if second.is_relative_to(folder)), None)


def _own_file(record: Record, arguments: Mapping[str, Any]) -> str | None:
    """Where the code was when this user trained with it. None if they never did."""
    file = _file_on_receipt(record)
    return file if file is not None and _receipt(record, arguments, file) == record.get("receipt") else None


def _file_on_receipt(record: Record) -> str | None:
    receipt = str(record.get("receipt"))
    try:
        return (_receipts() / receipt).read_text(encoding="utf-8") if receipt.isalnum() else None
    except (OSError, ValueError):
        return None


def _receipt(record: Record, arguments: Mapping[str, Any] | None, file: str) -> str:
    facts = [record.get(key) for key in ("address", "file", "file_from_run")], arguments or {}, file
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _receipts() -> Path:
    return platformdirs.user_state_path("policygrad") / "receipts"
