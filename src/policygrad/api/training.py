"""`train` and `resume`."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from policygrad import runtime
from policygrad.api.policies import load
from policygrad.api.progress import show_finding, training_bar
from policygrad.diagnostics.doctor.live import Watch
from policygrad.errors import BadInput, RunFailed
from policygrad.inference.policy import Policy
from policygrad.provenance.named_code import SETTINGS, names_code
from policygrad.provenance.trust import check_arguments, is_own, recorded_source, run_around
from policygrad.report.curve import write_curve
from policygrad.runs.folder import RunFolder, RunPath, is_run
from policygrad.runs.history import History
from policygrad.runs.log import Callback
from policygrad.settings import Settings, read_config
from policygrad.training import jobs
from policygrad.training.planning.plan import Plan


@dataclasses.dataclass(frozen=True)
class Run:
    """A run that has ended. It stands for its folder wherever a path is taken."""

    path: Path
    backend: str
    preset: str
    settings: Settings
    steps: int = 0
    steps_per_second: float | None = None
    evaluation: dict[str, Any] | None = None
    """Mean returns on the real environment, under `greedy`, `sampled` and `random`."""
    stopped_by: str | None = None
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
        fields = {field.name: summary[field.name] for field in dataclasses.fields(cls) if field.name in summary}
        fields |= {"path": run.path, "settings": run.settings, "resumed_from": resumed_from}
        fields |= {"backend": run.info["backend"], "preset": run.info["preset"]}
        return cls(**fields, controller=summary.get("evaluation", {}).get("controller"))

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
    with _watching(callback, progress) as watchers:
        return Run.of(jobs.start(plan, optional_path(out), watchers, runtime.cores()))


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
    file = optional_path(config)
    named = read_settings(file, vouched=is_run(file.parent)) if file else {}
    if file and run_around(file.resolve()) == file.resolve().parent and is_run(file.parent):
        env = _environment_of(RunFolder(file.parent), env, named.get("env_args"), settings.get("env_args"))
    if env is None and (env := named.get("env")) is None:
        raise BadInput("Name an environment, as in: policygrad train CartPole-v1")
    return Plan.new(env, settings, file, preset)


def optional_path(given: Path | str | None) -> Path | None:
    return None if given is None else Path(given).expanduser()


def read_settings(file: Path, vouched: bool = False) -> dict[str, Any]:
    """A config file. One in a run folder may be a stranger's, and policygrad never writes an `env` there.

    With `vouched`, the other code that it names is looked up in the run's record, where it is checked.
    """
    config = read_config(file)
    keys = ["env", *([] if vouched else [*SETTINGS, "eval_env_args"])]
    for key in keys if run_around(file.resolve()) else ():
        if config.get(key) and names_code(key, config[key]):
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
    with contextlib.ExitStack() as stack:

        def watchers(run: RunFolder) -> tuple[list[Callback], Callable[[int, int], None], Callback | None]:
            watch = Watch(run, show_finding)
            stack.callback(_keep_curve, run, watch.history)
            show_update, show_closing = stack.enter_context(training_bar(run, progress))
            return [watch, show_update], show_closing, callback

        yield watchers


def _keep_curve(run: RunFolder, history: History) -> None:
    with contextlib.suppress(RunFailed):  # a full disk has been reported already
        if is_run(run.path):
            write_curve(run, history)
