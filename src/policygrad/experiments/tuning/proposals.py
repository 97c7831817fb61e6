"""What to try next: the doctor's cures, then each bold move, then variations on the leaders."""

import itertools
import json
import logging
import math
import random
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from policygrad.errors import BadInput, log
from policygrad.experiments.tuning import sampler
from policygrad.experiments.tuning.moves import CALLED_FOR, moves
from policygrad.experiments.tuning.record import DEFAULTS, Candidate, Changes, Record
from policygrad.settings import Settings
from policygrad.training.planning.plan import Plan

# A cure may not change what the candidates are compared on.
NEVER_SEARCHED = frozenset({"steps", "max_episode_steps"})
LEADERS_WEIGHT = 4
# A move that was too slow is cut to this many times the defaults, but keeps at least this share of its gradient steps.
AFFORDABLE, LEAST_SHARE = 3, 1 / 16
MOST_REMEMBERED, MOST_IDEAS = 200, 60


class Idea(NamedTuple):
    parent: int
    changes: Changes
    why: str


class Proposer:
    def __init__(self, record: Record, base: Plan, plan_with: Callable[[Changes], Plan], fixed: Collection[str]):
        self._record, self._plan_with, self._fixed = record, plan_with, set(fixed)
        self._plans: dict[str, Plan | None] = {"{}": base}

    def plan(self, candidate: int) -> Plan:
        """Exactly what `train` makes of the user's settings with the candidate's."""
        changes = self._record.candidates[candidate].changes
        return self._planned(changes) or self._plan_with(changes)

    def propose(self) -> Candidate | None:
        """One that differs from all so far. None if there seems to be no such thing."""
        tried = {_key(self.plan(number).settings) for number in range(len(self._record.candidates))}
        bold_moves = (Idea(DEFAULTS, changes, name) for name, changes in self._bold_moves().items())
        ideas = self._cures(), bold_moves, self._cheaper(), itertools.islice(self._variations(), MOST_IDEAS)
        for idea in itertools.chain(*ideas):
            parent = self._record.candidates[idea.parent]
            changes = self._trimmed(parent.changes | self._effective(idea.changes, self.plan(idea.parent)))
            if (plan := self._planned(changes)) and _key(plan.settings) not in tried and self._keeps_the_fixed(plan):
                why = idea.why if idea.parent == DEFAULTS else f"candidate {idea.parent} with {idea.why}"
                move = next((name for name, bold in self._bold_moves().items() if bold == changes), None)
                return Candidate(changes=changes, why=why, move=move)
        return None

    def _cures(self) -> Iterator[Idea]:
        """For the defaults and the leader, as their first runs were diagnosed."""
        outcomes = self._record.outcomes()
        for parent in dict.fromkeys([DEFAULTS, *self._record.ranking()[:1]]) if DEFAULTS in outcomes else ():
            for advice in outcomes[parent][0].advice:
                if move := CALLED_FOR.get(advice.id):
                    yield Idea(parent, moves(self.plan(parent))[move], move)
                yield Idea(parent, advice.cure, f"the cure for {advice.id}")

    def _bold_moves(self) -> dict[str, Changes]:
        defaults = self.plan(DEFAULTS)
        return {name: self._effective(changes, defaults) for name, changes in moves(defaults).items()}

    def _cheaper(self) -> Iterator[Idea]:
        """A move that was too slow may be affordable with fewer gradient steps."""
        firsts = {number: outcomes[0] for number, outcomes in self._record.outcomes().items()}
        for number, outcome in firsts.items() if DEFAULTS in firsts else ():
            if outcome.status == "too_slow" and self._record.candidates[number].move:
                share = min(AFFORDABLE * firsts[DEFAULTS].seconds / outcome.seconds, 0.5)
                slow = self.plan(number).settings
                fewer = {name: math.ceil(share * getattr(slow, name)) for name in ("gradient_steps", "epochs")}
                if share >= LEAST_SHARE:
                    yield Idea(number, fewer, "fewer gradient steps")

    def _variations(self) -> Iterator[Idea]:
        """In turn, a leader takes a bold move, or has a few of its settings drawn by Optuna."""
        record, rng = self._record, random.Random(self._record.seeds_used)
        ranking = record.ranking() or [DEFAULTS]
        ended = [*ranking, *(number for number in record.outcomes() if number not in ranking)]
        best_moves = [move for number in ended if (move := record.candidates[number].move)]
        # A task may have two faults, so a move that the doctor called for is bred from even if it did nothing alone.
        called_for = {CALLED_FOR.get(advice.id, "") for x in record.outcomes().get(DEFAULTS, ()) for advice in x.advice}
        parents = [*ranking[:1] * LEADERS_WEIGHT, *ranking[1:3]]
        parents += [number for number in ranking if record.candidates[number].move in called_for]
        while True:
            parent = rng.choice(parents)
            plan = self.plan(parent)
            if len(record.candidates) % 2:
                own = moves(plan)
                for move in (move for move in best_moves if "algo" not in own[move]):
                    yield Idea(parent, own[move], move)
            if names := [name for name in sampler.SPACE if self._is_free(name, plan)]:
                drawn = rng.sample(names, min(rng.randint(2, 4), len(names)))
                # Another algorithm's settings mean something else.
                alike = [x for number in ended if (x := self.plan(number).settings).algo == plan.settings.algo]
                changes = sampler.sample(drawn, alike[:MOST_REMEMBERED], rng.getrandbits(32))
                yield Idea(parent, changes, "Optuna's choice")
            else:
                yield Idea(parent, {}, "nothing")

    def _is_free(self, name: str, plan: Plan) -> bool:
        ruled_out = {
            "initial_spread": not plan.task.actions.continuous_size,
            "rollout_steps": plan.algorithm.traits.whole_episodes,
            "num_envs": bool(plan.task.num_envs),  # a vector environment has its own
        }
        return not (name in self._fixed | NEVER_SEARCHED or ruled_out.get(name) or plan.why_unused(name))

    def _effective(self, changes: Changes, plan: Plan) -> Changes:
        now = plan.settings.model_dump(mode="json")
        return {name: value for name, value in changes.items() if self._is_free(name, plan) and value != now[name]}

    def _trimmed(self, changes: Changes) -> Changes:
        """Without those that are back at their defaults, unless another change would then move them."""
        defaults = self.plan(DEFAULTS).settings.model_dump(mode="json")
        fewer = {name: value for name, value in changes.items() if value != defaults[name]}
        whole, trimmed = self._planned(changes), self._planned(fewer)
        return fewer if whole and trimmed and whole.settings == trimmed.settings else changes

    def _keeps_the_fixed(self, plan: Plan) -> bool:
        """Another algorithm may have no use for a setting that the user chose."""
        base = self.plan(DEFAULTS)
        return not any(plan.why_unused(name) and not base.why_unused(name) for name in self._fixed)

    def _planned(self, changes: Changes) -> Plan | None:
        if (key := json.dumps(changes, sort_keys=True)) not in self._plans:
            level = log.level
            log.setLevel(logging.ERROR)  # the user has seen the warnings about their own settings once
            try:
                self._plans[key] = self._plan_with(changes)
            except BadInput:  # such as an algorithm that the task's actions rule out
                self._plans[key] = None
            finally:
                log.setLevel(level)
        return self._plans[key]


def _key(settings: Settings) -> str:
    return settings.model_dump_json()
