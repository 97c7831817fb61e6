"""Trials on a Ray cluster, with no shared disk: code and run folders travel as bytes."""

import contextlib
import dataclasses
import socket
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from policygrad.envs.source import Source
from policygrad.errors import BadInput, RunFailed, describe, import_extra
from policygrad.experiments.trials import Trial
from policygrad.runs.files import read_json, write_atomically, write_json

RETRIES = 3
Files = dict[str, bytes]
# These two stay as they are at home, because the worker's copies name its own paths.
KEPT_AT_HOME = ("run.json", "settings.json")


class Parcel(NamedTuple):
    source: Source
    main_file: str | None
    code: Files
    run: Files
    start: Files
    plot: bool


def on_ray(trials: list[Trial], address: str) -> Iterator[Trial]:
    ray = import_extra("ray", "ray")
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            _check_reachable(address)
            try:
                ray.init(address=address, logging_level="error", log_to_driver=False)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise BadInput(f"Cannot join Ray at {address}: {describe(error)}. Check `ray status`.") from None
            stack.callback(ray.shutdown)
        remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_execute)
        pending = {remote.remote(_pack(trial)): trial for trial in trials}
        while pending:
            (ready,), _ = ray.wait(list(pending), num_returns=1)
            trial = pending.pop(ready)
            try:
                files = ray.get(ready)
            except ray.exceptions.RayError as error:
                trial.fail(f"Ray could not finish it: {describe(getattr(error, 'cause', None) or error)}")
            else:
                with trial.run.locked():
                    _write(trial.path, files)
            yield trial


def _check_reachable(address: str) -> None:
    """Ray itself retries a wrong address for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if host and port.isdecimal():
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, OverflowError) as error:
            raise BadInput(f"No Ray cluster answers at {address} ({error}). Check `ray status`.") from None


def _pack(trial: Trial) -> Parcel:
    source, start = trial.source, trial.run.settings.start_from
    root = _code_root(source)
    main_file = source.file.relative_to(root).as_posix() if root and source.file else None
    code = _read(root, _loaded_files(root)) if root else {}
    earlier = _read(Path(start), Path(start).glob("*.*")) if start else {}
    return Parcel(source, main_file, code, _read(trial.path, trial.path.rglob("*")), earlier, trial.plot)


def _execute(parcel: Parcel) -> Files:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        code, run, start = (Path(scratch, name) for name in ("code", "run", "start"))
        for folder, files in ((code, parcel.code), (run, parcel.run), (start, parcel.start)):
            _write(folder, files)
        if parcel.start:
            write_json(run / "settings.json", read_json(run / "settings.json") | {"start_from": str(start)})
        source = parcel.source
        if parcel.main_file:
            place, _, name = (source.address or "").rpartition(":")
            address = f"{code / parcel.main_file}:{name}" if place.endswith(".py") else source.address
            source = dataclasses.replace(source, address=address, file=code / parcel.main_file)
        sys.path.insert(0, str(code))
        try:
            Trial(run, source, parcel.plot).execute()
        finally:
            sys.path.remove(str(code))
        if not (run / "summary.json").exists():
            raise RunFailed("the trial left no summary")
        return {name: data for name, data in _read(run, run.rglob("*")).items() if name not in KEPT_AT_HOME}


def _code_root(source: Source) -> Path | None:
    """The folder from which the user's environment is imported. An installed package is left to the cluster."""
    if source.file is None or _is_installed(source.file):
        return None
    place = (source.address or ".py:").rpartition(":")[0]
    depth = 0 if place.endswith(".py") else place.count(".") + (source.file.name == "__init__.py")
    return source.file.parents[depth]


def _loaded_files(root: Path) -> set[Path]:
    """The user's modules that were imported from there, and the Python files beside them, which may be later."""
    files = {
        Path(file) for module in list(sys.modules.values()) if (file := getattr(module, "__dict__", {}).get("__file__"))
    }
    own = {file for file in files if file.is_relative_to(root) and not _is_installed(file)}
    return {beside for file in own for beside in file.parent.glob("*.py")}


def _is_installed(file: Path) -> bool:
    places = [*map(sysconfig.get_path, ("purelib", "platlib", "stdlib")), str(Path(__file__).parents[1])]
    return any(file.is_relative_to(place) for place in places)


def _read(root: Path, files: Iterable[Path]) -> Files:
    wanted = (file for file in files if file.is_file() and not file.name.startswith("."))
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in wanted}


def _write(root: Path, files: Files) -> None:
    """The summary goes last, so a folder that was cut short does not count as finished."""
    for name in sorted(files, key=lambda name: name == "summary.json"):
        write_atomically(root / name, files[name])
