"""Whether a seed and its actions give one episode: on a fresh copy, on a used one, and beside another."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from policygrad.diagnostics.audit import introspection
from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.episodes import Difference, Episode, first_difference
from policygrad.diagnostics.audit.findings import CannotCheck, CheckResult
from policygrad.diagnostics.audit.introspection import Values, changed, generator_states, own_values, shared_values
from policygrad.diagnostics.audit.player import Crash
from policygrad.envs.global_rng import globals_kept

OWN_STATE = "Make that state anew in `reset`, on `self`. Copy an array or list that you start from."
RESET_ALL = "In `reset`, set everything that `step` changes. Copy an array or list that you start from."
REBUILD = "If episodes must repeat exactly, rebuild the simulator in `reset`."
USE_NP_RANDOM = "Call `super().reset(seed=seed)` first in `reset`, and draw every random number from `self.np_random`."
TWICE, FRESH_AND_USED = ("one time", "another"), ("in a fresh copy", "in a used one")


def shared_state(ctx: AuditContext) -> CheckResult | None:
    """Stepping one copy changes another."""
    if found := ctx.once(_replay_faults):
        if "shared_state" in found:
            return found["shared_state"]
        raise CannotCheck("it does not repeat an episode even alone")
    if ctx.player.factory.pure:
        return None
    if not ctx.player.factory.copyable:
        raise CannotCheck("it cannot be copied")
    with ctx.player.second_copy() as other:
        steps = max(3, min(ctx.budget.room() // 16, 200))
        for episode in sorted(ctx.episodes[:12], key=len)[-2:]:
            if (difference := _disturbance(ctx, other, episode, steps)) and not difference.slight:
                return _shared(ctx, other, episode, steps, difference)
    return None


def incomplete_reset(ctx: AuditContext) -> CheckResult | None:
    """An episode depends on the ones before it."""
    return ctx.once(_replay_faults).get("incomplete_reset")


def unseeded(ctx: AuditContext) -> CheckResult | None:
    """The same seed and actions give another episode."""
    if found := ctx.once(_replay_faults):
        return found.get("unseeded")
    return ctx.once(_global_draws) or _forgotten_seed(ctx)


def _replay_faults(ctx: AuditContext) -> dict[str, CheckResult]:
    """Replays episodes of the survey's much used copy on fresh ones, and tells the cause of the first that differs."""
    player, names = ctx.player, ctx.features.names
    if ctx.crash and (fault := _crash_when_used(ctx, ctx.crash)):
        return fault
    room = ctx.budget.room()
    steps, slight = max(3, room // 10), {}
    samples = _samples(ctx, count=int(np.clip(room // 500, 5, 24)))
    used = {episode: player.values_after(episode, 0) for episode in samples}
    for compared, episode in enumerate(samples):
        if compared and ctx.budget.room() < room // 2:
            break
        try:
            player.renew()
            difference = first_difference(fresh := player.replay(episode, steps), episode, names)
        except OutOfBudget:
            if compared:
                break
            raise
        if difference and not difference.slight:
            return _cause(ctx, fresh, difference, used[episode])
        if difference:
            evidence = f"{_same_actions(episode, difference, 'once', 'later')} That is as small as rounding."
            slight = {"unseeded": CheckResult(evidence, REBUILD, problem=False, minor=True)}
    return slight


def _samples(ctx: AuditContext, count: int) -> list[Episode]:
    """Late episodes have the most behind them, and eventful ones depend on the most."""
    late = ctx.episodes[len(ctx.episodes) // 2 :]
    eventful = sorted(late, key=lambda episode: -len(np.unique(episode.rewards)) - episode.terminated)
    extremes = [pick(ctx.episodes, key=Episode.earned) for pick in (max, min)]
    mixed = [episode for pair in zip(reversed(late), eventful) for episode in pair]
    return list(dict.fromkeys([mixed[0], *extremes, *mixed]))[:count]


def _cause(ctx: AuditContext, fresh: Episode, difference: Difference, used: Values) -> dict[str, CheckResult]:
    """Which of the three faults made a fresh copy differ from the used one, whose attributes at the reset are given."""
    player, names, steps = ctx.player, ctx.features.names, difference.step + 20
    twice = _same_actions(fresh, difference, *TWICE)
    player.renew()
    values, at_reset = player.values_after(fresh, 0), generator_states(player.env)
    player.renew()
    repeats, after = [player.replay(fresh, steps)], generator_states(player.env)
    player.replay(fresh, 0)
    for name, state in generator_states(player.env).items():
        is_drawn_from = after.get(name) != at_reset.get(name) or state != after.get(name)
        if is_drawn_from and state != at_reset.get(name):
            return {"unseeded": CheckResult(f"{twice} The seed does not set the generator `{name}`.", USE_NP_RANDOM)}
    on_one_copy = first_difference(repeats[0], player.replay(fresh, steps), names)
    with contextlib.suppress(OutOfBudget):
        for _ in range(4):
            player.renew()
            repeats.append(player.replay(fresh, steps))
    among_fresh = any(first_difference(fresh, repeat, names) for repeat in repeats)
    left_over, shared = changed(values, used), _shared_changes(ctx, player.env)
    if shared and player.renewable and (among_fresh or not left_over):
        evidence = _same_actions(fresh, difference, "in a new copy", "in an earlier one")
        return {"shared_state": CheckResult(evidence + shared, OWN_STATE)}
    if among_fresh or not (left_over or on_one_copy or player.renewable):
        when = "" if on_one_copy else " Each copy agrees with itself, so it may be the constructor that draws."
        return {"unseeded": CheckResult(twice + when + _attributes(values, used, TWICE), USE_NP_RANDOM)}
    copies = FRESH_AND_USED if player.renewable else TWICE
    evidence = f"{_same_actions(fresh, difference, *copies)} Something survives `reset`."
    if player.renewable and difference.step and not left_over and introspection.holds_an_engine(player.env):
        doubt = "No attribute differs, so it is inside the simulator, where a solver's order alone can do this."
        return {"incomplete_reset": CheckResult(f"{evidence} {doubt}", REBUILD, problem=False, minor=True)}
    return {"incomplete_reset": CheckResult(evidence + _attributes(values, used, copies), RESET_ALL)}


def _crash_when_used(ctx: AuditContext, crash: Crash) -> dict[str, CheckResult] | None:
    """An episode that fails on the used copy each time, and never on a fresh one."""
    player = ctx.player
    if not player.renewable:
        return None
    used = own_values(player.env)
    try:
        player.play(crash.seed, crash.actions)
        return None
    except Crash:
        player.renew()
    player.play(crash.seed, crash.actions)
    evidence = f"A used copy fails {crash.moment}: {crash.cause}. A fresh copy takes the same actions with no error."
    named = _attributes(own_values(player.env), used, FRESH_AND_USED)
    return {"incomplete_reset": CheckResult(evidence + named, RESET_ALL)}


def _same_actions(episode: Episode, difference: Difference, first: str, second: str) -> str:
    return f"After `reset(seed={episode.seed})` and the same actions, {difference.describe(first, second)}."


def _attributes(first: Values, second: Values, labels: tuple[str, str]) -> str:
    """Sentences on up to two attributes that differ."""

    def show(value: Any) -> str:
        if isinstance(value, str):
            return repr(value[:40])  # a shared page hides what is quoted
        return "not set" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    names = changed(first, second)
    in_both = [name for name in names if name in first and name in second]
    return "".join(
        f" `{name}` is {show(first.get(name))} {labels[0]} and {show(second.get(name))} {labels[1]}."
        for name in (in_both or names)[:2]
    )


def _shared_changes(ctx: AuditContext, env: Any) -> str:
    """A sentence on the class attributes and globals that have changed in the audit. Empty if none has."""
    names = changed(ctx.player.shared_at_start, shared_values(env))
    return f" All copies share {' and '.join(f'`{name}`' for name in names[:2])}, which changed." if names else ""


def _disturbance(
    ctx: AuditContext, other: Any, episode: Episode, steps: int, guard: Callable[[], Any] = contextlib.nullcontext
) -> Difference | None:
    """Replays the episode while another copy plays its own, a step each in turn."""
    columns, plan, read_mask = ctx.action_columns, ctx.random_plan(steps), ctx.action_columns.mask_reader(other)
    latest: Any = None

    def take_turns(step: int, *_: Any) -> np.ndarray:
        nonlocal latest
        ctx.budget.spend()
        with guard():
            observation, info = latest or other.reset(seed=(episode.seed or 0) + step + 1)
            mask = read_mask(observation, info)
            action = plan[step] if mask is None else columns.legal(plan[step], mask, step)
            ctx.budget.env_steps += 1
            observation, _, terminated, truncated, info = other.step(columns.decode(action))
        latest = None if terminated or truncated else (observation, info)
        return episode.actions[step]

    alone = ctx.player.replay(episode, steps)
    try:
        return first_difference(alone, ctx.player.replay(episode, steps, choose=take_turns), ctx.features.names)
    except Crash as crash:
        if not _shared_changes(ctx, other):
            raise CannotCheck(f"two copies cannot run side by side ({crash.cause})") from None
        return Difference(len(crash.actions), "the episode", "going on", f"failing ({crash.cause})")


def _shared(ctx: AuditContext, other: Any, episode: Episode, steps: int, difference: Difference) -> CheckResult | None:
    evidence = _same_actions(episode, difference, "alone", "when a second copy steps in between")
    if _disturbance(ctx, other, episode, steps, globals_kept):
        return CheckResult(evidence + _shared_changes(ctx, other), OWN_STATE)
    if ctx.once(_global_draws):
        return None
    return CheckResult(f"{evidence} Both seed and draw from a global generator.", USE_NP_RANDOM, minor=True)


def _global_draws(ctx: AuditContext) -> CheckResult | None:
    """Every other experiment seeds the global generators as training does. This one seeds them differently."""
    player, steps = ctx.player, max(3, ctx.budget.room() // 8)
    player.renew(global_seed=1)
    for episode in sorted(ctx.episodes[:24], key=len)[-3:]:
        other = player.replay(episode, steps, global_seed=(episode.seed or 0) + 1)
        if (difference := first_difference(episode, other, ctx.features.names)) and not difference.slight:
            player.renew()
            evidence = (
                f"{_same_actions(episode, difference, *TWICE)} It draws from a global generator, such as `np.random` "
                "or `random`. Training seeds those, so a run repeats, but a seed no longer names an episode, and two "
                "policies are not scored on the same ones."
            )
            return CheckResult(evidence, USE_NP_RANDOM, minor=True)
    player.renew()
    return None


def _forgotten_seed(ctx: AuditContext) -> CheckResult | None:
    """Training gives a seed to the first reset only."""
    seed, plan, seconds = next(ctx.seeds), ctx.random_plan(10), []
    for _ in range(2):
        ctx.player.play(seed, plan)
        seconds.append(ctx.player.play(None, plan))
    difference = first_difference(seconds[0], seconds[1], ctx.features.names)
    if not difference or difference.slight:
        return None
    evidence = f"After `reset(seed={seed})` and then `reset()`, {difference.describe(*TWICE)}."
    fix = "Runs will not repeat. Keep the generator when `seed` is None, as `super().reset(seed=seed)` does."
    return CheckResult(evidence, fix, problem=False, minor=True)
