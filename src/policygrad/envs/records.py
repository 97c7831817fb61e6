"""An environment's record in a run, the way back from it to the environment, and whether that has changed."""

import contextlib
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from policygrad.envs.task import Task
from policygrad.errors import log
from policygrad.provenance import source_files
from policygrad.provenance.file_access import Reads, files_named, read_again
from policygrad.provenance.hash_values import strings
from policygrad.provenance.identity import TARGET, VERSIONS
from policygrad.provenance.importing import import_reads
from policygrad.provenance.source import Source
from policygrad.provenance.trust import (
    Record,
    check_arguments,
    file_sha256,
    record_address,
    recorded_files,
    recorded_source,
)
from policygrad.runs import inputs
from policygrad.runs.files import writing
from policygrad.runs.folder import RunFolder
from policygrad.runs.inputs import Entries, journal_of
from policygrad.settings import Settings


def record_task(task: Task, run: Path, arguments: dict[str, Any]) -> Record:
    """`sha256` is the identity of the code. What that reads is in the run's `inputs`."""
    place = record_address(task.source.address, run, arguments) if task.source.address else {"address": None}
    return {"name": task.name, **place, "sha256": task.identity.sha256}


def updated_record(run: RunFolder, task: Task) -> Record:
    """The record of a run that goes on in `task`. Its `sha256` stays, unless the environment has changed."""
    old, new = run.info["env"], record_task(task, run.path, task.arguments)
    both = hashlib.sha256(f"{old['sha256']} {new['sha256']}".encode()).hexdigest()
    is_kept = not new["address"] and is_recorded(run, task.source)
    return (old if is_kept else new) | {"sha256": both if environment_changed(run, task) else old["sha256"]}


def open_recorded(
    run: RunFolder,
    replacement: Any = None,
    settings: Settings | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> Task:
    """A stored run's task, in its own environment or in one that the user names in its place.

    `arguments` are those given on this command. Only the run's own environment also gets the run's.
    """
    record, settings, given = run.info["env"], settings or run.settings, dict(arguments or {})
    if isinstance(replacement, Source):  # a trial's, which its planner has found and checked
        return Task.open(replacement, settings)
    stored = {name: x for name, x in run.settings.env_args.items() if given.get(name, x) == x}
    source = recorded_source(record, run.path, stored) if replacement is None else Source.of(replacement)
    if replacement is not None and not is_recorded(run, source):
        return Task.open(source, settings.changed(env_args=given))
    if replacement is not None and stored.keys() - given.keys():
        check_arguments(record, run.path, stored)
    task = Task.open(source, settings.changed(env_args=stored | given))
    if task.arguments == run.settings.env_args and environment_changed(run, task):
        log.warning(f"The code or data of {source.name} has changed since this run trained, so results may differ.")
    return task


def is_recorded(run: RunFolder, source: Source) -> bool:
    """Whether this is the run's own environment, given again or moved, and not another one."""
    record, given = run.info["env"], source.given
    if source.name != record["name"]:
        return False
    if source.is_instance:
        return not run.settings.env_args
    if given is not None and not (inspect.isclass(given) or getattr(given, "__name__", "") == source.name):
        # A lambda or a partial has no name of its own, and may set arguments itself.
        then, now = inputs.read(journal_of(run, "env")).get(("part", TARGET)), source.identity().parts[TARGET]
        return (then == now) if then else record["address"] is None
    originals = recorded_files(record, run.path)
    return not originals or source.file in originals or source.spec is not None


def environment_changed(run: RunFolder, task: Task) -> bool:
    """Whether the environment is seen to differ from the one that the run last trained on. It is not stepped."""
    record = run.info["env"]
    if task.name != record["name"] or task.arguments != run.settings.env_args:
        return True
    if entries := inputs.read(journal_of(run, "env")):
        return _differs(entries, task)
    file = task.source.file  # a run with no journal knows its environment by this alone
    return file is not None and record.get("file_sha256") not in (None, file_sha256(file))


def held_out_changed(run: RunFolder, held_out: Task) -> bool:
    """The same for the code and data of its evaluation environment."""
    return _differs(inputs.read(journal_of(run, "held_out")), held_out)


@contextlib.contextmanager
def recording(run: RunFolder, task: Task, held_out: Task | None = None) -> Iterator[None]:
    """While a run trains, write down what its environments consist of and what they read."""
    if held_out and held_out_changed(run, held_out):
        journal_of(run, "held_out").unlink()
    with contextlib.ExitStack() as stack:
        for role, each in (("env", task), ("held_out", held_out)):
            if each:
                stack.enter_context(_recording(journal_of(run, role), each))
        yield


def reads_of(task: Task) -> Reads:
    """What the environment has read so far, also at its import, and the files that its arguments and values name."""
    texts = {*strings(task.arguments), *task.identity.texts}
    for name, file in task.identity.modules.items():
        if reads := import_reads(name):
            task.reads.include(reads)
        else:  # imported before we could look
            texts |= {
                str(folder / text) for text in source_files.import_time_texts(file) for folder in (Path(), file.parent)
            }
    task.reads.named(file for text in sorted(texts) for file in files_named(text))
    return task.reads


@contextlib.contextmanager
def _recording(journal: Path, task: Task) -> Iterator[None]:
    reads, before = reads_of(task), task.identity.parts
    with writing(journal):
        inputs.append(journal, _parts(task))
        reads.keep_in(journal, task.source.home)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # a full disk has been reported already
            reads.settle()
            # What training itself changes is the environment's state.
            now = task.source.current_identity().parts
            state = [name for name in before if name.endswith(VERSIONS) and now.get(name) != before[name]]
            inputs.append(journal, {("part", name): None for name in state})
        reads.journal = None


def _parts(task: Task) -> Entries:
    """The environment's own file is also the part `file`, so that it may be renamed."""
    source, parts = task.source, dict(task.identity.parts)
    for name in (f"module {name}" for name, file in task.identity.modules.items() if file == source.file):
        parts["file"] = parts.pop(name) if source.is_in_script else parts[name]
    if source.is_in_script:
        parts["script"] = ""
    return {("part", name): digest for name, digest in parts.items()}


def _differs(entries: Mapping[inputs.Key, str], task: Task) -> bool:
    now = _parts(task)
    common = now.keys() & entries.keys()
    if ("part", "script") in common:  # its classes count by their values, and the rest of it not at all
        common.discard(("part", "file"))
    elif ("part", "script") in now.keys() | entries.keys():  # only one side has those values
        common = {key for key in common if not key[1].endswith(VERSIONS)}
    digests = [(entries[key], str(now[key])) for key in common]
    digests += [(before, after) for _, before, after in read_again(entries, task.source.home)]
    return any(inputs.differ(*pair) for pair in digests)
