"""Whether every choice, every dimension and most of every range of the action does something."""

import contextlib
import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.columns import ActionColumn
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.episodes import Episode
from policygrad.diagnostics.audit.findings import CannotCheck, CheckResult

INTERVALS, MOST_PAIRED = 16, 8
HUGE = 1e5
BRIEF = (2, 8, 16)
# Swaps without an effect that it takes to show a fault. A choice that mostly does nothing, such as "open the door",
# may act in rare states only.
ENOUGH, ENOUGH_IF_IDLE = 150, 1500
FIX = "Follow this part of the action through `step`, and look for a wrong index, a missed branch, a cast or a clip."


def action_ignored(ctx: AuditContext) -> CheckResult | None:
    """A part of the action has no effect."""
    note = None
    for index, column in enumerate(ctx.action_columns.each):
        if column.low == column.high:
            continue
        try:
            result = _choices(ctx, index) if column.discrete else _range(ctx, index)
        except CannotCheck:
            if note:
                break
            raise
        if result and result.problem:
            return result
        note = note or result
    return note


class Swap:
    """Plays episodes twice, with one of two values of a column at many of the steps."""

    def __init__(self, ctx: AuditContext, index: int, first: float, second: float) -> None:
        self.ctx, self.index, self.values = ctx, index, (first, second)
        self.count, self.seed, self.cost = 0, 0, None
        # A value that is charged for and then dropped still changes the reward, but always by the same amount.
        self._allows_cost = not ctx.action_columns.each[index].discrete and bool(ctx.controllable.any())

    def alike(self, *lengths: int) -> bool:
        return all(map(self._alike, lengths))

    def alike_throughout(self, swaps: int) -> bool:
        """Goes on until there were this many swaps, or the budget is nearly spent."""
        with contextlib.suppress(OutOfBudget):
            for episodes in range(swaps):
                steps = min(self.ctx.horizon, self.ctx.budget.room() // 2 - 2)
                seldom_legal = episodes > 3 + self.count
                if self.count >= swaps or seldom_legal or steps < min(self.ctx.horizon, 10):
                    break
                if not self._alike(steps):
                    return False
        return True

    def describe(self) -> str:
        but = f", but for a fixed change of {self.cost:.3g} in the reward" if self.cost else ""
        return f"{self.count:,} swaps, as after `reset(seed={self.seed})`, changed no observation, reward or end{but}"

    def _alike(self, steps: int) -> bool:
        self.seed, plan = next(self.ctx.seeds), self.ctx.random_plan(steps)
        chosen = self.ctx.rng.random(steps) < (1 if steps <= BRIEF[0] else self.ctx.rng.choice([0.4, 0.8]))
        a, b = (self._play(plan, chosen, value) for value in self.values)
        if a.terminated != b.terminated or not np.array_equal(a.observations, b.observations):
            return False
        swapped, gaps = a.actions[:, self.index] != b.actions[:, self.index], b.rewards - a.rewards
        if self.cost is None and self._allows_cost and swapped.any():
            self.cost = gaps[swapped][0]
        self.count += int(swapped.sum())
        return np.allclose(gaps, swapped * (self.cost or 0), rtol=1e-4, atol=0)

    def _play(self, plan: np.ndarray, chosen: np.ndarray, value: float) -> Episode:
        columns, swapped = self.ctx.action_columns, plan.copy()
        swapped[chosen, self.index] = value

        def where_legal(step: int, _: Any, mask: np.ndarray | None) -> np.ndarray:
            return (swapped if all(columns.allows(mask, self.index, v) for v in self.values) else plan)[step]

        return self.ctx.player.play(self.seed, plan, where_legal)


def _range(ctx: AuditContext, index: int) -> CheckResult | None:
    column = ctx.action_columns.each[index]
    levels = column.low + (column.high - column.low) * np.linspace(0.01, 0.99, INTERVALS + 1)
    levels = np.unique(levels.round()) if column.whole else levels
    intervals = len(levels) - 1
    flat = np.zeros(intervals, bool)
    for tried, at in enumerate(ctx.rng.permutation(intervals), 1):
        flat[at] = Swap(ctx, index, levels[at], levels[at + 1]).alike(*BRIEF[:2])
        if tried == 6 and not flat.any():
            break
    if flat.mean() < 0.4:
        return _placeholder_bounds(column)
    edges = np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2)
    swaps = {Swap(ctx, index, levels[low], levels[high]): (high - low) / intervals for low, high in edges}
    wanted = min(ENOUGH_IF_IDLE, ctx.budget.room() // 6) // len(swaps)
    dead = [swap for swap in swaps if swap.alike(*BRIEF) and swap.alike_throughout(wanted)]
    share, enough = sum(swaps[swap] for swap in dead), sum(swap.count for swap in dead) >= ENOUGH
    if share < 0.4 or not (column.bounded or flat.all()):
        return None
    widest = max(dead, key=lambda swap: swaps[swap])
    low, high = widest.values
    evidence = f"{column.name} = {low:.4g} does the same as {high:.4g}, and as values between: {widest.describe()}."
    extent = f"About {share:.0%} of its range, [{column.low:.4g}, {column.high:.4g}], is flat like this."
    fix = f"{FIX} If a clip is meant, set the bounds in `action_space` to it: a new policy explores the whole range."
    return CheckResult(f"{evidence} {extent}", fix, problem=enough and share > 0.6)


def _placeholder_bounds(column: ActionColumn) -> CheckResult | None:
    """Values this large may all differ in their effect, and still be of no use."""
    if not (column.bounded and column.high >= HUGE and f"{column.high:.2e}".startswith("1.00")):
        return None
    evidence = (
        f"The bounds of {column.name}, [{column.low:.4g}, {column.high:.4g}], look like a stand-in for no limit. "
        "A new policy explores the whole range, so it hardly ever tries a small value."
    )
    return CheckResult(evidence, "Set the bounds in `action_space` to the values that are of use.", problem=False)


def _choices(ctx: AuditContext, index: int) -> CheckResult | None:
    column = ctx.action_columns.each[index]
    for first, second in _candidates(ctx, index):
        swap = Swap(ctx, index, first, second)
        if not (swap.alike(*BRIEF) and swap.alike_throughout(2 * ENOUGH_IF_IDLE)) or swap.count < 20:
            continue
        shown = swap.count >= _swaps_needed(ctx, index, first)
        evidence = f"{column.name} = {second:g} does the same as {first:g}: {swap.describe()}."
        doubt = "" if shown else " They may differ in states that random actions did not reach."
        return CheckResult(
            evidence + doubt, f"{FIX} If the choice is not needed, take it out of `action_space`.", shown
        )
    return _one_way(ctx) if len(ctx.action_columns.each) == 1 else None


def _candidates(ctx: AuditContext, index: int) -> list[tuple[float, float]]:
    """Every pair of a few choices. Of many, the neighbours that start an episode alike."""
    column = ctx.action_columns.each[index]
    choices = np.arange(column.low, column.high + 1).tolist()
    if len(choices) <= MOST_PAIRED:
        return list(itertools.combinations(choices, 2))
    seed, plan, by_result = next(ctx.seeds), ctx.random_plan(4), defaultdict(list)
    for choice in choices:
        plan[:, index] = choice
        episode = ctx.player.play(seed, plan)
        if (episode.actions[:, index] == choice).any():
            by_result[episode.observations.tobytes(), episode.rewards.tobytes()].append(choice)
    return [pair for alike in by_result.values() for pair in itertools.pairwise(alike)]


def _changes(ctx: AuditContext, index: int, choice: float) -> np.ndarray:
    """For each time that the survey made the choice, whether a feature that actions choose changed."""
    changes = [
        np.diff(e.observations[:, ctx.controllable], axis=0)[e.actions[:, index] == choice] for e in ctx.episodes
    ]
    return np.count_nonzero(np.concatenate(changes), axis=1) > 0


def _swaps_needed(ctx: AuditContext, index: int, choice: float) -> float:
    """More for what may be a way of waiting. Where the state drifts whatever is done, any choice may be one."""
    column = ctx.action_columns.each[index]
    if column.high - column.low == 1:
        return ENOUGH
    changes = np.concatenate([np.diff(episode.observations, axis=0)[:, ~ctx.clock_like] for episode in ctx.episodes])
    if not ctx.controllable.any() or np.mean(changes.any(1)) > 0.9:
        return ENOUGH_IF_IDLE
    if _changes(ctx, index, choice).mean() > 0.1:
        return ENOUGH
    return np.inf if ctx.goal_unreached else ENOUGH_IF_IDLE


def _one_way(ctx: AuditContext) -> CheckResult | None:
    """A choice that does nothing may be meant for waiting, but hardly where one move lacks its opposite."""
    column = ctx.action_columns.each[0]
    choices = np.arange(column.low, column.high + 1).tolist()
    if not 4 <= len(choices) <= MOST_PAIRED:
        return None
    changes = {choice: _changes(ctx, 0, choice) for choice in choices}
    idle = [choice for choice in choices if len(changes[choice]) >= ENOUGH and not changes[choice].any()]
    if len(idle) != 1:
        return None
    undone: dict[float, int] = defaultdict(int)
    for episode in ctx.episodes:
        places = [row.tobytes() for row in episode.observations[:, ctx.controllable]]
        last_visit = {place: step for step, place in enumerate(places)}
        for step, choice in enumerate(episode.actions[:, 0]):
            undone[choice] += places[step] != places[step + 1] and last_visit[places[step]] > step
    moves = [choice for choice in choices if changes[choice].sum() >= 20 and changes[choice].mean() > 0.05]
    final = [choice for choice in moves if not undone[choice]]
    if len(final) != 1 or len(moves) < 3 or len(moves) != len(choices) - 1:
        return None
    evidence = (
        f"action = {idle[0]:g} changed nothing in the observation in {len(changes[idle[0]]):,} tries, from "
        f"`reset(seed={ctx.episodes[0].seed})` on. It may be the missing opposite of action = {final[0]:g}, the only "
        f"move that was never undone in {changes[final[0]].sum():,} tries."
    )
    return CheckResult(evidence, FIX, problem=len(choices) % 2 == 0)
