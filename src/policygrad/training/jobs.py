"""Start a planned run, or go on with a stored one."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from policygrad.errors import BadInput
from policygrad.runs.checkpoints import latest_checkpoint
from policygrad.runs.folder import RunFolder
from policygrad.training.loop import run_to_end
from policygrad.training.plan import Plan
from policygrad.training.trainer import Callback, Trainer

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
        plan = Plan.resumed(run, env, changes)
        saved = latest_checkpoint(run.path, set_aside=True)
        steps = saved[1]["steps"] if saved else 0
        if plan.settings != run.settings and plan.settings.steps <= steps:
            raise BadInput(f"{run.path} has already trained for {steps:,} steps. Give a larger total with --steps.")
        with Trainer.open(run, plan.task, plan.settings, saved) as trainer:
            run.change(plan.settings, plan.task.source.record(), steps)
            if trainer.stop_reason is None:
                run.write_summary(None)
            trainer.callbacks = watchers(run)
            run_to_end(trainer)
    return int(steps)
