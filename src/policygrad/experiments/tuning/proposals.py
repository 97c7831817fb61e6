"""What goes into the study's queue: the doctor's cures, each bold move, then variations on the leader."""

import logging
import math
import random
from collections.abc import Callable, Collection, Sequence

from optuna.trial import TrialState, create_trial

from policygrad.errors import BadInput, log
from policygrad.experiments.tuning.moves import CALLED_FOR, moves
from policygrad.experiments.tuning.space import ALGO_ARG, Changes, SearchSpace
from policygrad.experiments.tuning.study import TuningCandidate, TuningStudy
from policygrad.experiments.tuning.trial import TuningResult
from policygrad.training.planning.plan import Plan

DEFAULTS = TuningCandidate(0, {}, "the defaults")
# A cure may not change what the candidates are compared on.
NEVER_SEARCHED = frozenset({"steps", "max_episode_steps"})
# A move that was too slow is cut to this many times the defaults' cost, if that keeps this share of its gradient steps.
AFFORDABLE, LEAST_SHARE = 3, 1 / 16
MOST_REFUSALS_IN_A_ROW = 20


class Proposer:
    def __init__(self, plan_with: Callable[[Changes], Plan], fixed: Collection[str]) -> None:
        self.base, self.fixed, self._plan_with = plan_with({}), frozenset(fixed), plan_with
        self._plans, self._space = {"{}": self.base}, SearchSpace(self.base.settings)
        self.moves = {name: self._merged(DEFAULTS, changes) for name, changes in moves(self.base).items()}

    def plan(self, changes: Changes) -> Plan:
        """Exactly what `train` makes of the user's settings with these changes. It raises `BadInput` as that does."""
        if (key := repr(changes)) not in self._plans:
            level = log.level
            log.setLevel(logging.ERROR)  # the user has seen the warnings about their own settings once
            try:
                self._plans[key] = self._plan_with(changes)
            finally:
                log.setLevel(level)
        return self._plans[key]

    def enqueue(self, study: TuningStudy, changes: Changes, why: str, drawn: Sequence[str] = ()) -> None:
        """The sampler will choose the `drawn` settings. It learns from the values of all the others too."""
        params = self._space.to_params(self.plan(changes).settings)
        params = {name: value for name, value in params.items() if name not in drawn}
        distributions = {name: self._space.distributions[name] for name in params}
        attrs = {"changes": changes, "why": why, "drawn": list(drawn)}
        # Unlike `enqueue_trial`, this records the parameters in one write to the log.
        trial = create_trial(state=TrialState.WAITING, params=params, distributions=distributions, user_attrs=attrs)
        study.optuna.add_trial(trial)
        study.refresh()

    def ask(self, study: TuningStudy) -> None:
        """Start the first trial in the queue, or end it at once if the algorithm refuses what is drawn for it."""
        trial = study.optuna.ask()
        if not (drawn := trial.user_attrs["drawn"]):
            return
        parent = study.find(trial.user_attrs["changes"]) or DEFAULTS
        changes = self._merged(parent, self._space.draw(trial, drawn, self.plan(parent.changes).settings))
        trial.set_user_attr("changes", changes)
        try:
            self.plan(changes)
        except BadInput as error:
            study.tell(trial.number, TuningResult(status="refused", error=str(error)))
        study.refresh()

    def fill_queue(self, study: TuningStudy) -> bool:
        """One trial at a time, so that a cure never waits behind the moves. False if nothing is left to try."""
        opening = {DEFAULTS.why: DEFAULTS.changes} | self.moves
        if study.trials(TrialState.WAITING) or any(self._offer(study, DEFAULTS, x, why) for why, x in opening.items()):
            return True
        leader = (study.ranking or [DEFAULTS])[0]
        plan, rng = self.plan(leader.changes), random.Random(len(study.trials()))
        free = self.free_params(plan)
        if leader.trials == 1:  # its lead may be luck
            self.enqueue(study, leader.changes, leader.why)
            return True
        if len(study.candidates) % 2 or not free:  # a task may need two moves, so the best ones are tried together
            best_moves = [x.why for x in (*study.ranking, *study.candidates) if x.why in self.moves]
            own = moves(plan)
            if any(self._offer(study, leader, own[move], move) for move in best_moves if "algo" not in own[move]):
                return True
        recent = [x.user_attrs.get("result", {}).get("status") for x in study.trials()[-MOST_REFUSALS_IN_A_ROW:]]
        if not free or set(recent) == {"refused"}:
            return False
        # A search has tens of trials. Drawn all at once, the settings would nearly always be worse than the leader's.
        drawn = rng.sample(free, min(rng.randint(2, 4), len(free)))
        self.enqueue(study, leader.changes, _reason(leader, "Optuna's choice"), drawn)
        return True

    def enqueue_cures(self, study: TuningStudy, changes: Changes, defaults_seconds: float) -> None:
        """After a candidate's run: what the doctor advises the defaults or a leader, or a cheaper form of a move."""
        candidate = study.find(changes) or DEFAULTS
        result, plan = candidate.results[-1], self.plan(changes)
        if not changes or candidate in study.ranking[:1]:
            for finding, cure in result.cures.items() if len(candidate.scores) == 1 else ():
                if move := CALLED_FOR.get(finding):
                    self._offer(study, candidate, moves(plan)[move], move)
                self._offer(study, candidate, cure, f"the cure for {finding}")
        elif result.status == "too_slow" and candidate.why in self.moves:
            share = min(AFFORDABLE * defaults_seconds / result.seconds, 0.5) if defaults_seconds else 0.5
            fewer = {name: math.ceil(share * getattr(plan.settings, name)) for name in ("gradient_steps", "epochs")}
            if share >= LEAST_SHARE:
                self._offer(study, candidate, fewer, "fewer gradient steps")

    def free_params(self, plan: Plan) -> list[str]:
        return [name for name in self._space.to_params(plan.settings) if self._is_free(name, plan)]

    def _offer(self, study: TuningStudy, parent: TuningCandidate, further: Changes, why: str) -> bool:
        """Enqueue the parent with further changes, unless that was tried or cannot be."""
        if study.find(changes := self._merged(parent, further)):
            return False
        try:
            plan = self.plan(changes)
        except BadInput:  # such as an algorithm that the task's actions rule out
            return False
        if any(self._is_unused(name, plan) and not self._is_unused(name, self.base) for name in self.fixed):
            return False  # another algorithm has no use for a setting that the user chose
        self.enqueue(study, changes, _reason(parent, why))
        return True

    def _merged(self, parent: TuningCandidate, further: Changes) -> Changes:
        """Without the changes that are not allowed, do nothing, or lead back to a default."""
        plan = self.plan(parent.changes)
        now, defaults = (each.settings.model_dump(mode="json") for each in (plan, self.base))
        effective = {name: value for name, value in further.items() if self._is_free(name, plan) and value != now[name]}
        return {name: value for name, value in (parent.changes | effective).items() if value != defaults[name]}

    def _is_free(self, name: str, plan: Plan) -> bool:
        ruled_out = {
            "initial_spread": not plan.task.actions.continuous_size,
            "rollout_steps": plan.algorithm.traits.whole_episodes,
            "num_envs": bool(plan.task.num_envs),  # a vector environment has its own
        }
        return not (name in self.fixed | NEVER_SEARCHED or ruled_out.get(name) or self._is_unused(name, plan))

    @staticmethod
    def _is_unused(name: str, plan: Plan) -> bool:
        return not name.startswith(ALGO_ARG) and bool(plan.why_unused(name))


def _reason(parent: TuningCandidate, why: str) -> str:
    return f"candidate {parent.number} with {why}" if parent.changes else why
