"""Whether every choice, every dimension and most of every range of the action does something."""

import contextlib
import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.controls import Control
from policygrad.diagnostics.audit.episodes import Episode
from policygrad.diagnostics.audit.findings import CannotCheck, Symptom
from policygrad.diagnostics.audit.lab import Lab

INTERVALS, MOST_PAIRED = 16, 8
VAST, BISECTIONS = 1e5, 70
BRIEF = (2, 8, 16)
# Swaps without an effect that it takes to show a fault. A choice that mostly does nothing, such as "open the door",
# may act in rare states only.
ENOUGH, ENOUGH_IF_IDLE = 150, 1500
FIX = "Follow this part of the action through `step`, and look for a wrong index, a missed branch, a cast or a clip."


def action_ignored(lab: Lab) -> Symptom | None:
    """A part of the action has no effect."""
    note = None
    for index, control in enumerate(lab.controls.each):
        if control.low == control.high:
            continue
        try:
            symptom = _choices(lab, index) if control.discrete else _range(lab, index)
        except CannotCheck:
            if note:
                break
            raise
        if symptom and symptom.problem:
            return symptom
        note = note or symptom
    return note


class Swap:
    """Plays episodes twice, with one of two values of a control at many of the steps."""

    def __init__(self, lab: Lab, index: int, first: float, second: float) -> None:
        self.lab, self.index, self.values = lab, index, (first, second)
        self.count, self.seed, self.cost = 0, 0, None
        # A value that is charged for and then dropped still changes the reward, but always by the same amount.
        self._allows_cost = not lab.controls.each[index].discrete and bool(lab.steered.any())

    def alike(self, *lengths: int) -> bool:
        return all(map(self._alike, lengths))

    def alike_throughout(self, swaps: int) -> bool:
        """Goes on until there were this many swaps, or the budget is nearly spent."""
        with contextlib.suppress(OutOfBudget):
            for episodes in range(swaps):
                steps = min(self.lab.horizon, self.lab.budget.room() // 2 - 2)
                seldom_legal = episodes > 3 + self.count
                if self.count >= swaps or seldom_legal or steps < min(self.lab.horizon, 10):
                    break
                if not self._alike(steps):
                    return False
        return True

    def told(self) -> str:
        but = f", but for a fixed change of {self.cost:.3g} in the reward" if self.cost else ""
        return f"{self.count:,} swaps, as after `reset(seed={self.seed})`, changed no observation, reward or end{but}"

    def _alike(self, steps: int) -> bool:
        self.seed, plan = next(self.lab.seeds), self.lab.plan(steps)
        chosen = self.lab.rng.random(steps) < (1 if steps <= BRIEF[0] else self.lab.rng.choice([0.4, 0.8]))
        a, b = (self._play(plan, chosen, value) for value in self.values)
        if a.terminated != b.terminated or not np.array_equal(a.observations, b.observations):
            return False
        swapped, gaps = a.actions[:, self.index] != b.actions[:, self.index], b.rewards - a.rewards
        if self.cost is None and self._allows_cost and swapped.any():
            self.cost = gaps[swapped][0]
        self.count += int(swapped.sum())
        return np.allclose(gaps, swapped * (self.cost or 0), rtol=1e-4, atol=0)

    def _play(self, plan: np.ndarray, chosen: np.ndarray, value: float) -> Episode:
        controls, swapped = self.lab.controls, plan.copy()
        swapped[chosen, self.index] = value

        def where_legal(step: int, _: Any, mask: np.ndarray | None) -> np.ndarray:
            return (swapped if all(controls.allows(mask, self.index, v) for v in self.values) else plan)[step]

        return self.lab.bench.play(self.seed, plan, where_legal)


def _range(lab: Lab, index: int) -> Symptom | None:
    control = lab.controls.each[index]
    levels = control.low + (control.high - control.low) * np.linspace(0.01, 0.99, INTERVALS + 1)
    levels = np.unique(levels.round()) if control.whole else levels
    intervals = len(levels) - 1
    flat = np.zeros(intervals, bool)
    for tried, at in enumerate(lab.rng.permutation(intervals), 1):
        flat[at] = Swap(lab, index, levels[at], levels[at + 1]).alike(*BRIEF[:2])
        if tried == 6 and not flat.any():
            break
    if flat.mean() < 0.4:
        return _vast(control)
    edges = np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2)
    swaps = {Swap(lab, index, levels[low], levels[high]): (high - low) / intervals for low, high in edges}
    wanted = min(ENOUGH_IF_IDLE, lab.budget.room() // 6) // len(swaps)
    dead = [swap for swap in swaps if swap.alike(*BRIEF) and swap.alike_throughout(wanted)]
    share, enough = sum(swaps[swap] for swap in dead), sum(swap.count for swap in dead) >= ENOUGH
    if share < 0.4 or not (control.bounded or flat.all()):
        return None
    widest = max(dead, key=lambda swap: swaps[swap])
    low, high = widest.values
    evidence = f"{control.name} = {low:.4g} does the same as {high:.4g}, and as values between: {widest.told()}."
    extent = f"About {share:.0%} of its range, [{control.low:.4g}, {control.high:.4g}], is flat like this."
    fix = _tighter_bounds(lab, index) or f"{FIX} If a clip is meant, set the bounds in `action_space` to it."
    return Symptom(f"{evidence} {extent}", fix, problem=enough and share > 0.6)


def _vast(control: Control) -> Symptom | None:
    """Values this large may all differ in their effect, and still be of no use."""
    if not (control.bounded and control.high >= VAST and f"{control.high:.2e}".startswith("1.00")):
        return None
    evidence = (
        f"The bounds of {control.name}, [{control.low:.4g}, {control.high:.4g}], look like a stand-in for no limit. "
        "A new policy explores the whole range, so it hardly ever tries a small value."
    )
    return Symptom(evidence, "Set the bounds in `action_space` to the values that are of use.", problem=False)


def _tighter_bounds(lab: Lab, index: int) -> str | None:
    """The cure, where only a stretch within the range acts."""
    control = lab.controls.each[index]

    def alike(first: float, second: float) -> bool:
        return Swap(lab, index, first, second).alike(*BRIEF[:2])

    def edge(bound: float, inside: float) -> float:
        """The innermost value that acts as the bound does."""
        outside, start = bound, inside
        for _ in range(BISECTIONS):
            if abs(outside - inside) < 0.002 * abs(outside - start):
                break
            middle = (outside + inside) / 2
            outside, inside = (middle, inside) if alike(bound, middle) else (outside, middle)
        return outside if inside != start else start

    with contextlib.suppress(OutOfBudget):
        centre = float(np.clip(0, control.low, control.high))
        ends = [centre if alike(bound, centre) else edge(bound, centre) for bound in (control.low, control.high)]
        if control.bounded and 0 < ends[1] - ends[0] < 0.4 * (control.high - control.low):
            return (
                f"Set the bounds in `action_space` to about [{ends[0]:.2g}, {ends[1]:.2g}], where {control.name} acts, "
                "or scale it in `step`. A new policy explores the whole declared range."
            )
    return None


def _choices(lab: Lab, index: int) -> Symptom | None:
    control = lab.controls.each[index]
    for first, second in _candidates(lab, index):
        swap = Swap(lab, index, first, second)
        if not (swap.alike(*BRIEF) and swap.alike_throughout(2 * ENOUGH_IF_IDLE)) or swap.count < 20:
            continue
        shown = swap.count >= _swaps_needed(lab, index, first)
        evidence = f"{control.name} = {second:g} does the same as {first:g}: {swap.told()}."
        doubt = "" if shown else " They may differ in states that random actions did not reach."
        return Symptom(evidence + doubt, f"{FIX} If the choice is not needed, take it out of `action_space`.", shown)
    return _one_way(lab) if len(lab.controls.each) == 1 else None


def _candidates(lab: Lab, index: int) -> list[tuple[float, float]]:
    """Every pair of a few choices. Of many, the neighbours that start an episode alike."""
    control = lab.controls.each[index]
    choices = np.arange(control.low, control.high + 1).tolist()
    if len(choices) <= MOST_PAIRED:
        return list(itertools.combinations(choices, 2))
    seed, plan, by_result = next(lab.seeds), lab.plan(4), defaultdict(list)
    for choice in choices:
        plan[:, index] = choice
        episode = lab.bench.play(seed, plan)
        if (episode.actions[:, index] == choice).any():
            by_result[episode.observations.tobytes(), episode.rewards.tobytes()].append(choice)
    return [pair for alike in by_result.values() for pair in itertools.pairwise(alike)]


def _changes(lab: Lab, index: int, choice: float) -> np.ndarray:
    """For each time that the survey made the choice, whether a feature that actions steer changed."""
    changes = [np.diff(e.observations[:, lab.steered], axis=0)[e.actions[:, index] == choice] for e in lab.episodes]
    return np.count_nonzero(np.concatenate(changes), axis=1) > 0


def _swaps_needed(lab: Lab, index: int, choice: float) -> float:
    """More for what may be a way of waiting. Where the state drifts whatever is done, any choice may be one."""
    control = lab.controls.each[index]
    if control.high - control.low == 1:
        return ENOUGH
    changes = np.concatenate([np.diff(episode.observations, axis=0)[:, ~lab.timed] for episode in lab.episodes])
    if not lab.steered.any() or np.mean(changes.any(1)) > 0.9:
        return ENOUGH_IF_IDLE
    if _changes(lab, index, choice).mean() > 0.1:
        return ENOUGH
    return np.inf if lab.goal_unreached else ENOUGH_IF_IDLE


def _one_way(lab: Lab) -> Symptom | None:
    """A choice that does nothing may be meant for waiting, but hardly where one move lacks its opposite."""
    control = lab.controls.each[0]
    choices = np.arange(control.low, control.high + 1).tolist()
    if not 4 <= len(choices) <= MOST_PAIRED:
        return None
    changes = {choice: _changes(lab, 0, choice) for choice in choices}
    idle = [choice for choice in choices if len(changes[choice]) >= ENOUGH and not changes[choice].any()]
    if len(idle) != 1:
        return None
    undone: dict[float, int] = defaultdict(int)
    for episode in lab.episodes:
        places = [row.tobytes() for row in episode.observations[:, lab.steered]]
        last_visit = {place: step for step, place in enumerate(places)}
        for step, choice in enumerate(episode.actions[:, 0]):
            undone[choice] += places[step] != places[step + 1] and last_visit[places[step]] > step
    moves = [choice for choice in choices if changes[choice].sum() >= 20 and changes[choice].mean() > 0.05]
    final = [choice for choice in moves if not undone[choice]]
    if len(final) != 1 or len(moves) < 3 or len(moves) != len(choices) - 1:
        return None
    evidence = (
        f"action = {idle[0]:g} changed nothing in the observation in {len(changes[idle[0]]):,} tries, from "
        f"`reset(seed={lab.episodes[0].seed})` on. It may be the missing opposite of action = {final[0]:g}, the only "
        f"move that was never undone in {changes[final[0]].sum():,} tries."
    )
    return Symptom(evidence, FIX, problem=len(choices) % 2 == 0)
