"""Trials on a Ray cluster, with no shared disk: code, data and run folders travel as bytes."""

import contextlib
import dataclasses
import importlib.util
import itertools
import json
import os
import pickle
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import cloudpickle

from policygrad.errors import BadInput, RunFailed, describe, import_extra
from policygrad.experiments.trials import SeedTrial
from policygrad.provenance import source_files
from policygrad.provenance.file_access import Reads, files_named, matches, read_again
from policygrad.provenance.hash_values import strings
from policygrad.provenance.source import Source
from policygrad.runs import inputs
from policygrad.runs.files import read_json, write_atomically, write_json
from policygrad.settings import Settings

RETRIES = 3
# The settings that go to the user's code, and so may name its data.
ARGUMENTS = [name for name in Settings.model_fields if name.endswith("_args")]
Files = dict[str, bytes]
# These two stay as they are at home, because the worker's copies name its own paths.
KEPT_AT_HOME = ("run.json", "settings.json")


class TrialBundle(NamedTuple):
    trial: bytes
    """Pickled, since it can be read only once the code that it names has arrived."""
    project: Files
    """The environment's code and data, each under its whole path, so that all keep their places to one another."""
    working_folder: str
    import_folders: list[str]
    moved: dict[str, str]
    """The arguments that are absolute paths, each with its name in `project`."""
    run: Files


class RayPool:
    def __init__(self, address: str) -> None:
        self._ray = ray = import_extra("ray", "ray")
        if address.startswith("ray://") and importlib.util.find_spec("grpc") is None:
            raise BadInput("A ray:// address needs Ray's client. Run: pip install 'ray[client]'")
        self._joined_here = not ray.is_initialized()
        if self._joined_here:
            _check_reachable(address)
            try:
                # Under `uv run`, Ray would upload the working folder. It read its variable for that at its import.
                with mock.patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False, create=True):
                    ray.init(address=address, logging_level="error", log_to_driver=False)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise BadInput(f"Cannot join Ray at {address}: {describe(error)}. Check `ray status`.") from None
        self.slots = max(1, int(ray.cluster_resources().get("CPU", 1)))
        self._remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_execute)
        self._pending: dict[Any, tuple[SeedTrial, set[str]]] = {}
        self._missed: set[Path] = set()

    def submit(self, trial: SeedTrial) -> None:
        bundle = _pack(trial, self._missed)
        self._pending[self._remote.remote(bundle)] = trial, set(bundle.project)

    def wait(self, timeout: float | None = None) -> SeedTrial | None:
        while ready := self._ray.wait(list(self._pending), num_returns=1, timeout=timeout)[0]:
            trial, sent = self._pending.pop(ready[0])
            try:
                files = self._ray.get(ready[0])
            except self._ray.exceptions.RayError as error:
                trial.fail(f"Ray could not finish it: {describe(getattr(error, 'cause', None) or error)}")
                return trial
            if missed := {file for file in _missed(trial, files) if _portable(file) not in sent}:
                self._missed |= missed
                self.submit(trial)
                continue
            with trial.run.locked():
                _write(trial.path, files)
            return trial
        return None

    def close(self, save: bool = True) -> None:
        """A trial's folder comes home only at its end, so there is nothing to save."""
        for task in self._pending:
            self._ray.cancel(task, force=True)
        if self._joined_here:
            self._ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself retries a wrong address for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if host and port.isdecimal():
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, OverflowError) as error:
            raise BadInput(f"No Ray cluster answers at {address} ({error}). Check `ray status`.") from None


