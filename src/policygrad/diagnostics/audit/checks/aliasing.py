"""Hidden state shown by example: the very same observation and actions, and another outcome."""

import contextlib
import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from policygrad.diagnostics.audit import attributes
from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.episodes import Episode, apart
from policygrad.diagnostics.audit.findings import Symptom
from policygrad.diagnostics.audit.lab import Lab

FIX = "Add the missing quantity to the observation. If it is hidden on purpose, the policy needs memory."
LARGE, SMALL = 0.3, 0.02  # gaps between rewards, in standard deviations
FOLLOW, MOST_DETOURS = 80, 300


class Visit(NamedTuple):
    episode: Episode
    step: int
    """The number of steps before it."""

    @property
    def outcome(self) -> tuple[float, bool]:
        return self.episode.rewards[self.step], self.episode.terminates_at(self.step + 1)


class Parting(NamedTuple):
    """Two episodes with one seed that met in an observation, took the same actions, and fared differently."""

    first: Visit
    second: Visit
    met: int
    gap: float


def detours(lab: Lab) -> Symptom | None:
    """Leave an episode, wander until its observation comes up again at the same step, and follow it from there."""
    if not lab.reward_spread and not any(episode.terminated for episode in lab.episodes):
        return None
    eventful = [e for e in lab.episodes if len(e) > 1 and (np.ptp(e.rewards) or e.terminated)]
    stop, met = lab.budget.spent + lab.budget.room() // 3, 0
    partings: list[Parting] = []
    with contextlib.suppress(OutOfBudget):
        for tried, guide in enumerate(itertools.islice(itertools.cycle(eventful), MOST_DETOURS)):
            if lab.budget.spent > stop or len(partings) == 7 or (tried == 12 and not met):
                break
            detour, step = _detour(lab, guide)
            met += step is not None
            if step and (parting := _parting(lab, guide, detour, step)) and _same_luck(lab, parting):
                partings.append(parting)
    if not partings:
        return None
    typical = sorted(partings, key=lambda parting: parting.gap)[len(partings) // 2]
    evidence = (
        f"After `reset(seed={typical.first.episode.seed})`, two sequences of actions lead to the same observation at "
        f"step {typical.met}. With the same actions and random numbers from there, step {typical.first.step + 1} "
        f"{_outcomes(typical.first, typical.second)}."
    )
    evidence += _unseen(lab, Visit(typical.first.episode, typical.met), Visit(typical.second.episode, typical.met))
    if all(_is_final_score(parting) for parting in partings):
        return Symptom(f"{evidence} That does no harm if the last reward only adds up the past.", FIX, problem=False)
    return Symptom(evidence, FIX, problem=len(partings) > 1 and typical.gap > LARGE)


def _detour(lab: Lab, guide: Episode) -> tuple[Episode, int | None]:
    leave = int(lab.rng.integers(min(len(guide) - 1, FOLLOW // 2)) * lab.rng.random())
    shortest = int(lab.rng.choice([1, 1, 4, 12]))
    plan = lab.plan(min(len(guide), leave + FOLLOW), style=int(lab.rng.choice([0, 3])))
    met = None

    def steer(step: int, features: np.ndarray, _: Any) -> np.ndarray:
        nonlocal met
        if met is None and step >= leave + shortest and (features == guide.observations[step]).all():
            met = step
        return guide.actions[step] if step < leave or met else plan[step]

    detour = lab.bench.play(guide.seed, plan, steer)
    return detour, met if met and (detour.actions[:met] != guide.actions[:met]).any() else None


def _parting(lab: Lab, guide: Episode, detour: Episode, met: int) -> Parting | None:
    partings: list[Parting] = []
    for step in range(met, min(len(guide), len(detour))):
        masks_differ = (guide.actions[step] != detour.actions[step]).any()  # and the policy sees those
        if masks_differ or (partings and step > partings[0].first.step + 5):
            break
        first, second = Visit(guide, step), Visit(detour, step)
        if (gap := _gap(lab, first, second)) > SMALL:
            partings.append(Parting(first, second, met, gap))
    return max(partings, key=lambda parting: parting.gap, default=None)


def _gap(lab: Lab, first: Visit, second: Visit) -> float:
    (reward, ends), (other_reward, other_ends) = first.outcome, second.outcome
    return np.inf if ends != other_ends else abs(reward - other_reward) / (lab.reward_spread or 1.0)


def _is_final_score(parting: Parting) -> bool:
    return all(visit.episode.ended and len(visit.episode) == visit.step + 1 for visit in parting[:2])


def _same_luck(lab: Lab, parting: Parting) -> bool:
    return lab.bench.luck(parting.first.episode, parting.met) == lab.bench.luck(parting.second.episode, parting.met)


def _outcomes(first: Visit, second: Visit) -> str:
    rewards = apart(first.outcome[0], second.outcome[0])
    one, other = (f"pays {r}{' and terminates' * v.outcome[1]}" for r, v in zip(rewards, (first, second)))
    return f"{one} in one, and {other} in the other"


def _unseen(lab: Lab, first: Visit, second: Visit) -> str:
    """Names the attributes that tell two visits apart."""
    values = []
    try:
        for visit in (first, second):
            lab.bench.replay(visit.episode, visit.step)
            values.append(attributes.own_values(lab.bench.env))
    except OutOfBudget:
        return ""
    names = attributes.changed(*values)
    return f" The two differ in {', '.join(f'`{name}`' for name in names[:4])}." if names else ""


def secret_of_the_seed(lab: Lab) -> Symptom | None:
    """An observation and action whose outcome is the same whenever they recur within a seed, but not across seeds.

    Noise would differ as often within a seed as across seeds.
    """
    visits: dict[bytes, dict[int | None, list[Visit]]] = defaultdict(lambda: defaultdict(list))
    for episode in lab.episodes:
        for step, row in enumerate(np.column_stack([episode.observations[:-1, ~lab.timed], episode.actions])):
            visits[row.tobytes()][episode.seed].append(Visit(episode, step))
    expected, observed, examples = 0.0, 0, []
    for by_seed in (by_seed for by_seed in visits.values() if len(by_seed) > 1):
        firsts = [own[0] for own in by_seed.values()]
        for first, *later in by_seed.values():
            if repeat := next((visit for visit in later if visit.step != first.step), None):
                others = [visit for visit in firsts[:20] if visit is not first]
                unlike = [visit for visit in others if _gap(lab, first, visit) > LARGE]
                expected += len(unlike) / len(others)
                observed += _gap(lab, first, repeat) > LARGE
                examples += [(first, repeat, visit) for visit in unlike[:1]]
    if expected < 8 or observed > 0.1 * (expected - 8):
        return None
    first, repeat, other = min(examples, key=lambda visits: sum(visit.step for visit in visits))
    # A draw that only this event makes is the same whenever it comes, and is still chance.
    for visit in (first, other):
        before, after = (lab.bench.luck(visit.episode, visit.step + more) for more in (0, 1))
        if before != after and lab.bench.luck(first.episode, first.step) == lab.bench.luck(repeat.episode, repeat.step):
            return None
    evidence = (
        f"Step {first.step + 1} after `reset(seed={first.episode.seed})` and step {other.step + 1} after "
        f"`reset(seed={other.episode.seed})` start from the same observation and take the same action, "
        f"{lab.controls.show(first.episode.actions[first.step])}. It {_outcomes(first, other)}. That is not noise: "
        f"within a seed such repeats disagreed {observed} times, where noise would have made about {expected:.0f}."
    )
    return Symptom(evidence + _unseen(lab, first, other), FIX, problem=expected >= 12)
