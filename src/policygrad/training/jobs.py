"""Start a planned run, or go on with a stored one."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from policygrad.errors import BadInput
from policygrad.runs.checkpoints import Saved, latest_checkpoint
from policygrad.runs.folder import RunFolder
from policygrad.runs.log import Callback
from policygrad.training.loop import run_to_end
from policygrad.training.plan import Plan
from policygrad.training.trainer import Trainer

Watchers = Callable[[RunFolder], Sequence[Callback]]
"""Makes a run's callbacks once its folder is ready."""


def start(plan: Plan, path: Path, watchers: Watchers = lambda _: ()) -> RunFolder:
    run = plan.create(path)
    with run.locked(), Trainer.open(run, plan.task, plan.settings) as trainer:
        trainer.callbacks = watchers(run)
        run_to_end(trainer)
    return run


def resume(run: RunFolder, env: Any, changes: Mapping[str, Any], watchers: Watchers = lambda _: ()) -> int:
    """Returns the step that it went on from."""
    with run.locked():
        plan, saved, steps = _onward(run, env, changes)
        with Trainer.open(run, plan.task, plan.settings, saved) as trainer:
            run.change(plan.settings, plan.task.source.record(), steps)
            if trainer.stop_reason is None:
                run.write_summary(None)
            trainer.callbacks = watchers(run)
            run_to_end(trainer)
    return steps


def reopen(run: RunFolder, env: Any, changes: Mapping[str, Any]) -> tuple[Plan, int]:
    """Record the changes and leave the training to an executor. Also gives the step that it will go on from."""
    with run.locked():
        plan, _, steps = _onward(run, env, changes)
        if plan.settings != run.settings:
            run.write_summary(None)
        run.change(plan.settings, plan.task.source.record(), steps)
    return plan, steps


def _onward(run: RunFolder, env: Any, changes: Mapping[str, Any]) -> tuple[Plan, Saved | None, int]:
    plan, saved = Plan.resumed(run, env, changes), latest_checkpoint(run.path, set_aside=True)
    steps = saved[1]["steps"] if saved else 0
    if plan.settings != run.settings and plan.settings.steps <= steps:
        raise BadInput(f"{run.path} has already trained for {steps:,} steps. Give a larger total with --steps.")
    return plan, saved, steps
