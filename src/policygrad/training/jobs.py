"""Start a planned run, or go on with a stored one."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from policygrad.envs.records import environment_changed, recording, updated_record
from policygrad.errors import BadInput, RunFailed
from policygrad.inference.policy import Policy, Saved
from policygrad.provenance.named_code import NamedCode, without_objects
from policygrad.provenance.source import Source
from policygrad.provenance.trust import file_sha256
from policygrad.runs.audit import read_audit
from policygrad.runs.checkpoints import latest_checkpoint
from policygrad.runs.files import Damaged, read_tensors, write_json
from policygrad.runs.folder import RUNS, RunFolder, fresh_path
from policygrad.runs.log import Callback
from policygrad.settings import canonical
from policygrad.to_policy.check_network_unchanged import check_same_network
from policygrad.training.auditing import audit_runs
from policygrad.training.loop import run_to_end
from policygrad.training.planning.plan import Plan
from policygrad.training.scoring.final_scores import rehearse
from policygrad.training.threads import network_threads
from policygrad.training.trainer import Trainer

Watchers = Callable[[RunFolder], tuple[Any, ...]]
"""Once a run's folder is ready, it makes the arguments of `Trainer.watch`."""


def _unwatched(_: RunFolder) -> tuple[Sequence[Callback], Callable[[int, int], None]]:
    return (), lambda done, total: None


def start(plan: Plan, path: Path | None, watchers: Watchers = _unwatched, cores: int = 1) -> RunFolder:
    """With no `path`, the run gets a new folder. One of several seeds or trials has one of the `cores`."""
    new_parents = [folder for folder in (path.parents if path else [RUNS]) if not folder.exists()]
    run = plan.create(path or fresh_path(plan.task.name, plan.settings.algo))
    try:
        with run.locked(), network_threads(plan, cores), recording(run, plan.task, plan.held_out):
            rehearsed = rehearse(plan)
            audit_runs(plan, [run])
            with Trainer.open(run, plan) as trainer:
                trainer.take_up(rehearsed)
                trainer.watch(*watchers(run))
                run_to_end(trainer)
    except Exception:
        if not run.summary and not any(run.metrics()):  # it failed before its first step
            with contextlib.suppress(OSError):
                run.remove()
                for folder in new_parents:
                    folder.rmdir()
        raise
    return run


def resume(
    run: RunFolder,
    env: Any,
    changes: Mapping[str, Any],
    watchers: Watchers = _unwatched,
    wait: bool = False,
    code: NamedCode | None = None,
    cores: int = 1,
) -> int:
    """Returns the step that it went on from. With `wait`, another process that trains the run may finish first."""
    if _is_done(run, changes) and _is_whole(run):
        return int(run.summary["steps"])
    with run.locked(wait), contextlib.ExitStack() as stack:
        plan, saved, steps = _onward(run, env, changes, code)
        stack.enter_context(network_threads(plan, cores))
        rehearsed = rehearse(plan, steps)
        if not (isinstance(env, Source) and read_audit(run)):  # a trial's planner may have audited it
            audit_runs(plan, [run], steps)
        with Trainer.open(run, plan, saved) as trainer:
            if _is_done(run, changes) and steps == run.summary["steps"]:
                trainer.saver.save()  # which writes a damaged policy file again
                return steps
            with _undone_if_no_step(trainer):
                _record(run, plan, env, steps)
                stack.enter_context(recording(run, plan.task, plan.held_out))
                run.write_summary(None)
                trainer.take_up(rehearsed)
                trainer.watch(*watchers(run))
                run_to_end(trainer)
    return steps


def reopen(run: RunFolder, env: Any, changes: Mapping[str, Any]) -> tuple[Plan | None, int]:
    """Record the changes and leave the training to an executor.

    Gives the plan, unless there is nothing left to do, and the step that the run will go on from.
    """
    if _is_done(run, changes):
        return None, run.summary["steps"]
    with run.locked():
        plan, _, steps = _onward(run, env, changes)
        if plan.settings != run.settings:
            run.write_summary(None)
        _record(run, plan, env, steps)
        audit_runs(plan, [run], steps)
    return plan, steps


def _is_done(run: RunFolder, changes: Mapping[str, Any]) -> bool:
    """Whether the run has finished, and nothing new is asked of it."""
    asked = run.settings.changed(**without_objects({canonical(name): value for name, value in changes.items()})[0])
    finished = run.summary.get("status") == "finished" and run.summary.get("stopped_by") != "callback"
    return finished and asked == run.settings


def _is_whole(run: RunFolder) -> bool:
    """Whether a finished run still has its last checkpoint and its policies."""
    try:
        saved = latest_checkpoint(run.path)
        for name in ("policy", "best"):
            read_tensors(run.path / f"{name}.safetensors")
        return saved is not None and saved[1]["steps"] == run.summary["steps"]
    except Damaged:
        return False


def _record(run: RunFolder, plan: Plan, env: Any, steps: int) -> None:
    # A trial's source was recorded by the process that planned it, which may be on another machine.
    if isinstance(env, Source):
        run.change(plan.settings, run.info["env"], steps)
    else:
        records = plan.records(run.path)
        records |= {} if plan.code_sha256 == run.info["code_sha256"] else {"code_sha256": None}
        records |= {"env_changed_at": steps} if environment_changed(run, plan.task) else {}
        run.change(plan.settings, updated_record(run, plan.task), steps, records)


@contextlib.contextmanager
def _undone_if_no_step(trainer: Trainer) -> Iterator[None]:
    """A finished run stays finished, with its scores, if training it further fails at once."""
    run = trainer.run
    before = {"run.json": copy.deepcopy(run.info), "settings.json": run.recorded_settings, "summary.json": run.summary}
    try:
        yield
    except RunFailed as error:
        if before["summary.json"].get("status") == "finished" and trainer.progress.steps == trainer.resumed_from:
            cause = run.summary.get("error", str(error))
            for name, content in before.items():
                write_json(run.path / name, content)
            error.args = (f"{cause} The run stays as it had finished.",)
        raise


def _onward(
    run: RunFolder, env: Any, changes: Mapping[str, Any], code: NamedCode | None = None
) -> tuple[Plan, Saved | None, int]:
    plan, saved = Plan.resumed(run, env, changes, code), latest_checkpoint(run.path, set_aside=True)
    steps = saved[1]["steps"] if saved else 0
    if saved:
        stored = Policy.from_saved(saved)
        stored.check_fits(plan.task.observations, plan.task.actions, plan.task.name)
        if saved[1].get("format", 1) >= 3 or _network_file_changed(run, plan):  # an older graph may itself be wrong
            check_same_network(stored, plan.algorithm, plan.settings)
    if plan.settings != run.settings and plan.settings.steps <= steps:
        raise BadInput(f"{run.path} has already trained for {steps:,} steps. Give a larger total with --steps.")
    return plan, saved, steps


def _network_file_changed(run: RunFolder, plan: Plan) -> bool:
    file, record = getattr(plan.code.get("network"), "file", None), run.info["code"].get("network", {})
    return not file or file_sha256(file) != record.get("file_sha256")
