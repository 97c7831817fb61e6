"""Whether something that matters is missing from the observation.

Where observations repeat exactly, two experiments show it by example: the same observation and actions, and another
outcome. Where they do not, the Markov test fits models with and without the past.
"""

import contextlib
import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from policygrad.diagnostics.audit import introspection
from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.checks.markov_test import FIX, markov_test
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.episodes import Episode, format_pair
from policygrad.diagnostics.audit.findings import CannotCheck, CheckResult

LARGE, SMALL = 0.3, 0.02  # gaps between rewards, in standard deviations
FOLLOW, MOST_DETOURS = 80, 300


class Visit(NamedTuple):
    episode: Episode
    step: int
    """The number of steps before it."""

    @property
    def outcome(self) -> tuple[float, bool]:
        return self.episode.rewards[self.step], self.episode.terminates_at(self.step + 1)


class Divergence(NamedTuple):
    """Two episodes with one seed that met in an observation, took the same actions, and fared differently."""

    first: Visit
    second: Visit
    met: int
    gap: float


def hidden_state(ctx: AuditContext) -> CheckResult | None:
    """Something that matters is not in the observation."""
    ctx.require_seeds(4)
    if ctx.longest == 1:
        return None
    note = None
    for experiment in (_set_at_reset, _detours, markov_test):
        try:
            result = experiment(ctx)
        except CannotCheck as reason:
            if note is None and experiment is markov_test:
                raise CannotCheck(f"only exact repeats of an observation were compared, as {reason}") from None
            continue
        if result and result.problem:
            return result
        note = note or result
    return note


