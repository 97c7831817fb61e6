"""Seeds, changes, sweeps and lessons. Each takes `jobs=`, `ray=` and `batched=`, which say where its runs train."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from policygrad.api.progress import progress_bar
from policygrad.api.training import Run, Runs, optional_path, plan_run
from policygrad.errors import BadInput, Interrupted, shell
from policygrad.experiments import sweep as sweeping
from policygrad.experiments.axes import Axis
from policygrad.experiments.changes import Experiment
from policygrad.experiments.executors import Executor
from policygrad.experiments.trials import SeedTrial, check_count
from policygrad.provenance.source import Source
from policygrad.runs.folder import RunFolder, RunPath, check_free, fresh_path, is_run, runs_in
from policygrad.settings import canonical
from policygrad.training.planning.plan import Plan


def train_seeds(
    env: Any = None,
    seeds: int = 5,
    *,
    out: Path | str | None = None,
    config: Path | str | None = None,
    preset: str | None = None,
    **settings: Any,
) -> Runs:
    """One run per seed, counting from `seed`. A failed one has an `error`."""
    where = _where(settings)
    plan = plan_run(env, config, preset, settings)
    check_count(seeds)
    with executing(**where) as executor:
        folder = optional_path(out) or fresh_path(plan.task.name, plan.settings.algo)
        if not any(map(is_run, folder.glob("seed-*"))):
            check_free(folder)
        with _resumable(folder):
            (group,) = executor.train({folder: plan}, range(plan.settings.seed, plan.settings.seed + seeds), audit=True)
    return Runs(Run.of(RunFolder(folder / run.path.name)) for run in group.runs)


def resume_seeds(folder: RunPath | Sequence[Run], *, env: Any = None, **settings: Any) -> Runs:
    """`resume` for every run in a folder of seeds."""
    from policygrad.training.jobs import reopen

    runs = runs_in(folder)
    with executing(**_where(settings)) as executor:
        plans, starts = zip(*(reopen(run, env, settings) for run in runs))
        with _resumable(runs[0].path.parent if len(runs) > 1 else runs[0].path):
            executor.run([SeedTrial.of(run.path.resolve(), plan) for run, plan in zip(runs, plans) if plan])
    return Runs(Run.of(RunFolder(run.path), start) for run, start in zip(runs, starts))


def try_change(
    run: RunPath | Sequence[Run],
    changes: Mapping[str, Any],
    why: str = "no reason given",
    *,
    seeds: int | None = None,
    env: Any = None,
    out: Path | str | None = None,
    **where: Any,
) -> dict[str, Any]:
    """Rerun with the changes and compare: a is the original. Several changes also run alone, listed under `arms`."""
    if not changes:
        raise BadInput("Name a change, as in --set lam=0.9.")
    experiment = Experiment(run, seeds, env, optional_path(out))
    for name, value in changes.items():
        experiment.add({name: value}, why)
    if len(changes) > 1:
        experiment.add(changes, why)
    with executing(**where) as executor:
        results = experiment.run(executor)
    return results[-1] | {"arms": results}


def sweep(
    env: Any,
    vary: Mapping[str, Sequence[Any]],
    seeds: int = 3,
    *,
    out: Path | str | None = None,
    config: Path | str | None = None,
    preset: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Every combination of `vary`, on several seeds. The winner meets the runner-up again on fresh ones.

    A name in `vary` is a setting, or an argument of the environment such as `env.wear`.
    """
    where = _where(settings)
    fixed = {canonical(name): value for name, value in settings.items()}

    def plan_with(cell: Mapping[Axis, Any]) -> Plan:
        chosen = fixed
        for axis in sorted(cell, key=lambda axis: axis.argument is not None):
            chosen = axis.applied(cell[axis], chosen)
        return plan_run(env, config, preset, chosen)

    def source() -> Source:
        return plan_with({}).task.source if env is None else Source.of(env)

    axes = {Axis.named(name, source): values for name, values in vary.items()}
    if both := [axis.name for axis in axes if axis.is_set_in(fixed)]:
        raise BadInput(f"{both[0]} is both varied and fixed. Keep one.")
    if (folder := optional_path(out)) and is_run(folder):
        check_free(folder)
    with executing(**where) as executor:
        return sweeping.sweep(plan_with, axes, seeds, folder, executor)


def run_lesson(name: str, *, seeds: int | None = None, out: Path | str | None = None, **where: Any) -> dict[str, Any]:
    """A classic claim as an experiment. The result has the `verdict`, the `table` behind it and the `plot`."""
    from policygrad.experiments.lessons import teach

    with executing(**where) as executor:
        return teach(name, seeds, optional_path(out), executor)


@contextlib.contextmanager
def executing(
    jobs: int | None = None, ray: str | None = None, batched: bool | None = None, progress: bool = True
) -> Iterator[Executor]:
    if jobs is not None and not 1 <= jobs <= 1024:
        raise BadInput(f"jobs cannot be {jobs}: it must be from 1 to 1,024. Leave it out for one per core.")
    with progress_bar("training", "runs", progress) as advance:
        yield Executor(jobs, ray, batched, advance)


@contextlib.contextmanager
def _resumable(folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        raise Interrupted.after(stop, f"To go on: policygrad resume {shell(folder)}") from None


def _where(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings.pop(name) for name in ("jobs", "ray", "batched", "progress") if name in settings}
