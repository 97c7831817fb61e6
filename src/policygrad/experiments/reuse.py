"""When a finished run may stand for a new one: same settings and code, same seeded trace, and unchanged files."""

import contextlib
import hashlib
import itertools
import json
import uuid
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from policygrad.envs.task import Task
from policygrad.envs.vectorize import open_vector_env
from policygrad.errors import PolicygradError, RunFailed
from policygrad.evaluation.evaluate import random_player
from policygrad.processes import Child
from policygrad.provenance.file_access import Reads, read_again, stored
from policygrad.runs import inputs
from policygrad.runs.folder import RunFolder
from policygrad.runs.inputs import Entries, journal_of
from policygrad.settings import Settings
from policygrad.training.planning.plan import Plan

TRACE_RESETS, TRACE_STEPS = 3, 12
STOCK = ("gymnasium.envs.", "policygrad.")


class Trace(NamedTuple):
    """What a few seeded steps gave. It shows what raises no audit event, such as a C library's files."""

    digest: str
    entries: Entries
    """What was read for them."""


_traces: weakref.WeakKeyDictionary[Reads, Trace] = weakref.WeakKeyDictionary()
"""Under each task's `reads`, so a trace lasts as long as its task."""


def share_traces(plans: Iterable[Plan]) -> None:
    """Among the plans of one command, each environment is traced once."""
    first: dict[str, Task] = {}
    for task in (task for plan in plans for task in plan_tasks(plan)):
        facts = repr((task.name, task.identity.sha256, task.arguments, task.limit))
        _traces[task.reads] = _trace(first.setdefault(facts, task))


def traced_reads(task: Task) -> Entries:
    return _traces[task.reads].entries if task.reads in _traces else {}


def fingerprint(plan: Plan, *others: Plan) -> str:
    """A short name for an experiment, whatever its seed. Other plans add their environments to it."""
    environments = {each.task.identity.sha256 + each.code_sha256 + _digest(each) for each in (plan, *others)}
    facts = plan.settings.model_dump(exclude={"seed"}), plan.task.name, sorted(environments)
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:6]


def folder_for(wanted: Path, plan: Plan) -> Path:
    """The folder, or a numbered one beside it, whose runs have read no file that has changed since."""
    numbered = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
    return next(folder for folder in itertools.chain([wanted], numbered) if same_data(folder, plan))


def same_data(folder: Path, plan: Plan) -> bool:
    """Whether every file that the runs in a folder have read is as it was."""
    entries: dict[tuple[Path, str], Entries] = {}
    for journal in folder.glob("**/inputs/*.jsonl"):
        task = plan.held_out if plan.held_out and "held_out" in journal.name else plan.task
        for key, digest in inputs.read(journal).items():
            entries.setdefault((task.source.home, digest), {})[key] = digest
    return not any(read_again(some, home) for (home, _), some in entries.items())


def same_environment(run: RunFolder, plan: Plan) -> bool:
    """Whether a run is known to have trained, from its first step, in the plan's environment."""
    record, switched = run.info["env"], any("env" in change["settings"] for change in run.info["changes"])
    recorded = record["name"], record["sha256"], run.info["code_sha256"]
    if switched or recorded != (plan.task.name, plan.task.identity.sha256, plan.code_sha256):
        return False
    return inputs.read(journal_of(run, "trace")).get(("trace", ""), "") == _digest(plan) and same_data(run.path, plan)


def record_trace(run: RunFolder, plan: Plan) -> None:
    if digest := _digest(plan):
        entries = {key: value for task in plan_tasks(plan) for key, value in traced_reads(task).items()}
        inputs.append(journal_of(run, "trace"), {("trace", ""): digest, **stored(entries, plan.task.source.home)})


def plan_tasks(plan: Plan) -> list[Task]:
    return [plan.task, plan.held_out] if plan.held_out else [plan.task]


def _digest(plan: Plan) -> str:
    return "".join(_trace(task).digest for task in plan_tasks(plan))


def _trace(task: Task) -> Trace:
    """In a new process, which imports the environment as a trial will, and leaves this one's modules as they are."""
    if str(getattr(task.source.spec, "entry_point", "")).startswith(STOCK) and not task.arguments:
        return Trace("", {})
    if task.reads not in _traces:
        with contextlib.closing(Child(_Tracer)) as child:
            child.send("play", task)
            try:
                _traces[task.reads] = child.receive()
            except RunFailed:  # the trials will report why
                _traces[task.reads] = Trace(uuid.uuid4().hex, {})
    return _traces[task.reads]


class _Tracer:
    def __init__(self) -> None:
        self._reads = Reads(needs_users_code=True).__enter__()  # before a request's unpickling imports that code

    def play(self, task: Task) -> Trace:
        digest, settings = hashlib.sha256(), Settings().changed(backend="gymnasium", workers=0)
        with contextlib.suppress(PolicygradError), open_vector_env(task, 1, settings) as envs:
            copies = range(envs.num_envs)
            for first in range(0, TRACE_RESETS * len(copies), len(copies)):
                act = random_player(task.actions, np.random.default_rng(first))(len(copies))
                step = envs.reset([first + copy for copy in copies])
                for _ in range(max(1, TRACE_STEPS // len(copies))):
                    step = envs.step(act(step.observations), copies)
                    arrays = *step.observations.values(), step.rewards, np.array([end[:3] for end in step.ends])
                    digest.update(b"".join(array.tobytes() for array in arrays))
        self._reads.settle()
        return Trace(digest.hexdigest()[:16], task.reads.entries | self._reads.entries)
