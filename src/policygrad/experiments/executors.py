"""Where trials run: in local processes, as one batched program, or on a Ray cluster."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from policygrad import runtime
from policygrad.experiments.pools import LocalPool, Pool
from policygrad.experiments.trials import MAX_TRIALS, SeedTrial, seed_trials
from policygrad.runs.folder import RunFolder
from policygrad.runs.groups import Group
from policygrad.training.auditing import audit_runs
from policygrad.training.planning.plan import Plan


@dataclasses.dataclass
class Executor:
    jobs: int | None = None
    """Local processes; one per core by default."""
    ray: str | None = None
    batched: bool | None = None
    """Whether the seeds of a compiled task run as one program; by default they do on a GPU."""
    on_progress: Callable[[int, int], None] = lambda done, total: None

    def train(self, plans: Mapping[Path, Plan], seeds: Sequence[int], audit: bool = False) -> list[Group]:
        """The seeds of each plan, in its folder. With `audit`, this process audits once for all of a plan's seeds."""
        trials = {folder: seed_trials(plan, folder, seeds) for folder, plan in plans.items()}
        for folder, plan in plans.items() if audit else ():
            audit_runs(plan, [trial.run for trial in trials[folder]])
        self.run([trial for group in trials.values() for trial in group])
        return [Group(folder, [trial.run for trial in group]) for folder, group in trials.items()]

    def run(self, trials: Sequence[SeedTrial]) -> None:
        """Finish whatever is unfinished. A trial that fails says so in its own folder, and stops no other."""
        todo = [trial for trial in trials if not trial.run.is_finished]
        for trial in todo:
            with trial.run.locked():  # which refuses if another command is training it
                pass
        self.on_progress(len(trials) - len(todo), len(trials))
        for done, _ in enumerate(self._finishing(todo) if todo else (), start=len(trials) - len(todo) + 1):
            self.on_progress(done, len(trials))

    def pool(self, cores_each: int = 1, most: int = MAX_TRIALS) -> Pool:
        """Workers for up to `most` trials at once. The caller closes it."""
        if self.ray:
            from policygrad.experiments.cluster import RayPool

            return RayPool(self.ray)
        return LocalPool(min(self.jobs or max(1, runtime.cores() // max(1, cores_each)), most))

    def _finishing(self, trials: list[SeedTrial]) -> Iterator[SeedTrial | None]:
        batched = not self.ray and (runtime.has_accelerator() if self.batched is None else self.batched)
        if batched and all(_runs_on_device(trial.run) for trial in trials):
            yield from _batched(trials)
            return
        with contextlib.closing(self.pool(trials[0].run.settings.worker_count, len(trials))) as pool:
            for trial in trials:
                pool.submit(trial)
            for _ in trials:
                yield pool.wait()


def _runs_on_device(run: RunFolder) -> bool:
    """Whether its updates need nothing of the host, as `training.updaters.updater_for` decides."""
    import jax

    is_on_policy = run.traits is not None and run.traits.on_policy
    return run.info["backend"] == "compiled" and is_on_policy and not jax.config.values["jax_enable_x64"]


def _batched(trials: list[SeedTrial]) -> Iterator[SeedTrial]:
    from policygrad.training.batched import train_together

    for _, members in itertools.groupby(trials, key=lambda trial: trial.path.parent):
        seeds = list(members)
        runs = [trial.run for trial in seeds]
        plan = Plan.resumed(runs[0], seeds[0].source, {}, seeds[0].named_code)
        train_together(runs, [dataclasses.replace(plan, settings=run.settings) for run in runs])
        for trial in seeds:
            if not trial.run.summary:
                trial.fail("It failed before its first step.")
            trial.draw()
            yield trial
