"""Keep the workers busy until the deadline: with new candidates, then reruns of the best, then the verdict."""

import dataclasses
import math
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from optuna.trial import FrozenTrial, TrialState

from policygrad.experiments.pools import Pool
from policygrad.experiments.tuning.folder import TRIALS, SearchFolder
from policygrad.experiments.tuning.proposals import DEFAULTS, Proposer
from policygrad.experiments.tuning.space import Changes
from policygrad.experiments.tuning.study import TuningStudy
from policygrad.experiments.tuning.trial import TuningTrial
from policygrad.runs import inputs
from policygrad.runs.folder import is_run
from policygrad.stats import MIN_SEEDS

VERDICT_SHARE, MOST_VERDICT_SEEDS = 0.3, 10
RERUN_SHARE, FINALISTS, MOST_RERUNS = 0.15, 3, 8
RERUNS_FROM = 10  # scored candidates; a smaller search gains more from new ones
SLOWEST = 6  # times the defaults' cost
MARGIN, POLL_SECONDS = 1.2, 0.25
# They serve the doctor, and cost as much as training in a short run. The score comes from other episodes.
CLOSING_EPISODES = 5
# The search's seeds count up from the user's, and all are scored on the same episodes. Each verdict has a block of
# seeds far above them, and each of those has episodes of its own.
SEARCH_EPISODES, VERDICT_SEEDS, EPISODES_PER_SEED = 20_000, 1_000_000, 1000


