"""Trials on a Ray cluster, with no shared disk: code, data and run folders travel as bytes."""

import contextlib
import dataclasses
import importlib.util
import os
import pickle
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from policygrad.envs import code
from policygrad.errors import BadInput, RunFailed, describe, import_extra
from policygrad.experiments.trials import Trial
from policygrad.runs.files import read_json, write_atomically, write_json

RETRIES = 3
Files = dict[str, bytes]
# These two stay as they are at home, because the worker's copies name its own paths.
KEPT_AT_HOME = ("run.json", "settings.json")


class Parcel(NamedTuple):
    source: bytes
    """Pickled, since it can be read only once its code has arrived."""
    project: Files
    """The environment's code and data, each under its whole path, so that all keep their places to one another."""
    working_folder: str
    import_folders: list[str]
    moved: dict[str, str]
    """The arguments that are absolute paths, each with its name in `project`."""
    run: Files
    start: Files
    plot: bool


def on_ray(trials: list[Trial], address: str) -> Iterator[Trial]:
    ray = import_extra("ray", "ray")
    if address.startswith("ray://") and importlib.util.find_spec("grpc") is None:
        raise BadInput("A ray:// address needs Ray's client. Run: pip install 'ray[client]'")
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
    source, settings = trial.source, trial.run.settings
    identity, earlier = source.identity(settings.env_args), Path(settings.start_from or "")
    project = {_portable(file): file.read_bytes() for file in (*identity.modules.values(), *identity.data)}
    moved = {}
    for file, text in identity.data.items():
        named = Path(text).expanduser()
        if named.is_absolute():
            moved[text] = _portable(named.resolve())
        elif named.is_file() and named.resolve() == file:  # it may be a link
            project[_portable(Path(os.path.normpath(named.absolute())))] = project[_portable(file)]
    roots = [code.module_root(name, file) for name, file in identity.modules.items()]
    if source.file and not code.is_installed(source.file):
        file, (place, _, name) = Path(os.path.relpath(source.file)), (source.address or "").rpartition(":")
        address = f"{file}:{name}" if place.endswith(".py") else source.address
        source = dataclasses.replace(source, address=address, file=file)
    return Parcel(
        cloudpickle.dumps(source),
        project,
        _portable(Path.cwd()),
        [_portable(root) for root in dict.fromkeys(roots)],
        moved,
        _read(trial.path, trial.path.rglob("*")),
        _read(earlier, earlier.glob("*.*")) if settings.start_from else {},
        trial.plot,
    )


def _execute(parcel: Parcel) -> Files:
    with tempfile.TemporaryDirectory() as scratch:
        project, run, start = (Path(scratch, name).resolve() for name in ("project", "run", "start"))
        for folder, files in ((project, parcel.project), (run, parcel.run), (start, parcel.start)):
            _write(folder, files)
        settings = read_json(run / "settings.json") | ({"start_from": str(start)} if parcel.start else {})
        places = {text: str(project / name) for text, name in parcel.moved.items()}
        write_json(run / "settings.json", settings | {"env_args": _replaced(settings["env_args"], places)})
        with _inside(project, parcel):
            Trial(run, pickle.loads(parcel.source), parcel.plot).execute()
        if not (run / "summary.json").exists():
            raise RunFailed("the trial left no summary")
        return {name: data for name, data in _read(run, run.rglob("*")).items() if name not in KEPT_AT_HOME}


@contextlib.contextmanager
def _inside(project: Path, parcel: Parcel) -> Iterator[None]:
    """Work in the shipped project, and leave none of its modules to the worker's next trial."""
    working_folder, before = project / parcel.working_folder, list(sys.path)
    working_folder.mkdir(parents=True, exist_ok=True)
    sys.path += [str(project / folder) for folder in parcel.import_folders]
    try:
        with contextlib.chdir(working_folder):
            yield
    finally:
        sys.path[:] = before
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(project)):
                del sys.modules[name]


def _portable(path: Path) -> str:
    return path.relative_to(path.anchor).as_posix()


def _replaced(data: Any, texts: dict[str, str]) -> Any:
    if isinstance(data, dict):
        return {name: _replaced(part, texts) for name, part in data.items()}
    if isinstance(data, list):
        return [_replaced(part, texts) for part in data]
    return texts.get(data, data)


def _read(root: Path, files: Iterable[Path]) -> Files:
    wanted = (file for file in files if file.is_file() and not file.name.startswith("."))
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in wanted}


def _write(root: Path, files: Files) -> None:
    """The summary goes last, so a folder that was cut short does not count as finished."""
    for name in sorted(files, key=lambda name: name == "summary.json"):
        write_atomically(root / name, files[name])
