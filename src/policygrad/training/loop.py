"""The loop: update until there is a reason to stop, save whatever happens, then score on the real environment."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from policygrad.errors import (
    BadInput,
    EnvironmentFault,
    Interrupted,
    NonFiniteUpdate,
    PolicygradError,
    RunFailed,
    describe,
    shell,
)
from policygrad.evaluation.controller import ControllerFault
from policygrad.runs.files import WriteFailed
from policygrad.to_policy.check_against_jax import check_trained
from policygrad.training.auditing import audit_steps
from policygrad.training.checkpointing.progress import Attempt
from policygrad.training.planning.decisions import latest
from policygrad.training.scoring.final_scores import closing_scores, settle_best
from policygrad.training.signals import Signals
from policygrad.training.timing import suggested_settings
from policygrad.training.trainer import Row, Trainer


def run_to_end(trainer: Trainer) -> dict[str, Any]:
    """Trains, and returns the summary that it also writes."""
    with Signals() as signals, saving_on_failure(trainer, signals):
        started = time.perf_counter()
        trainer.imitate_if_due()
        while not trainer.stop_reason:
            trainer.run_callbacks(keep(trainer, trainer.attempt(), signals))
        return finish(trainer, signals, started + trainer.compile_seconds)


def keep(trainer: Trainer, attempt: Attempt, signals: Signals) -> list[Row]:
    """A signal may interrupt the evaluation, but waits while the updates are recorded."""
    reviewed = trainer.review(attempt)
    signals.hold()
    rows = trainer.accept(reviewed)
    signals.release()
    return rows


def finish(trainer: Trainer, signals: Signals, started: float) -> dict[str, Any]:
    progress = trainer.progress
    seconds, trained = time.perf_counter() - started, progress.steps - trainer.resumed_from
    check_trained(trainer.algorithm, trainer.policy())
    best_is_settled = settle_best(trainer)
    _save(trainer, signals)
    closing = closing_scores(trainer, best_is_settled)
    _save(trainer, signals)  # with the steps that took, for a run that goes on
    timing: dict[str, Any] = {"seconds": seconds, "steps_per_second": trained / seconds}
    timing["env_time_share"] = trainer.env_time_share
    if not trained:  # resumed with nothing left to do
        timing = {name: trainer.run.summary.get(name, value) for name, value in timing.items()}
    summary = {
        "status": "finished",
        "stopped_by": trainer.stop_reason,
        "steps": progress.steps,
        "env_steps": {
            "training": progress.steps,
            "evaluation": progress.schedule.env_steps + progress.scoring_steps,
            "audit": audit_steps(trainer.run),
        },
        **timing,
        "suggested": suggested_settings(trainer.plan, timing["env_time_share"] or 0, timing["steps_per_second"]),
        "decided": [each._asdict() for each in latest([*trainer.decided, *closing.decided])],
        **closing.scores,
    }
    trainer.run.write_summary(summary)
    return summary


def _save(trainer: Trainer, signals: Signals) -> None:
    signals.hold()
    trainer.saver.save()
    signals.release()


@contextlib.contextmanager
def saving_on_failure(trainer: Trainer, signals: Signals) -> Iterator[None]:
    """Whatever stops a run, the last accepted update is saved, and the error says so."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        signals.hold()
        steps, path, interrupted = trainer.progress.steps, trainer.run.path, isinstance(error, KeyboardInterrupt)
        at_first_step = isinstance(error, EnvironmentFault) and error.at_first_step
        if not steps and (at_first_step or isinstance(error, ControllerFault | BadInput)):
            raise  # there is nothing to save, and nothing to resume
        cause = str(error) if isinstance(error, PolicygradError) else describe(error)
        kept = f"The run is saved at step {steps:,}."
        try:
            if isinstance(error, WriteFailed):  # an update may be only half recorded
                kept = "The last good checkpoint stays."
            elif not steps or steps != trainer.resumed_from:
                trainer.saver.save()
            status = {"status": "interrupted"} if interrupted else {"status": "failed", "error": cause}
            non_finite = {"non_finite": True} if isinstance(error, NonFiniteUpdate) else {}
            trainer.run.write_summary(status | {"steps": steps} | non_finite)
        except WriteFailed as failure:
            if not isinstance(error, WriteFailed):
                kept = f"{failure} The last good checkpoint stays."
        onward = f"{kept} To go on: policygrad resume {shell(path)}"
        if interrupted:
            raise Interrupted.after(error, onward) from None
        if isinstance(error, RunFailed):
            error.args = (f"{cause} {onward}",)
        raise
