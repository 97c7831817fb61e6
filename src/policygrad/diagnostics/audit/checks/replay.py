"""Whether a seed and its actions give one episode: on a fresh copy, on a used one, and beside another."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from policygrad.diagnostics.audit import attributes
from policygrad.diagnostics.audit.bench import Crash
from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.episodes import Difference, Episode, first_difference
from policygrad.diagnostics.audit.findings import CannotCheck, Symptom
from policygrad.diagnostics.audit.lab import Lab
from policygrad.envs.global_rng import globals_kept

OWN_STATE = "Make that state anew in `reset`, on `self`. Copy an array or list that you start from."
RESET_ALL = "In `reset`, set everything that `step` changes. Copy an array or list that you start from."
REBUILD = "If episodes must repeat exactly, rebuild the simulator in `reset`."
USE_NP_RANDOM = "Call `super().reset(seed=seed)` first in `reset`, and draw every random number from `self.np_random`."


class Inside(NamedTuple):
    """What a copy holds just after a seeded reset."""

    values: attributes.Values
    generators: dict[str, int]


def shared_state(lab: Lab) -> Symptom | None:
    """Stepping one copy changes another."""
    if found := lab.once(_replay_faults):
        if "shared_state" in found:
            return found["shared_state"]
        raise CannotCheck("it does not repeat an episode even alone")
    if lab.bench.subject.pure:
        return None
    if not lab.bench.subject.copyable:
        raise CannotCheck("it cannot be copied")
    with lab.bench.second_copy() as other:
        steps = max(3, min(lab.budget.room() // 16, 200))
        for episode in sorted(lab.episodes[:12], key=len)[-2:]:
            if (difference := _disturbance(lab, other, episode, steps)) and not difference.slight:
                return _shared(lab, other, episode, steps, difference)
    return None


def incomplete_reset(lab: Lab) -> Symptom | None:
    """An episode depends on the ones before it."""
    return lab.once(_replay_faults).get("incomplete_reset")


def unseeded(lab: Lab) -> Symptom | None:
    """The same seed and actions give another episode."""
    if found := lab.once(_replay_faults):
        return found.get("unseeded")
    return lab.once(_global_draws) or _forgotten_seed(lab)


def _replay_faults(lab: Lab) -> dict[str, Symptom]:
    """Replays episodes of the survey's much used copy on fresh ones, and tells the cause of the first that differs."""
    bench, names = lab.bench, lab.features.names
    if lab.crash and (fault := _crash_when_used(lab, lab.crash)):
        return fault
    room = lab.budget.room()
    steps, slight = max(3, room // 10), {}
    samples = _samples(lab, count=int(np.clip(room // 500, 5, 24)))
    used = {episode: _inside(lab, episode.seed) for episode in samples}
    for compared, episode in enumerate(samples):
        if compared and lab.budget.room() < room // 2:
            break
        try:
            bench.renew()
            difference = first_difference(fresh := bench.replay(episode, steps), episode, names)
        except OutOfBudget:
            if compared:
                break
            raise
        if difference and not difference.slight:
            return _cause(lab, fresh, difference, used[episode])
        if difference:
            evidence = f"After `reset(seed={episode.seed})` and the same actions, {difference.told('once', 'later')}."
            slight = {
                "unseeded": Symptom(f"{evidence} That is as small as rounding.", REBUILD, problem=False, minor=True)
            }
    return slight


def _samples(lab: Lab, count: int) -> list[Episode]:
    """Late episodes have the most behind them, and eventful ones depend on the most."""
    late = lab.episodes[len(lab.episodes) // 2 :]
    eventful = sorted(late, key=lambda episode: -len(np.unique(episode.rewards)) - episode.terminated)
    extremes = [pick(lab.episodes, key=Episode.earned) for pick in (max, min)]
    mixed = [episode for pair in zip(reversed(late), eventful) for episode in pair]
    return list(dict.fromkeys([mixed[0], *extremes, *mixed]))[:count]


def _inside(lab: Lab, seed: int | None) -> Inside:
    lab.bench.play(seed, lab.plan(0))
    return Inside(attributes.own_values(lab.bench.env), attributes.generator_states(lab.bench.env))


def _cause(lab: Lab, fresh: Episode, difference: Difference, used: Inside) -> dict[str, Symptom]:
    bench, names = lab.bench, lab.features.names
    steps, start = difference.step + 20, f"After `reset(seed={fresh.seed})` and the same actions"
    twice = f"{start}, {difference.told('one time', 'another')}."
    bench.renew()
    inside = _inside(lab, fresh.seed)
    bench.renew()
    repeats = [bench.replay(fresh, steps)]
    after = attributes.generator_states(bench.env)
    again = _inside(lab, fresh.seed)
    for name, state in again.generators.items():
        is_drawn_from = after.get(name) != inside.generators.get(name) or state != after.get(name)
        if is_drawn_from and state != inside.generators.get(name):
            return {"unseeded": Symptom(f"{twice} The seed does not set the generator `{name}`.", USE_NP_RANDOM)}
    on_one_copy = first_difference(repeats[0], bench.replay(fresh, steps), names)
    with contextlib.suppress(OutOfBudget):
        for _ in range(4):
            bench.renew()
            repeats.append(bench.replay(fresh, steps))
    among_fresh = next(filter(None, (first_difference(fresh, repeat, names) for repeat in repeats)), None)
    left_over = attributes.changed(inside.values, used.values)
    shared = attributes.changed(bench.shared_at_start, attributes.shared_values(bench.env))
    if shared and bench.renewable and (among_fresh or not left_over):
        evidence = f"{start}, {difference.told('in a new copy', 'in an earlier one')}. {_shared_names(shared)}"
        return {"shared_state": Symptom(evidence, OWN_STATE)}
    if among_fresh or not (left_over or on_one_copy or bench.renewable):
        when = "" if on_one_copy else " Each copy agrees with itself, so it may be the constructor that draws."
        return {
            "unseeded": Symptom(twice + when + _values(left_over, inside, used, "one time", "another"), USE_NP_RANDOM)
        }
    copies = ("in a fresh copy", "in a used one") if bench.renewable else ("one time", "another")
    evidence = f"{start}, {difference.told(*copies)}. Something survives `reset`."
    if bench.renewable and difference.step and not left_over and attributes.holds_an_engine(bench.env):
        doubt = "No attribute differs, so it is inside the simulator, where a solver's order alone can do this."
        return {"incomplete_reset": Symptom(f"{evidence} {doubt}", REBUILD, problem=False, minor=True)}
    return {"incomplete_reset": Symptom(evidence + _values(left_over, inside, used, *copies), RESET_ALL)}


def _crash_when_used(lab: Lab, crash: Crash) -> dict[str, Symptom] | None:
    """An episode that fails on the used copy each time, and never on a fresh one."""
    bench = lab.bench
    if not bench.renewable:
        return None
    values = attributes.own_values(bench.env)
    try:
        bench.play(crash.seed, crash.actions)
        return None
    except Crash:
        bench.renew()
    bench.play(crash.seed, crash.actions)
    fresh = attributes.own_values(bench.env)
    copies = ("in the fresh copy", "in the used one")
    evidence = f"A used copy fails {crash.moment}: {crash.cause}. A fresh copy takes the same actions with no error."
    named = _values(attributes.changed(fresh, values), Inside(fresh, {}), Inside(values, {}), *copies)
    return {"incomplete_reset": Symptom(evidence + named, RESET_ALL)}


def _values(names: list[str], first: Inside, second: Inside, *labels: str) -> str:
    def show(inside: Inside, name: str) -> str:
        value = inside.values.get(name)
        if isinstance(value, str):
            return repr(value[:40])  # a shared page hides what is quoted
        return "not set" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    in_both = [name for name in names if name in first.values and name in second.values]
    return "".join(
        f" `{name}` is {show(first, name)} {labels[0]} and {show(second, name)} {labels[1]}."
        for name in (in_both or names)[:2]
    )


def _shared_names(names: list[str]) -> str:
    return f"All copies share {' and '.join(f'`{name}`' for name in names[:2])}, which changed." if names else ""


def _disturbance(
    lab: Lab, other: Any, episode: Episode, steps: int, guard: Callable[[], Any] = contextlib.nullcontext
) -> Difference | None:
    """Replays the episode while another copy plays its own, a step each in turn."""
    controls, plan, read_mask = lab.controls, lab.plan(steps), lab.controls.mask_reader(other)
    latest: Any = None

    def take_turns(step: int, *_: Any) -> np.ndarray:
        nonlocal latest
        lab.budget.spend()
        with guard():
            observation, info = latest or other.reset(seed=(episode.seed or 0) + step + 1)
            mask = read_mask(observation, info)
            action = plan[step] if mask is None else controls.legal(plan[step], mask, step)
            lab.budget.env_steps += 1
            observation, _, terminated, truncated, info = other.step(controls.decode(action))
        latest = None if terminated or truncated else (observation, info)
        return episode.actions[step]

    alone = lab.bench.replay(episode, steps)
    try:
        return first_difference(alone, lab.bench.replay(episode, steps, steer=take_turns), lab.features.names)
    except Crash as crash:
        if not attributes.changed(lab.bench.shared_at_start, attributes.shared_values(other)):
            raise CannotCheck(f"two copies cannot run side by side ({crash.cause})") from None
        return Difference(len(crash.actions), "the episode", "going on", f"failing ({crash.cause})")


def _shared(lab: Lab, other: Any, episode: Episode, steps: int, difference: Difference) -> Symptom | None:
    told = difference.told("alone", "when a second copy steps in between")
    evidence = f"After `reset(seed={episode.seed})` and the same actions, {told}."
    if _disturbance(lab, other, episode, steps, globals_kept):
        shared = attributes.changed(lab.bench.shared_at_start, attributes.shared_values(other))
        return Symptom(f"{evidence} {_shared_names(shared)}".strip(), OWN_STATE)
    if lab.once(_global_draws):
        return None
    return Symptom(f"{evidence} Both seed and draw from a global generator.", USE_NP_RANDOM, minor=True)


def _global_draws(lab: Lab) -> Symptom | None:
    """Every other experiment seeds the global generators as training does. This one seeds them differently."""
    bench, steps = lab.bench, max(3, lab.budget.room() // 8)
    bench.renew(global_seed=1)
    for episode in sorted(lab.episodes[:24], key=len)[-3:]:
        other = bench.replay(episode, steps, global_seed=(episode.seed or 0) + 1)
        if (difference := first_difference(episode, other, lab.features.names)) and not difference.slight:
            bench.renew()
            evidence = (
                f"After `reset(seed={episode.seed})` and the same actions, {difference.told('one time', 'another')}. "
                "It draws from a global generator, such as `np.random` or `random`. Training seeds those, so a run "
                "repeats, but a seed no longer names an episode, and two policies are not scored on the same ones."
            )
            return Symptom(evidence, USE_NP_RANDOM, minor=True)
    bench.renew()
    return None


def _forgotten_seed(lab: Lab) -> Symptom | None:
    """Training gives a seed to the first reset only."""
    seed, plan, seconds = next(lab.seeds), lab.plan(10), []
    for _ in range(2):
        lab.bench.play(seed, plan)
        seconds.append(lab.bench.play(None, plan))
    difference = first_difference(seconds[0], seconds[1], lab.features.names)
    if not difference or difference.slight:
        return None
    evidence = f"After `reset(seed={seed})` and then `reset()`, {difference.told('one time', 'another')}."
    fix = "Runs will not repeat. Keep the generator when `seed` is None, as `super().reset(seed=seed)` does."
    return Symptom(evidence, fix, problem=False, minor=True)
