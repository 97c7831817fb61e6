"""One run of a search, in its worker: it stops if it is poor or too slow, and is otherwise scored and diagnosed."""

import dataclasses
import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel

from policygrad.diagnostics.doctor.diagnosis import diagnose
from policygrad.envs.vectorize import open_vector_env
from policygrad.evaluation import evaluate
from policygrad.experiments.trials import SeedTrial
from policygrad.inference.policy import Policy
from policygrad.metrics.episodes import mean_info
from policygrad.runs.checkpoints import read_policy
from policygrad.runs.files import write_atomically
from policygrad.runs.folder import RunFolder
from policygrad.runs.groups import Group
from policygrad.runs.history import History
from policygrad.training import jobs
from policygrad.training.planning.plan import Plan

if TYPE_CHECKING:
    import optuna

FILE = "result.json"
# The percentages of a run at which its training score is taken. It may be pruned at all but the last.
CHECKPOINTS = (40, 70, 100)
# Scoring plays rounds of episodes until it has taken this share of the run's steps.
SCORING_SHARE, ROUND, MOST_EPISODES = 0.2, 8, 256
SHORTEST_CAP = 1000
# A whole trial takes about this many times as long as its updates.
WITH_SCORING = 1.3
FEWEST_UPDATES = 3


class TuningResult(BaseModel):
    status: Literal["finished", "pruned", "too_slow", "refused", "failed"]
    score: float | None = None
    """Of the greedy policy. Higher is better."""
    random: float | None = None
    curve: dict[int, float] = {}
    """The training score at the `CHECKPOINTS`."""
    seconds: float = 0.0
    """What a whole run takes once it is compiled."""
    setup_seconds: float = 0.0
    cures: dict[str, dict[str, Any]] = {}
    """The doctor's, by the id of the finding. Some are empty."""
    faults: list[str] = []
    """The problems in the environment's code that no setting cures."""
    error: str | None = None


@dataclasses.dataclass(frozen=True)
class TuningTrial(SeedTrial):
    first_episode: int = 0
    """The seed of the first episode that scores it."""
    episodes: int | None = None
    """How many do, where the user has said so."""
    pruning: "optuna.Study | None" = None
    """A study with a pruner, and the runs to compare this one with."""
    most_seconds: float = math.inf

    @property
    def result(self) -> TuningResult:
        if (self.path / FILE).exists():
            return TuningResult.model_validate_json((self.path / FILE).read_bytes())
        error = self.run.summary.get("error", "Its process ended before it was scored.")
        return TuningResult(status="failed", error=error)

    def train(self) -> None:
        started, run = time.monotonic(), self.run
        stopper = TrialStopper(run, self.pruning, self.most_seconds)
        jobs.resume(run, self.source, {}, lambda _: ([stopper], lambda *_: None), wait=True, code=self.named_code)
        result = stopper.stopped or self._finished(run, stopper)
        result.setup_seconds = max(time.monotonic() - started - result.seconds, 0)
        write_atomically(self.path / FILE, result.model_dump_json().encode())

    def _finished(self, run: RunFolder, stopper: "TrialStopper") -> TuningResult:
        summary = run.summary
        closing = summary.get("held_out") or summary["evaluation"]
        findings = [finding for finding in diagnose(Group(run.path, [run])).findings if not finding.harmless]
        return TuningResult(
            status="finished",
            score=self._score(run),
            random=signed(run.settings.best_by, closing["random"], closing["random_info"]),
            curve={percent: level for percent in CHECKPOINTS if (level := stopper.level(percent)) is not None},
            cures={x.id: x.cure for x in findings},
            faults=[f"{x.title} ({x.id})" for x in findings if x.fix and x.severity == "problem" and not x.cure],
            seconds=summary["steps"] / summary["steps_per_second"] + time.monotonic() - stopper.last_update,
        )

    def _score(self, run: RunFolder) -> float | None:
        """The closing evaluation will not do: it is short, and plays the same episodes in every run."""
        plan, policy = Plan.resumed(run, self.source, {}, self.named_code), Policy.from_saved(read_policy(run.path))
        task, settings = plan.held_out or plan.task, plan.settings
        limit = evaluate.reachable_limit(task.limit, settings.steps)
        cap = limit or min(max(settings.steps // 5, SHORTEST_CAP), evaluate.STEP_CAP)
        rounds: list[evaluate.Episodes] = []
        with open_vector_env(task, min(ROUND, settings.num_envs), settings) as envs:
            for first in range(self.first_episode, self.first_episode + MOST_EPISODES, ROUND):
                rounds.append(evaluate.play(envs, evaluate.policy_player(policy), self.episodes or ROUND, cap, first))
                if self.episodes or sum(played.steps for played in rounds) >= SCORING_SHARE * settings.steps:
                    break
        mean_return = float(np.mean([played.returns for played in rounds]))
        return signed(settings.best_by, mean_return, mean_info(x for played in rounds for x in played.info_metrics))


def signed(best_by: str, mean_return: float, info_metrics: Mapping[str, float]) -> float | None:
    """The figure that `best_by` names, such that higher is better."""
    name = best_by.removeprefix("-")
    value = mean_return if name == "return" else info_metrics.get(name.removeprefix("info/"), math.nan)
    return None if not math.isfinite(value) else value if name == best_by else -value


class TrialStopper:
    """A callback that ends a run which Optuna prunes, or which would take too long."""

    def __init__(self, run: RunFolder, pruning: "optuna.Study | None", most_seconds: float) -> None:
        self.stopped: TuningResult | None = None
        self.last_update = time.monotonic()
        self._settings, self._history, self._most_seconds = run.settings, History(run.metrics()), most_seconds
        self._trial, self._checkpoints = pruning.ask() if pruning else None, list(CHECKPOINTS)
        self._updates: list[tuple[float, int]] = []

    def __call__(self, row: dict[str, Any]) -> bool:
        self._history.add(row)
        self.last_update, percent = time.monotonic(), 100 * row["steps"] / self._settings.steps
        self._updates.append((self.last_update, row["steps"]))
        if percent < CHECKPOINTS[1] and (seconds := self._seconds_if_too_slow()):
            self.stopped = TuningResult(status="too_slow", seconds=seconds)
        elif self._trial and percent < 100 and percent >= self._checkpoints[0]:
            checkpoint = self._checkpoints.pop(0)
            if (level := self.level(checkpoint)) is not None:
                self._trial.report(level, checkpoint)
                self.stopped = TuningResult(status="pruned") if self._trial.should_prune() else None
        return self.stopped is None

    def level(self, percent: int) -> float | None:
        """The mean training score over the fifth of the run that ends here."""
        name, progress = self._settings.best_by.removeprefix("-"), 100 * self._history["steps"] / self._settings.steps
        first, last = np.searchsorted(progress, (percent - 20, percent))
        values = self._history[name][first : last + 1]
        if not (values := values[np.isfinite(values)]).size:
            return None
        return float(values.mean()) * (1 if name == self._settings.best_by else -1)

    def _seconds_if_too_slow(self) -> float | None:
        if len(self._updates) <= FEWEST_UPDATES:
            return None
        first, middle, last = (self._updates[index] for index in (0, len(self._updates) // 2, -1))
        intervals, strides = np.diff([first, middle, last], axis=0).T
        # A compilation or a busy moment slows one half of the run so far, and slow settings slow both.
        elapsed, seconds = intervals.sum(), WITH_SCORING * self._settings.steps * float((intervals / strides).min())
        patience = max(self._most_seconds * (0.05 if seconds > 10 * self._most_seconds else 0.25), 1)
        return seconds if seconds > self._most_seconds and elapsed > patience else None
