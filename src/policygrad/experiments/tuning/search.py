"""Keep every worker busy with the schedule's runs, and record how they end."""

import dataclasses
import math
import shutil
import statistics
import time
from collections.abc import Callable, Collection
from pathlib import Path

from policygrad.errors import RunFailed
from policygrad.experiments.pools import Pool
from policygrad.experiments.tuning.budget import Budget
from policygrad.experiments.tuning.moves import rounded
from policygrad.experiments.tuning.proposals import Proposer
from policygrad.experiments.tuning.record import DEFAULTS, Job, Record
from policygrad.experiments.tuning.schedule import Schedule
from policygrad.experiments.tuning.trial import CHECKPOINTS, TuningTrial
from policygrad.runs.folder import is_run

TRIALS = "trials"
PRUNING_FROM, LEADERS = 8, 3
FEWEST_UPDATES, FEWEST_STEPS = 4, 2000
FAILURES_TO_GIVE_UP = 3
# They serve the doctor, and cost as much as training in a short run. The score comes from other episodes.
CLOSING_EPISODES = 5
POLL_SECONDS = 0.25
# All candidates meet the same episodes, and each seed of the verdict meets others that nothing has met before.
SEARCH_EPISODES, EPISODES_PER_SEED = 20_000, 1000


def run_path(folder: Path, record: Record, job: Job) -> Path:
    side = "defaults" if job.candidate == DEFAULTS else "tuned"
    group = Path(f"verdict-{record.attempt}", side) if job.stage == "verdict" else TRIALS
    return folder / group / f"seed-{job.seed}"


class Search:
    def __init__(
        self, record: Record, folder: Path, proposer: Proposer, fixed: Collection[str], pool: Pool, deadline: float
    ) -> None:
        self.record, self.budget = record, Budget(record, pool.slots, deadline)
        self._folder, self._proposer, self._fixed, self._pool = folder.resolve(), proposer, fixed, pool
        self._base = proposer.plan(DEFAULTS)
        self._code = TuningTrial.of(folder, self._base)
        self._running: dict[Path, tuple[Job, TuningTrial]] = {}
        self._schedule = Schedule(record, self.budget, proposer)

    def run(self, on_tick: Callable[[], None]) -> None:
        """Until the verdict has its seeds, or the time is up."""
        record = self.record
        spent_before, started = record.seconds_spent, time.monotonic()
        while self.budget.left > 0 and not self._is_too_slow():
            self._fill_slots()
            if not self._running:
                break
            on_tick()
            if trial := self._pool.wait(min(POLL_SECONDS, max(self.budget.left, 0))):
                record.seconds_spent = spent_before + time.monotonic() - started
                self._collect(*self._running.pop(trial.path))

    def _fill_slots(self) -> None:
        while len(self._running) < self._pool.slots:
            if not (job := self._schedule.next_job([job for job, _ in self._running.values()])):
                break
            self.record.save(self._folder)
            self._submit(job)

    def _submit(self, job: Job) -> None:
        self._code.check_unedited()
        plan, path = self._proposer.plan(job.candidate), run_path(self._folder, self.record, job)
        episodes = plan.settings.eval_episodes if "eval_episodes" in self._fixed else None
        if not is_run(path):
            settings = plan.settings.changed(
                seed=job.seed,
                steps=self.record.steps,
                eval_episodes=episodes or CLOSING_EPISODES,
                audit=plan.settings.audit and job is self.record.jobs[0],
            )
            dataclasses.replace(plan, settings=settings).create(path)
        is_new = job.stage == "search"
        trial = TuningTrial(
            path,
            plan.task.source,
            plot=False,
            code=self._code.code,
            named_code=plan.code,
            data=self._code.data,
            first_episode=job.seed % 2**40 * EPISODES_PER_SEED if job.stage == "verdict" else SEARCH_EPISODES,
            episodes=episodes,
            bars=self._bars() if is_new and not self.record.candidates[job.candidate].move else (),
            most_seconds=self._most_seconds(job.candidate) if is_new else math.inf,
        )
        self._running[path] = job, trial
        self._pool.submit(trial)

    def _bars(self) -> list[float | None]:
        """A trial is pruned if it trails the median one, and also each leader as that was at the same step."""
        outcomes, leaders = self.record.outcomes(), self.record.ranking()[:LEADERS]
        bars = []
        for index in range(len(CHECKPOINTS) - 1):
            levels = {
                number: level
                for number, (first, *_) in outcomes.items()
                if index < len(first.levels) and (level := first.levels[index]) is not None
            }
            is_known = len(levels) >= PRUNING_FROM and all(number in levels for number in leaders)
            bars.append(
                min([statistics.median(levels.values()), *map(levels.__getitem__, leaders)]) if is_known else None
            )
        return bars

    def _most_seconds(self, candidate: int) -> float:
        if candidate != DEFAULTS:
            return self.budget.longest_candidate
        return 1.5 * self.budget.ample_cost if self._may_shorten else self.budget.longest_judgeable

    @property
    def _may_shorten(self) -> bool:
        is_whole = self.record.steps == self._base.settings.steps > self._fewest_steps
        return is_whole and "steps" not in self._fixed and self.record.challenger is None

    @property
    def _fewest_steps(self) -> int:
        return max(FEWEST_UPDATES * self._base.settings.batch_size, FEWEST_STEPS)

    def _is_too_slow(self) -> bool:
        return any(outcome.status == "too_slow" for outcome in self.record.outcomes().get(DEFAULTS, ()))

    def _collect(self, job: Job, trial: TuningTrial) -> None:
        record = self.record
        job.outcome = outcome = trial.outcome
        if job.candidate == DEFAULTS and outcome.status == "too_slow" and self._may_shorten:
            share = self.budget.ample_cost / outcome.seconds
            record.start_over(max(int(rounded(share * record.steps)), self._fewest_steps))
        ended = [job.outcome for job in record.jobs if job.outcome]
        all_failed = DEFAULTS in record.outcomes() and all(outcome.status == "failed" for outcome in ended)
        is_hopeless = all_failed and len(ended) >= FAILURES_TO_GIVE_UP
        if is_hopeless:
            record.start_over(record.steps)  # so that the same command tries again
            record.seconds_spent = 0
        record.save(self._folder)
        if job.stage != "verdict":
            shutil.rmtree(trial.path, ignore_errors=True)
        if is_hopeless:
            raise RunFailed(f"Every trial failed, the defaults included. {ended[0].error}")
