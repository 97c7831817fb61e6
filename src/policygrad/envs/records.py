"""An environment's record in `run.json`, and the way back from it to the environment."""

import functools
import inspect
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

from policygrad.envs.addresses import Record, check_arguments, record_address, resolve_environment
from policygrad.envs.identity import file_sha256
from policygrad.envs.source import Source
from policygrad.envs.task import Task
from policygrad.errors import BadInput, log
from policygrad.runs import format_1
from policygrad.runs.folder import RunFolder
from policygrad.settings import Settings


def record_task(task: Task, run: Path, arguments: dict[str, Any]) -> Record:
    """`sha256` is the whole identity, and `files_sha256` the part of it that lies in files."""
    place = record_address(task.source.address, run, arguments) if task.source.address else {"address": None}
    return {"name": task.name, **place, "sha256": task.identity.sha256, "files_sha256": task.identity.files_sha256}


def recorded_source(record: Record, run: Path, arguments: dict[str, Any], option: str = "--env") -> Source:
    """The environment that a record names, unless that could run a stranger's code."""
    if record["address"] is None:
        raise BadInput(
            f"{record['name']} was passed as an object that no file or module names. Give it again, as {option} "
            "FILE.py:Name or env=."
        )
    resolved = resolve_environment(record, run, arguments, option)
    try:
        return Source.of(*resolved)
    except BadInput as error:
        raise BadInput(f"{error} If it has moved, give {option}.") from None


def open_recorded(run: RunFolder, replacement: Any = None, settings: Settings | None = None) -> Task:
    """A stored run's task, in its own environment or in one that the user names in its place."""
    record, settings = run.info["env"], settings or run.settings
    stored = {name: value for name, value in run.settings.env_args.items() if settings.env_args.get(name) == value}
    if replacement is None:
        source, arguments = recorded_source(record, run.path, stored), settings.env_args
    else:
        source = Source.of(replacement)
        has_moved = source.address is not None and source.name == record["name"]
        unwanted = set() if has_moved else stored.keys() - _accepted(source, set(stored))
        arguments = {name: value for name, value in settings.env_args.items() if name not in unwanted}
        if isinstance(replacement, Source):  # whoever found it has checked it
            return Task.open(source, settings.changed(env_args=arguments))
        if arguments.keys() & stored.keys():
            check_arguments(record, run.path, stored)
    task = Task.open(source, settings.changed(env_args=arguments))
    if source.name == record["name"] and arguments == run.settings.env_args and files_changed(record, task):
        log.warning(f"The code or data of {source.name} has changed since this run began, so results may differ.")
    return task


def files_changed(record: Record, task: Task) -> bool:
    changed = format_1.file_changed(record, _own_file_sha256(task))
    return bool(record["files_sha256"] != task.identity.files_sha256) if changed is None else changed


def updated_record(run: RunFolder, task: Task) -> Record:
    """The record of a run that goes on in `task`."""
    old = run.info["env"]
    new = format_1.continued_record(old, record_task(task, run.path, run.settings.env_args), _own_file_sha256(task))
    return new if new["address"] else old | {"sha256": new["sha256"]}


def _own_file_sha256(task: Task) -> str | None:
    return file_sha256(task.source.file) if task.source.file else None


def _accepted(source: Source, names: set[str]) -> set[str]:
    """Those of a run's arguments that a replacement asks for, and has not been given already."""
    maker = source.target
    if isinstance(maker, EnvSpec):
        names = names - maker.kwargs.keys()
        maker = load_env_creator(maker.entry_point) if isinstance(maker.entry_point, str) else maker.entry_point
    if isinstance(maker, functools.partial):
        names = names - maker.keywords.keys()
    if not callable(maker) or (inspect.isclass(maker) and maker.__init__ is object.__init__):
        return set()
    parameters = inspect.signature(maker).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return names if takes_any else names & parameters.keys()
