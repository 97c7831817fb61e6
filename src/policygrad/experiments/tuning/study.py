"""An Optuna study with a trial for each training run. Trials with the same settings make one candidate."""

import dataclasses
import math
import statistics
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from policygrad.errors import RunFailed
from policygrad.experiments.tuning.space import Changes
from policygrad.experiments.tuning.trial import TuningResult

FEWEST_PEERS, FAILURES_TO_GIVE_UP = 4, 3


@dataclasses.dataclass
class TuningCandidate:
    number: int
    changes: Changes
    why: str
    trials: int = 0
    """Those that wait or run count too."""
    results: list[TuningResult] = dataclasses.field(default_factory=list)

    @property
    def scores(self) -> list[float]:
        return [result.score for result in self.results if result.score is not None]


class TuningStudy:
    def __init__(self, storage: optuna.storages.BaseStorage, name: str, seed: int) -> None:
        sampler = optuna.samplers.TPESampler(n_startup_trials=1, multivariate=False, seed=seed)
        self._storage, self._name = storage, name
        self.optuna = _create_study(storage=storage, study_name=name, sampler=sampler, load_if_exists=True)
        self.refresh()

    def refresh(self) -> None:
        """Group the trials into `candidates`, in the order tried, and rank those that have a score."""
        found: dict[str, TuningCandidate] = {}
        for trial in self.trials():
            changes, why = trial.user_attrs["changes"], trial.user_attrs["why"]
            candidate = found.setdefault(repr(sorted(changes.items())), TuningCandidate(len(found), changes, why))
            candidate.trials += 1
            candidate.results += [TuningResult(**trial.user_attrs["result"])] if trial.state.is_finished() else []
        self.candidates = list(found.values())
        self.results = [result for candidate in self.candidates for result in candidate.results]
        self.ranking = _ranked([candidate for candidate in self.candidates if candidate.scores])

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.optuna.get_trials(deepcopy=False, states=states or None)

    @property
    def first_of_defaults(self) -> TuningResult | None:
        return next(iter(defaults.results), None) if (defaults := self.find({})) else None

    def find(self, changes: Changes) -> TuningCandidate | None:
        return next((candidate for candidate in self.candidates if candidate.changes == changes), None)

    def tell(self, number: int, result: TuningResult) -> None:
        study_id = self._storage.get_study_id_from_name(self._name)
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
        self._storage.set_trial_user_attr(trial_id, "result", result.model_dump())
        # TPE ignores failed trials, and would draw their settings again. It ranks pruned ones last.
        self.optuna.tell(number, result.score, TrialState.PRUNED if result.score is None else TrialState.COMPLETE)
        self.refresh()

    def raise_if_all_failed(self) -> None:
        all_failed = self.first_of_defaults and all(result.status == "failed" for result in self.results)
        if all_failed and len(self.results) >= FAILURES_TO_GIVE_UP:
            raise RunFailed(f"Every trial failed, the defaults included. {self.results[0].error}")

    def pruning_study(self) -> optuna.Study:
        """For a worker, which may share no disk: it prunes a run that trails each of the better half of the candidates.

        The median would prune the variations of a leader that explores boldly, and so has a low training score.
        """
        study = _create_study(pruner=optuna.pruners.PercentilePruner(100, n_startup_trials=FEWEST_PEERS))
        for candidate in self.ranking[: len(self.ranking) // 2]:
            curve = next(result.curve for result in candidate.results if result.score is not None)
            study.add_trial(create_trial(value=candidate.scores[0], intermediate_values=curve))
        return study


def _create_study(**options: Any) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(direction="maximize", **options)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _ranked(candidates: list[TuningCandidate]) -> list[TuningCandidate]:
    """Best first. Each mean shrinks towards the median, so one lucky run counts for less than several good ones."""
    if not candidates:
        return []
    worst = min(min(candidate.scores) for candidate in candidates)
    median = statistics.median(statistics.fmean(candidate.scores) for candidate in candidates)

    def merit(candidate: TuningCandidate) -> tuple[float, float]:
        scores = [worst if x.score is None else x.score for x in candidate.results if x.status != "too_slow"]
        curves = [level for result in candidate.results for level in result.curve.values()]
        learning_speed = statistics.fmean(curves) if curves else -math.inf  # for ties
        return sum(score - median for score in scores) / (len(scores) + 1), learning_speed

    return sorted(candidates, key=merit, reverse=True)