class Tuner:
    def __init__(self, folder: SearchFolder, proposer: Proposer, pool: Pool, deadline: float, limit: float) -> None:
        """No trial goes on past the `deadline`, by `time.monotonic`. A run of the defaults may take `limit` seconds."""
        self._defaults_limit = limit
        self._folder, self._proposer, self._pool, self._deadline = folder, proposer, pool, deadline
        self._study, self._verdict, self._total = folder.study, folder.verdict, 60 * folder.state.minutes
        self._code = TuningTrial.of(folder.path, proposer.base)
        self._running: dict[Path, tuple[TuningStudy, FrozenTrial]] = {}

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def run(self, on_tick: Callable[[], None]) -> float | None:
        """If the defaults are too slow for a verdict or for their limit, it stops and gives their seconds."""
        started = time.monotonic() - self._folder.state.seconds_spent
        while self._left > 0:
            if (first := self._study.first_of_defaults) and first.status == "too_slow":
                return first.seconds
            while len(self._running) < self._pool.slots and self._left > 0 and self._submit_next():
                pass
            if not self._running:
                break
            on_tick()
            if isinstance(ended := self._pool.wait(min(POLL_SECONDS, max(self._left, 0))), TuningTrial):
                study, trial = self._running.pop(ended.path)
                study.tell(trial.number, ended.result)
                self._folder.save(seconds_spent=time.monotonic() - started)
                if study is self._study:
                    self._remove(ended.path)
                    study.raise_if_all_failed()
                    self._proposer.enqueue_cures(study, trial.user_attrs["changes"], self._cost({}))
        return None

    def remove_unfinished(self) -> None:
        """Once the pool is closed. A trial that was cut off starts again if the search is given more time."""
        for path in (*self._running, self._folder.path / TRIALS):
            self._remove(path)

    def _remove(self, run: Path) -> None:
        """The list of the files that it read stays, so that a later command can tell whether they have changed."""
        for journal in run.glob("**/inputs/*.jsonl"):
            inputs.append(self._folder.path / "inputs" / journal.name, {**inputs.read(journal)})
        shutil.rmtree(run, ignore_errors=True)

    def _submit_next(self) -> bool:
        """Give a worker a trial that Optuna counts as running. After a kill, the interrupted ones come first."""
        while True:
            study = self._verdict if self._verdict.candidates else self._study
            taken = [trial.number for owner, trial in self._running.values() if owner is study]
            if idle := [trial for trial in study.trials(TrialState.RUNNING) if trial.number not in taken]:
                self._submit(study, idle[0])
                return True
            if not (self._advance_verdict() if study is self._verdict else self._advance_search()):
                return False

    def _advance_search(self) -> bool:
        """Start a trial, or name the challenger. False if there is nothing to do until a running trial ends."""
        study, proposer = self._study, self._proposer
        rivals = [candidate for candidate in study.ranking if candidate.changes][:FINALISTS]
        # While the defaults lead, time is better spent on finding a rival than on a sharper verdict.
        share = VERDICT_SHARE if rivals and rivals[0] is study.ranking[0] else 0
        spare = self._left - max(share * self._total, self._verdict_seconds(rivals[0].changes if rivals else {}))
        finalists = [x for x in rivals if len(rivals) > 1 and self._cost(x.changes) < spare and x.trials <= MOST_RERUNS]
        for_reruns = RERUN_SHARE * self._total if len(study.ranking) >= RERUNS_FROM else 0
        if (not rivals or spare > for_reruns) and proposer.fill_queue(study):
            proposer.ask(study)
        elif finalists:
            rerun = min(finalists, key=lambda candidate: candidate.trials)
            proposer.enqueue(study, rerun.changes, rerun.why)
            proposer.ask(study)
        elif rivals and (not self._running or spare < 0):
            proposer.enqueue(self._verdict, rivals[0].changes, "the challenger")
        else:
            return False
        return True

    def _advance_verdict(self) -> bool:
        """The challenger and the defaults take turns. Time alone decides for how many seeds, never their scores."""
        if not self._verdict.trials(TrialState.WAITING):
            seeds, turn = divmod(len(self._verdict.trials()), 2)
            side = (self._verdict.candidates[0], DEFAULTS)[turn]
            if seeds >= MOST_VERDICT_SEEDS or (seeds >= MIN_SEEDS and self._cost(side.changes) > self._left):
                return False
            self._proposer.enqueue(self._verdict, side.changes, side.why)
        self._proposer.ask(self._verdict)
        return True

    def _cost(self, changes: Changes) -> float:
        """The seconds of one more run, or 0 until the candidate has finished one."""
        results = candidate.results if (candidate := self._study.find(changes)) else []
        if not (seconds := [result.seconds for result in results if result.status == "finished"]):
            return 0.0
        setups = [result.setup_seconds for candidate in self._study.ranking for result in candidate.results]
        setup = min(setups) if len(setups) > self._pool.slots else 0  # some tasks compile anew in every run
        return MARGIN * (statistics.fmean(seconds) + setup)

    def _verdict_seconds(self, changes: Changes) -> float:
        """For the fewest seeds that a verdict takes."""
        costs = self._cost(changes), self._cost({})
        return max(MIN_SEEDS * sum(costs) / self._pool.slots + max(costs) / 2, *costs)

    def _most_seconds(self, changes: Changes) -> float:
        """A candidate whose runs take longer could not be judged in time, or would crowd out the rest."""
        rounds, usual = MIN_SEEDS / self._pool.slots, self._cost({})
        if not usual:
            judgeable = self._left / (MARGIN * (1 + math.ceil(2 * rounds)))
            return judgeable if changes else min(judgeable, self._defaults_limit)
        judgeable = (self._left - rounds * usual) / (MARGIN * (1 + math.ceil(rounds)))
        return max(min(judgeable, max(SLOWEST * usual, self._total / 10)), 1.5 * usual)

    def _submit(self, study: TuningStudy, trial: FrozenTrial) -> None:
        self._code.check_unedited()
        changes, state, is_verdict = trial.user_attrs["changes"], self._folder.state, study is self._verdict
        plan, is_new = self._proposer.plan(changes), not is_verdict and not self._cost(changes)
        offset = VERDICT_SEEDS * state.attempt + trial.number // 2 if is_verdict else trial.number
        seed, side = (plan.settings.seed + offset) % 2**63, "tuned" if changes else "defaults"
        group = self._folder.verdict_runs / side if is_verdict else self._folder.path / TRIALS
        path = group.resolve() / f"seed-{seed}"
        episodes = plan.settings.eval_episodes if "eval_episodes" in self._proposer.fixed else None
        if not is_run(path):
            settings = plan.settings.changed(
                seed=seed,
                steps=state.steps,
                eval_episodes=episodes or CLOSING_EPISODES,
                audit=plan.settings.audit and is_new and not changes,
            )
            dataclasses.replace(plan, settings=settings).create(path)
        is_variation = is_new and changes and trial.user_attrs["why"] not in self._proposer.moves
        self._running[path] = study, trial
        self._pool.submit(
            TuningTrial(
                path,
                plan.task.source,
                plot=False,
                code=self._code.code,
                named_code=plan.code,
                data=self._code.data,
                first_episode=seed % 2**40 * EPISODES_PER_SEED if is_verdict else SEARCH_EPISODES,
                episodes=episodes,
                pruning=study.pruning_study() if is_variation else None,
                most_seconds=self._most_seconds(changes) if is_new else math.inf,
            )
        )
