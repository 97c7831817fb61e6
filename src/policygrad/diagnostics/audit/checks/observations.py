"""Whether the observation follows the state, and keeps to its space."""

import contextlib
from typing import NamedTuple

import numpy as np

from policygrad.diagnostics.audit import introspection
from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.episodes import Episode, format_pair
from policygrad.diagnostics.audit.findings import CheckResult
from policygrad.diagnostics.audit.player import Crash

REBUILD = "Build the observation from the current state at the end of every `step`."
FEWEST_SEEDS = 12
RARE = 0.04  # a policy copes with a reading that strays this seldom, as those of LunarLander do


class Fork(NamedTuple):
    """Two episodes that differ in one action, the one after `step` steps."""

    base: Episode
    other: Episode
    step: int

    def first_effect(self, on_observation: bool) -> int | None:
        """How many steps after the action the observation, or else the outcome, first differs."""
        a, b, steps = self.base, self.other, min(len(self.base), len(self.other))
        if on_observation:
            differs = (a.observations[1 : steps + 1] != b.observations[1 : steps + 1]).any(1)
        else:
            differs = self.outcomes_differ()
        return int(differs.argmax()) - self.step if differs.any() else None

    def outcomes_differ(self) -> np.ndarray:
        a, b, steps = self.base, self.other, min(len(self.base), len(self.other))
        differs = a.rewards[:steps] != b.rewards[:steps]
        differs[-1] |= a.terminates_at(steps) != b.terminates_at(steps)
        return differs


def outside_space(ctx: AuditContext) -> CheckResult | None:
    """Observations leave the declared space."""
    low, high = ctx.features.low, ctx.features.high
    slack = 1e-5 * np.nan_to_num(np.maximum(abs(low), abs(high)), posinf=1.0)
    worst, count, before_an_end, total = (0.0, ctx.episodes[0], 0, 0), 0, 0, 0
    for episode in ctx.episodes:
        values = episode.observations
        excess = np.where(np.isfinite(values), np.maximum(low - values, values - high) - slack, np.inf)
        outside = excess.max(1) > 0
        count, total = count + outside.sum(), total + len(outside)
        before_an_end += outside[: len(outside) - episode.terminated].sum()
        if excess.max() > worst[0]:
            worst = (excess.max(), episode, *divmod(int(excess.argmax()), len(low)))
    if not count:
        return None
    _, episode, step, column = worst
    name = ctx.features.names[column]
    evidence = (
        f"At step {step} after `reset(seed={episode.seed})`, {name} is {episode.observations[step, column]:.6g}, and "
        f"its space is [{low[column]:.6g}, {high[column]:.6g}]. {count:,} of {total:,} observations were outside."
    )
    fix = f"Widen the bounds of `observation_space`, or scale or clip {name}."
    breaks_the_policy = ctx.features.discrete[column] or not np.isfinite(worst[0])
    return CheckResult(evidence, fix, problem=bool(breaks_the_policy or before_an_end >= RARE * total))


def wrong_shape(crash: Crash) -> CheckResult:
    evidence = f"{crash.moment[0].upper()}{crash.moment[1:]}, {crash.cause}."
    return CheckResult(evidence, "Make `observation_space` and the observations agree in keys and shapes.")


def frozen_observation(ctx: AuditContext) -> CheckResult | None:
    """The observation does not follow the state."""
    ctx.require_seeds(3)
    still = ~ctx.moving & (ctx.features.low < ctx.features.high)
    if ctx.longest < 3:
        return None
    if not still.any():
        return _a_step_late(ctx)
    return _never_changes(ctx, still) or _stale_feature(ctx, still) or _a_step_late(ctx) or _stuck(ctx, still)


