"""Whether chance makes episodes differ, where the task has any."""

import sys
from types import FrameType
from typing import Any

import numpy as np

from policygrad.diagnostics.audit import introspection
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.episodes import Episode, first_difference
from policygrad.diagnostics.audit.findings import CheckResult

TRIES = 8
CONSTRUCTORS = {"default_rng", "RandomState", "Random"}
LIBRARIES = ("numpy", "gymnasium", "random", "jax", "policygrad")
FIX = "Pass on the seed that `reset` is given, `super().reset(seed=seed)`, and seed nothing with a constant."


def same_episode(ctx: AuditContext) -> CheckResult | None:
    """The task draws random numbers, yet every seed gives the same episode."""
    plan = ctx.random_plan(int(np.clip(ctx.budget.room() // (4 * TRIES), 1, ctx.horizon)))
    seeds = [next(ctx.seeds) for _ in range(TRIES)]
    if first := _always(ctx, seeds, plan):
        if not (cause := _fixed_generator(ctx, seeds[:2], plan)):
            return None  # a puzzle with no chance in it
        return CheckResult(f"Seeds {seeds[0]} to {seeds[-1]} give {_describe(ctx, first)}. {cause}", FIX)
    if not (first := _always(ctx, [None] * TRIES, plan)) or not _returns_to_one_state(ctx, plan):
        return None
    evidence = (
        f"Seeds give different episodes, but {TRIES} calls of `reset()` with no seed give {_describe(ctx, first)}. "
        "Training seeds only the first reset, so it would see this one episode from then on."
    )
    return CheckResult(evidence, "Make None the default of `seed`, and do not seed again when it is None.")


def _always(ctx: AuditContext, seeds: list[Any], plan: np.ndarray) -> Episode | None:
    """The one episode that all of these seeds give, if they do."""
    first = ctx.player.play(seeds[0], plan)
    differs = any(first_difference(first, ctx.player.play(seed, plan), ctx.features.names) for seed in seeds[1:])
    return None if differs else first


def _describe(ctx: AuditContext, episode: Episode) -> str:
    return (
        f"the same {len(episode)} steps for the same actions: {ctx.features.names[0]} always starts at "
        f"{episode.observations[0, 0]:.4g}, and the return is {episode.earned():.4g}"
    )


def _returns_to_one_state(ctx: AuditContext, plan: np.ndarray) -> bool:
    """Episodes can agree by luck where chance is rare, but then a generator has moved on."""
    states = []
    for _ in range(2):
        ctx.player.play(None, plan)
        states.append(introspection.all_generator_states(ctx.player.env))
    return states[0] == states[1]


def _fixed_generator(ctx: AuditContext, seeds: list[int], plan: np.ndarray) -> str | None:
    """Names a generator that each episode draws from, and that the seed has no say in."""
    player, old = ctx.player, introspection.held_generators(ctx.player.env)
    player.play(seeds[0], plan[:0])
    at_reset = introspection.all_generator_states(ctx.player.env)
    makers, first_locals = _local_generators(ctx, seeds[0], plan)
    first = introspection.all_generator_states(ctx.player.env)
    _, second_locals = _local_generators(ctx, seeds[1], plan)
    second, held = introspection.all_generator_states(ctx.player.env), introspection.held_generators(player.env)
    for name in (name for name in first if first[name] == second.get(name)):
        is_renewed = name not in held or held[name] is not old.get(name) or first[name] != at_reset.get(name)
        if is_renewed and not introspection.is_unused(held.get(name)):
            return f"It draws from `{name}`, which is in the same state whatever the seed."
    follows_seed = first_locals != second_locals or any(first[n] != second[n] for n in held if n != "np_random")
    if makers and not follows_seed:
        return f"`{makers[0]}` makes a generator of its own, which the seed has no say in."
    return None


def _local_generators(ctx: AuditContext, seed: int, plan: np.ndarray) -> tuple[list[str], list[int]]:
    """Plays an episode, and gives the functions that make a generator and the states of their local ones."""
    makers: list[str] = []
    states: list[int] = []

    def look(frame: FrameType, event: str, _: Any) -> None:
        is_own = not frame.f_globals.get("__name__", "").startswith(tuple(f"{name}." for name in LIBRARIES))
        if event == "return" and is_own and CONSTRUCTORS & set(frame.f_code.co_names):
            makers.append(frame.f_code.co_qualname)
            found = [value for value in frame.f_locals.values() if isinstance(value, introspection.GENERATORS)]
            states.extend(map(introspection.state_of, found))

    is_free = sys.getprofile() is None
    try:
        if is_free:
            sys.setprofile(look)
        ctx.player.play(seed, plan)
    finally:
        if is_free:
            sys.setprofile(None)
    return makers, states