def _pack(trial: SeedTrial, missed: set[Path]) -> TrialBundle:
    settings, named = trial.run.settings, trial.named_code
    identities = [source.identity() for source in (trial.source, *named.values())]
    modules = {name: file for identity in identities for name, file in identity.modules.items()}
    texts = {text for text in strings([getattr(settings, name) for name in ARGUMENTS]) if text.strip("./\\~ ")}
    arguments = {text: files_named(text) + _files_under(text) for text in texts}
    known = [name for pattern in trial.data for name in _files(pattern)]
    # A C library opens its files unseen, so those that the code names travel too.
    for file in modules.values():
        folders = Path(), *file.parents[:2], file.parent / "data"
        known += [
            name
            for text in source_files.texts(source_files.syntax(file))
            for at in folders
            for name in files_named(str(at / text))
        ]
    files = {*modules.values(), *missed, *map(_absolute, itertools.chain(known, *arguments.values()))}
    project = {_portable(file): file.read_bytes() for file in files}
    absolute = [text for text, found in arguments.items() if found and Path(text).expanduser().is_absolute()]
    moved = {text: _portable(_absolute(text)) for text in absolute}
    roots = [source_files.module_root(name, file) for name, file in modules.items()]
    named = {name: _relative(source) for name, source in named.items()}
    return TrialBundle(
        cloudpickle.dumps(dataclasses.replace(trial, source=_relative(trial.source), code={}, named_code=named)),
        project,
        _portable(Path.cwd()),
        [_portable(root) for root in dict.fromkeys(roots)],
        moved,
        _read(trial.path, trial.path.rglob("*")),
    )


def _absolute(name: str) -> Path:
    """A link keeps its own place."""
    return Path(os.path.normpath(Path(name).expanduser().absolute()))


def _files(pattern: str) -> list[str]:
    return list(filter(os.path.isfile, matches(pattern) if "*" in pattern else [pattern]))


def _files_under(name: str) -> list[str]:
    """What a folder holds, apart from runs. One that holds the working folder stays at home."""
    with contextlib.suppress(OSError, RuntimeError, ValueError):  # most texts are no paths
        if (folder := _absolute(name)).is_dir() and not Path.cwd().is_relative_to(folder):
            files = _files(f"{folder}/**")
            runs = tuple(file.removesuffix("run.json") for file in files if Path(file).name == "run.json")
            return [file for file in files if not file.startswith(runs)]
    return []


def _missed(trial: SeedTrial, returned: Files) -> Iterator[Path]:
    """The files here that a trial looked for in vain. In a data folder, the others of their kind follow."""
    for journal in (content for name, content in returned.items() if name.startswith("inputs/")):
        for name, before, _ in read_again(inputs.parse(journal), trial.source.home):
            path = Path(name)
            if "*" not in name and path.suffix and not Path.cwd().is_relative_to(path.parent):
                path = path.with_stem("*")
            yield from map(Path, _files(str(path)) if "*" in name or before == inputs.ABSENT else ())


def _relative(source: Source) -> Source:
    """As seen from the working folder, which keeps its place in the shipped project."""
    if not source.file or source_files.is_installed(source.file):
        return source
    file, (place, _, name) = Path(os.path.relpath(source.file)), (source.address or "").rpartition(":")
    return dataclasses.replace(source, address=f"{file}:{name}" if place.endswith(".py") else source.address, file=file)


def _execute(bundle: TrialBundle) -> Files:
    with tempfile.TemporaryDirectory() as scratch:
        project, run = (Path(scratch, name).resolve() for name in ("project", "run"))
        _write(project, bundle.project)
        _write(run, bundle.run)
        settings = read_json(run / "settings.json")
        places = {text: str(project / name) for text, name in bundle.moved.items()}
        arguments = {name: _replaced(settings[name], places) for name in ARGUMENTS if name in settings}
        write_json(run / "settings.json", settings | arguments)
        with _inside(project, bundle), Reads(needs_users_code=True) as reads:
            dataclasses.replace(pickle.loads(bundle.trial), path=run).execute_with(reads)
        for journal in run.glob("inputs/*"):  # which name moved files by their places at home
            journal.write_text(journal.read_text().replace(json.dumps(project.as_posix())[1:-1], ""))
        if not (run / "summary.json").exists():
            raise RunFailed("the trial left no summary")
        return {name: data for name, data in _read(run, run.rglob("*")).items() if name not in KEPT_AT_HOME}


@contextlib.contextmanager
def _inside(project: Path, bundle: TrialBundle) -> Iterator[None]:
    """Work in the shipped project, and leave none of its modules to the worker's next trial."""
    working_folder, before = project / bundle.working_folder, list(sys.path)
    working_folder.mkdir(parents=True, exist_ok=True)
    sys.path += [str(project / folder) for folder in bundle.import_folders]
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