def _forks(ctx: AuditContext) -> list[Fork]:
    forks: list[Fork] = []
    stop = ctx.budget.spent + ctx.budget.room() // 2
    eventful = sorted(ctx.episodes, key=lambda e: (len(e) < 3, not np.ptp(e.rewards), not e.terminated, len(e)))
    with contextlib.suppress(OutOfBudget):
        for base in eventful[:40]:
            if ctx.budget.spent > stop:
                break
            at_the_end = base.terminated and ctx.rng.random() < 0.25  # where a sparse reward is decided
            step = len(base) - 1 if at_the_end else int(ctx.rng.integers(min(len(base), 10)))
            plan = base.actions[: step + 40].copy()
            plan[step] = next((row for row in ctx.random_plan(8, style=0) if (row != plan[step]).any()), plan[step])
            other = ctx.player.play(base.seed, plan)
            steps = min(len(base), len(other))
            if (base.actions[:steps] != other.actions[:steps]).any(1).sum() == 1:
                forks.append(Fork(base, other, step))
    return forks


def _never_changes(ctx: AuditContext, still: np.ndarray) -> CheckResult | None:
    """No action shows in the observation, though it changes what happens later."""
    if ctx.controllable.any():
        return None
    starts = np.array([episode.observations[0] for episode in ctx.episodes])
    wholly = not (ctx.moving & ~ctx.clock_like).any() and ctx.clock_like.sum() <= 1
    # Beside features that move, one that the seed sets may be a goal, and then the rest is hidden, not frozen.
    suspects = still if not ctx.moving.any() else still & (np.ptp(starts, axis=0) == 0)
    if not suspects.any():
        return None
    what = "the observation" if not ctx.moving.any() else ctx.features.names[int(suspects.argmax())]
    never = f"In {len(ctx.episodes)} episodes, {what} never changed after the reset."
    for fork in ctx.once(_forks):
        later = fork.outcomes_differ()[fork.step + 1 :]
        step = fork.step + 1 + int(later.argmax()) if later.any() else None
        # A score that is paid at the very end needs no state in the observation.
        if step is None or (step + 1 == len(fork.base) == len(fork.other) and fork.base.ended and fork.other.ended):
            continue
        if ctx.player.rng_states_after(fork.base, step) != ctx.player.rng_states_after(fork.other, step):
            continue
        first, second = format_pair(fork.base.rewards[step], fork.other.rewards[step])
        effect = f"the reward from {first} to {second}" if first != second else "whether the episode ends"
        evidence = f"after `reset(seed={fork.base.seed})`, another action at step {fork.step + 1} changes {effect}"
        return CheckResult(f"{never} Yet the state moves: {evidence} at step {step + 1}.", REBUILD)
    if wholly and not any((a.rewards[:n] != b.rewards[:n]).any() for a, b, n in ctx.pairs()):
        for a, b, steps in list(ctx.pairs())[-3:]:
            if names := introspection.changed(*(ctx.player.values_after(episode, steps) for episode in (a, b))):
                return CheckResult(f"{never} Yet the actions change `{names[0]}`, as with seed {a.seed}.", REBUILD)
    return None


def _stale_feature(ctx: AuditContext, still: np.ndarray) -> CheckResult | None:
    """A feature that matches an attribute at every reset, and stays behind when the attribute moves."""
    starts = np.array([episode.observations[0] for episode in ctx.episodes])
    columns = np.flatnonzero(still & (np.ptp(starts, axis=0) > 0))[:32]
    if not len(columns):
        return None
    episodes, before, after = [], [], []
    for _ in range(int(np.clip(2 * ctx.moving.sum() + 8, 2 * FEWEST_SEEDS, 60))):
        episodes.append(ctx.player.play(next(ctx.seeds), ctx.random_plan(5)))
        after.append(introspection.own_values(ctx.player.env))
        before.append(ctx.player.values_after(episodes[-1], 0))
    changes = np.array([(episode.observations[-1] - episode.observations[0])[ctx.moving] for episode in episodes])
    for name in before[0]:
        if not all(isinstance(values.get(name), int | float) for values in (*before, *after)):
            continue
        start, end = (np.array([values[name] for values in side], float) for side in (before, after))
        if np.mean(start != end) < 0.25 or not np.ptp(start) or _is_shown(end - start, changes):
            continue
        for column in columns:
            shown = np.array([episode.observations[0, column] for episode in episodes])
            if np.sum(shown != np.median(shown)) >= 6 and abs(np.corrcoef(shown, start)[0, 1]) > 0.9999:
                index, feature = int(abs(end - start).argmax()), ctx.features.names[column]
                evidence = (
                    f"{feature} follows `{name}` at each of {len(episodes)} resets, and then never changes. After "
                    f"`reset(seed={episodes[index].seed})` it stays at {shown[index]:.4g} for {len(episodes[index])} "
                    f"steps, while `{name}` goes from {start[index]:.4g} to {end[index]:.4g}."
                )
                return CheckResult(evidence, REBUILD)
    return None