def _detours(ctx: AuditContext) -> CheckResult | None:
    """Leave an episode, wander until its observation comes up again at the same step, and follow it from there."""
    if not ctx.reward_std and not any(episode.terminated for episode in ctx.episodes):
        return None
    eventful = [e for e in ctx.episodes if len(e) > 1 and (np.ptp(e.rewards) or e.terminated)]
    stop, met = ctx.budget.spent + ctx.budget.room() // 3, 0
    divergences: list[Divergence] = []
    with contextlib.suppress(OutOfBudget):
        for tried, guide in enumerate(itertools.islice(itertools.cycle(eventful), MOST_DETOURS)):
            if ctx.budget.spent > stop or len(divergences) == 7 or (tried == 12 and not met):
                break
            detour, step = _detour(ctx, guide)
            met += step is not None
            if step and (divergence := _divergence(ctx, guide, detour, step)) and _same_rng_states(ctx, divergence):
                divergences.append(divergence)
    if not divergences:
        return None
    typical = sorted(divergences, key=lambda divergence: divergence.gap)[len(divergences) // 2]
    evidence = (
        f"After `reset(seed={typical.first.episode.seed})`, two sequences of actions lead to the same observation at "
        f"step {typical.met}. With the same actions and random numbers from there, step {typical.first.step + 1} "
        f"{_outcomes(typical.first, typical.second)}."
    )
    evidence += _unseen(ctx, Visit(typical.first.episode, typical.met), Visit(typical.second.episode, typical.met))
    if all(_is_final_score(divergence) for divergence in divergences):
        return CheckResult(
            f"{evidence} That does no harm if the last reward only adds up the past.", FIX, problem=False
        )
    return CheckResult(evidence, FIX, problem=len(divergences) > 1 and typical.gap > LARGE)


def _detour(ctx: AuditContext, guide: Episode) -> tuple[Episode, int | None]:
    leave = int(ctx.rng.integers(min(len(guide) - 1, FOLLOW // 2)) * ctx.rng.random())
    shortest = int(ctx.rng.choice([1, 1, 4, 12]))
    plan = ctx.random_plan(min(len(guide), leave + FOLLOW), style=int(ctx.rng.choice([0, 3])))
    met = None

    def choose(step: int, features: np.ndarray, _: Any) -> np.ndarray:
        nonlocal met
        if met is None and step >= leave + shortest and (features == guide.observations[step]).all():
            met = step
        return guide.actions[step] if step < leave or met else plan[step]

    detour = ctx.player.play(guide.seed, plan, choose)
    return detour, met if met and (detour.actions[:met] != guide.actions[:met]).any() else None


def _divergence(ctx: AuditContext, guide: Episode, detour: Episode, met: int) -> Divergence | None:
    divergences: list[Divergence] = []
    for step in range(met, min(len(guide), len(detour))):
        masks_differ = (guide.actions[step] != detour.actions[step]).any()  # and the policy sees those
        if masks_differ or (divergences and step > divergences[0].first.step + 5):
            break
        first, second = Visit(guide, step), Visit(detour, step)
        if (gap := _gap(ctx, first, second)) > SMALL:
            divergences.append(Divergence(first, second, met, gap))
    return max(divergences, key=lambda divergence: divergence.gap, default=None)


def _gap(ctx: AuditContext, first: Visit, second: Visit) -> float:
    (reward, ends), (other_reward, other_ends) = first.outcome, second.outcome
    return np.inf if ends != other_ends else abs(reward - other_reward) / (ctx.reward_std or 1.0)


def _is_final_score(divergence: Divergence) -> bool:
    return all(visit.episode.ended and len(visit.episode) == visit.step + 1 for visit in divergence[:2])


def _same_rng_states(ctx: AuditContext, divergence: Divergence) -> bool:
    return ctx.player.rng_states_after(divergence.first.episode, divergence.met) == ctx.player.rng_states_after(
        divergence.second.episode, divergence.met
    )


def _outcomes(first: Visit, second: Visit) -> str:
    rewards = format_pair(first.outcome[0], second.outcome[0])
    one, other = (f"pays {r}{' and terminates' * v.outcome[1]}" for r, v in zip(rewards, (first, second)))
    return f"{one} in one, and {other} in the other"


def _shown(action: np.ndarray) -> str:
    values = ", ".join(f"{value:.3g}" for value in action[:8]) + ", ..." * (len(action) > 8)
    return values if len(action) == 1 else f"[{values}]"


def _unseen(ctx: AuditContext, first: Visit, second: Visit) -> str:
    """Names the attributes that tell two visits apart."""
    try:
        names = introspection.changed(*(ctx.player.values_after(*visit) for visit in (first, second)))
    except OutOfBudget:
        return ""
    return f" The two differ in {', '.join(f'`{name}`' for name in names[:4])}." if names else ""


def _set_at_reset(ctx: AuditContext) -> CheckResult | None:
    """An observation and action whose outcome is the same whenever they recur within a seed, but not across seeds.

    Noise would differ as often within a seed as across seeds.
    """
    visits: dict[bytes, dict[int | None, list[Visit]]] = defaultdict(lambda: defaultdict(list))
    for episode in ctx.episodes:
        for step, row in enumerate(np.column_stack([episode.observations[:-1, ~ctx.clock_like], episode.actions])):
            visits[row.tobytes()][episode.seed].append(Visit(episode, step))
    expected, observed, examples = 0.0, 0, []
    for by_seed in (by_seed for by_seed in visits.values() if len(by_seed) > 1):
        firsts = [own[0] for own in by_seed.values()]
        for first, *later in by_seed.values():
            if repeat := next((visit for visit in later if visit.step != first.step), None):
                others = [visit for visit in firsts[:20] if visit is not first]
                unlike = [visit for visit in others if _gap(ctx, first, visit) > LARGE]
                expected += len(unlike) / len(others)
                observed += _gap(ctx, first, repeat) > LARGE
                examples += [(first, repeat, visit) for visit in unlike[:1]]
    if expected < 8 or observed > 0.1 * (expected - 8):
        return None
    first, repeat, other = min(examples, key=lambda visits: sum(visit.step for visit in visits))
    # A draw that only this event makes is the same whenever it comes, and is still chance.
    for visit in (first, other):
        before, after = (ctx.player.rng_states_after(visit.episode, visit.step + more) for more in (0, 1))
        if before != after and ctx.player.rng_states_after(first.episode, first.step) == ctx.player.rng_states_after(
            repeat.episode, repeat.step
        ):
            return None
    action = first.episode.actions[first.step]
    evidence = (
        f"Step {first.step + 1} after `reset(seed={first.episode.seed})` and step {other.step + 1} after "
        f"`reset(seed={other.episode.seed})` start from the same observation and take the same action, "
        f"{_shown(action)}. It {_outcomes(first, other)}. That is not noise: "
        f"within a seed such repeats disagreed {observed} times, where noise would have made about {expected:.0f}."
    )
    return CheckResult(evidence + _unseen(ctx, first, other), FIX, problem=expected >= 12)
