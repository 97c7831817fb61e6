"""One run of a search, in its worker: it stops if it is poor or too slow, and is otherwise scored and diagnosed."""

import collections
import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from policygrad.diagnostics.doctor.diagnosis import diagnose
from policygrad.envs.vectorize import open_vector_env
from policygrad.evaluation import evaluate
from policygrad.experiments.trials import SeedTrial
from policygrad.experiments.tuning.record import Advice, Outcome
from policygrad.inference.policy import Policy
from policygrad.metrics.episodes import mean_info
from policygrad.runs.checkpoints import read_policy
from policygrad.runs.files import write_atomically
from policygrad.runs.folder import RunFolder
from policygrad.runs.groups import Group
from policygrad.runs.history import History
from policygrad.training import jobs
from policygrad.training.planning.plan import Plan

FILE = "outcome.json"
# The shares of a run at which it may be pruned, and its end.
CHECKPOINTS = (0.4, 0.7, 1.0)
# Scoring plays rounds of episodes until it has taken this share of the run's steps.
SCORING_SHARE, ROUND, MOST_EPISODES = 0.2, 8, 256
SHORTEST_CAP = 1000
# A whole trial takes about this many times as long as its updates.
WITH_SCORING = 1.3
RECENT_UPDATES, FEWEST_UPDATES = 15, 3


@dataclasses.dataclass(frozen=True)
class TuningTrial(SeedTrial):
    first_episode: int = 0
    """The seed of the first episode that scores it."""
    episodes: int | None = None
    """How many do, where the user has said so."""
    bars: Sequence[float | None] = ()
    """The training scores to reach at the checkpoints."""
    most_seconds: float = math.inf

    @property
    def outcome(self) -> Outcome:
        if (self.path / FILE).exists():
            return Outcome.model_validate_json((self.path / FILE).read_bytes())
        return Outcome(status="failed", error=self.run.summary.get("error", "Its process ended before it was scored."))

    def train(self) -> None:
        started, run = time.monotonic(), self.run
        referee = Referee(run, self.bars, self.most_seconds)
        jobs.resume(run, self.source, {}, lambda _: ([referee], lambda *_: None), wait=True, code=self.named_code)
        outcome = referee.stopped or self._finished(run, referee)
        outcome.setup_seconds = max(time.monotonic() - started - outcome.seconds, 0)
        write_atomically(self.path / FILE, outcome.model_dump_json().encode())

    def _finished(self, run: RunFolder, referee: "Referee") -> Outcome:
        summary, best_by = run.summary, run.settings.best_by
        closing = summary.get("held_out") or summary["evaluation"]
        advice = [
            Advice(id=x.id, title=x.title, cure=x.cure, is_fault=bool(x.fix) and x.severity == "problem")
            for x in diagnose(Group(run.path, [run])).findings
            if not x.harmless
        ]
        return Outcome(
            status="finished",
            score=self._score(run),
            random=signed(best_by, closing["random"], closing["random_info"]),
            levels=[referee.level(share) for share in CHECKPOINTS],
            advice=advice,
            seconds=summary["steps"] / summary["steps_per_second"] + time.monotonic() - referee.last_update,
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


class Referee:
    """A callback that ends a run which falls behind, or which would take too long."""

    def __init__(self, run: RunFolder, bars: Sequence[float | None], most_seconds: float) -> None:
        self.stopped: Outcome | None = None
        self.last_update = time.monotonic()
        self._settings, self._history = run.settings, History(run.metrics())
        self._bars, self._most_seconds = list(zip(CHECKPOINTS, bars)), most_seconds
        self._first: tuple[float, int] | None = None
        self._recent: collections.deque[tuple[float, int]] = collections.deque(maxlen=RECENT_UPDATES + 1)

    def __call__(self, row: dict[str, Any]) -> bool:
        self._history.add(row)
        self.last_update, steps = now = time.monotonic(), row["steps"]
        self._first = self._first or now
        self._recent.append(now)
        if len(self._recent) == 1 or steps >= self._settings.steps:
            return True
        elapsed, (intervals, strides) = now[0] - self._first[0], np.diff(self._recent, axis=0).T
        # A compilation or a busy moment raises one of these two, and a slow run raises both.
        per_step = min(elapsed / (steps - self._first[1]), float(np.median(intervals / strides)))
        seconds = WITH_SCORING * per_step * self._settings.steps
        patience = max(self._most_seconds * (0.05 if seconds > 10 * self._most_seconds else 0.25), 1)
        is_sure = len(intervals) >= FEWEST_UPDATES and elapsed > patience
        if is_sure and seconds > self._most_seconds and steps < CHECKPOINTS[1] * self._settings.steps:
            self.stopped = Outcome(status="too_slow", seconds=seconds)
        elif self._bars and steps >= self._bars[0][0] * self._settings.steps:
            share, bar = self._bars.pop(0)
            if bar is not None and (level := self.level(share)) is not None and level < bar:
                levels = [self.level(passed) for passed in CHECKPOINTS if passed <= share]
                self.stopped = Outcome(status="pruned", levels=levels, seconds=seconds)
        return self.stopped is None

    def level(self, share: float) -> float | None:
        """The mean training score over the fifth of the run that ends at this share."""
        name, progress = self._settings.best_by.removeprefix("-"), self._history["steps"] / self._settings.steps
        first, last = np.searchsorted(progress, (share - 0.2, share))
        values = self._history[name][first : last + 1]
        if not (values := values[np.isfinite(values)]).size:
            return None
        return float(values.mean()) * (1 if name == self._settings.best_by else -1)