def _is_shown(change: np.ndarray, feature_changes: np.ndarray) -> bool:
    """Whether other features tell the change, so that the still one shows the start on purpose."""
    if not feature_changes.size:
        return False
    rest = change - feature_changes @ np.linalg.lstsq(feature_changes, change)[0]
    return bool(rest @ rest < 0.1 * change @ change)


def _stuck(ctx: AuditContext, still: np.ndarray) -> CheckResult | None:
    """The world moves on by itself and without chance, as a recording does, while only what actions choose is shown."""
    if (ctx.moving & ~ctx.controllable).any() or ctx.features.has_image or not ctx.reward_std:
        return None
    repeats = []
    for episode in ctx.episodes[:60]:
        seen: dict[bytes, int] = {}
        for step in range(len(episode.running_rewards)):
            key = episode.observations[step : step + 2].tobytes() + episode.actions[step].tobytes()
            if key in seen:
                repeats.append((abs(episode.rewards[step] - episode.rewards[seen[key]]), episode, seen[key], step))
            seen[key] = step
    if len(repeats) < 100 or np.mean([repeat[0] ** 2 for repeat in repeats]) < ctx.reward_std**2:
        return None
    _, episode, first, second = max(repeats, key=lambda repeat: repeat[0])
    if still.mean() < 0.5 or ctx.player.rng_states_after(episode, first) != ctx.player.rng_states_after(
        episode, second + 1
    ):
        return None
    evidence = (
        f"{ctx.features.names[int(still.argmax())]} never changed after the reset ({still.sum()} of {len(still)} "
        f"features did not). Yet something moves on: after `reset(seed={episode.seed})`, steps {first + 1} and "
        f"{second + 1} have the same observations and action, draw no random number, and pay "
        f"{episode.rewards[first]:.4g} and {episode.rewards[second]:.4g}."
    )
    shown = bool(still.sum() >= 4 or still.all())  # a few may be settings, beside noise that was drawn beforehand
    return CheckResult(evidence, REBUILD, problem=shown, minor=not shown)


def _a_step_late(ctx: AuditContext) -> CheckResult | None:
    """The observation is built before the state is updated."""
    repeats_the_reset = all((episode.observations[1] == episode.observations[0]).all() for episode in ctx.episodes)
    if not (repeats_the_reset and ctx.controllable.any()):
        return None
    forks = ctx.once(_forks)
    delays = [fork.first_effect(on_observation=True) for fork in forks]
    late = [fork for fork, delay in zip(forks, delays) if delay == 1]
    if 0 in delays or len(late) < 5 or not any(fork.first_effect(on_observation=False) == 0 for fork in forks):
        return None
    evidence = (
        f"In all {len(ctx.episodes)} episodes, step 1 returns the observation of the reset again. After "
        f"`reset(seed={late[0].base.seed})`, another action at step {late[0].step + 1} first shows a step later."
    )
    return CheckResult(evidence, "Build the observation after the state is updated, not before.")
