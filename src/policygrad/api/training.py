"""`train` and `resume`."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policygrad import runtime
from policygrad.api.policies import load
from policygrad.api.progress import Remark, is_watched, progress_bar, show_finding
from policygrad.diagnostics.doctor.live import Watch
from policygrad.errors import BadInput, RunFailed
from policygrad.inference.policy import Policy
from policygrad.provenance.named_code import BUILT_IN, SETTINGS
from policygrad.provenance.trust import check_arguments, is_own, recorded_source, run_around
from policygrad.report.curve import write_curve
from policygrad.runs.folder import RunFolder, RunPath, is_run
from policygrad.runs.history import History
from policygrad.runs.log import Callback
from policygrad.settings import Settings, read_config
from policygrad.settings.decisions import in_words
from policygrad.training import jobs
from policygrad.training.planning.plan import Plan


@dataclass(frozen=True)
class Run:
    """A run that has ended. It stands for its folder wherever a path is taken."""

    path: Path
    backend: str
    preset: str
    settings: Settings
    steps: int
    steps_per_second: float | None
    evaluation: dict[str, Any] | None
    """Mean returns on the real environment, under `greedy`, `sampled` and `random`."""
    stopped_by: str | None
    """`steps`, `target_return` or `callback`."""
    error: str | None = None
    """Only a seed of a group can have one; a single run raises."""
    resumed_from: int | None = None
    held_out: dict[str, Any] | None = None
    """The same scores on the evaluation environment, where that is another."""
    controller: float | None = None
    """The controller's mean return on the episodes of `evaluation`, which has the rest of the comparison."""
    env_time_share: float | None = None
    """How much of the training time the environment's steps took, on the Gymnasium back end."""
    suggested: dict[str, Any] | None = None
    """Settings that would get further in the same time, where that share is large."""
    decided: list[dict[str, Any]] | None = None
    """Each choice that was made for the user, as its `setting`, `value` and `reason`."""
    env_steps: dict[str, int] | None = None
    """The environment's steps by purpose: `training`, `evaluation` and `audit`."""

    @classmethod
    def of(cls, run: RunFolder, resumed_from: int | None = None) -> "Run":
        summary = run.summary
        return cls(
            run.path,
            run.info["backend"],
            run.info["preset"],
            run.settings,
            summary.get("steps", 0),
            summary.get("steps_per_second"),
            summary.get("evaluation"),
            summary.get("stopped_by"),
            summary.get("error"),
            resumed_from,
            summary.get("held_out"),
            summary.get("evaluation", {}).get("controller"),
            summary.get("env_time_share"),
            summary.get("suggested"),
            summary.get("decided"),
            summary.get("env_steps"),
        )

    @property
    def policy(self) -> Policy:
        return load(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        greedy = self.evaluation and self.evaluation["greedy"]
        return f"Run(path={str(self.path)!r}, steps={self.steps}, greedy={greedy})"


class Runs(list[Run]):
    """The runs of several seeds. The list stands for their folder wherever a path is taken."""

    def __fspath__(self) -> str:
        return str(self[0].path.parent)


def train(
    env: Any = None,
    *,
    out: Path | str | None = None,
    config: Path | str | None = None,
    preset: str | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train on a Gymnasium id, `file.py:Name`, `module:Name`, a class, a factory or an instance.

    `callback` gets each update's metrics, and stops the run by returning False. With a second parameter it also gets
    the run's `policy` and `log`. `docs/settings.md` lists the settings.
    """
    plan = plan_run(env, config, preset, settings)
    path = Path(out).expanduser() if out is not None else None
    with _watching(callback, progress) as watchers:
        return Run.of(jobs.start(plan, path, watchers, runtime.cores()))


def resume(
    run: RunPath, *, env: Any = None, callback: Callback | None = None, progress: bool = True, **settings: Any
) -> Run:
    """Go on from the last checkpoint. `steps` is the new total."""
    folder = RunFolder(run)
    with _watching(callback, progress) as watchers:
        return Run.of(folder, resumed_from=jobs.resume(folder, env, settings, watchers, cores=runtime.cores()))


def plan_run(env: Any, config: Path | str | None, preset: str | None, settings: dict[str, Any]) -> Plan:
    if "seeds" in settings:
        raise BadInput("For several seeds, call policygrad.train_seeds(env, seeds=N).")
    file = Path(config).expanduser() if config is not None else None
    named = read_settings(file, vouched=is_run(file.parent)) if file else {}
    if file and run_around(file.resolve()) == file.resolve().parent and is_run(file.parent):
        env = _environment_of(RunFolder(file.parent), env, named.get("env_args"), settings.get("env_args"))
    if env is None and (env := named.get("env")) is None:
        raise BadInput("Name an environment, as in: policygrad train CartPole-v1")
    return Plan.new(env, settings, file, preset)


def read_settings(file: Path, vouched: bool = False) -> dict[str, Any]:
    """A config file. One in a run folder may be a stranger's, and policygrad never writes an `env` there.

    With `vouched`, the other code that it names is looked up in the run's record, where it is checked.
    """
    config = read_config(file)
    keys = ["env", *([] if vouched else [*SETTINGS, "eval_env_args"])]
    for key in keys if run_around(file.resolve()) else ():
        if config.get(key) not in (None, {}, *BUILT_IN["network"]):
            raise BadInput(f"{file} lies in a run folder, so it may not choose the code to run. Remove its {key} line.")
    return config


def _environment_of(run: RunFolder, env: Any, stored: Any, given: Any) -> Any:
    """For training with a run's settings, which may be a stranger's. The user answers for the arguments they give."""
    record, arguments = run.info["env"], stored if isinstance(stored, dict) else {}
    if isinstance(given, dict) and not is_own(record, arguments):
        arguments = {name: value for name, value in arguments.items() if name not in given}
    check_arguments(record, run.path, arguments)
    return recorded_source(record, run.path, arguments, option="ENV") if env is None else env


@contextlib.contextmanager
def _watching(callback: Callback | None, progress: bool) -> Iterator[jobs.Watchers]:
    """The callbacks of a run. At its end, even a bad one, its curve is drawn."""
    watched: list[tuple[RunFolder, History]] = []
    with contextlib.ExitStack() as stack:

        def watchers(run: RunFolder) -> tuple[list[Callback], Callable[[int, int], None]]:
            watch = Watch(run, show_finding)
            watched.append((run, watch.history))
            for line in in_words(run.info["decided"]) if progress and is_watched() else ():
                print(line, file=sys.stderr)
            advance = stack.enter_context(progress_bar(run.info["env"]["name"], "steps", progress))

            remark = Remark(run.settings.best_by, run.settings.has_held_out_env)

            def show(row: dict[str, Any]) -> None:
                advance(row["steps"], run.settings.steps, remark.after(row))

            def show_closing(done: int, total: int) -> None:
                advance(run.settings.steps, run.settings.steps, f"evaluating: {done} of {total} episodes")

            return [watch, show, *([callback] if callback else [])], show_closing

        try:
            yield watchers
        finally:
            stack.close()
            for run, history in watched:
                with contextlib.suppress(RunFailed):  # a full disk has been reported already
                    if is_run(run.path):
                        write_curve(run, history)
