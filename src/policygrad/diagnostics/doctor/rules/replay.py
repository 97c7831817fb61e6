"""Causes in what is replayed, and how often."""

import math

from policygrad.diagnostics.doctor import pace
from policygrad.diagnostics.doctor.facts import Facts
from policygrad.diagnostics.doctor.symptom import Symptom, default, defaults_for_goals, graded, restored

# Enough to stop forgetting, and little enough to fit in memory with images.
AMPLE_REPLAY = 20_000


def no_hindsight(facts: Facts) -> Symptom | None:
    """A goal that is hardly ever reached, and no hindsight replay"""
    facts.require_rewards()
    has_hindsight = facts.has("hindsight")
    tells_success = not math.isnan(facts.success)
    if has_hindsight or (facts.success >= 0.5 if tells_success else facts.beats_random) or not facts.has_goals:
        return None
    outcome = f"{facts.success:.0%} of episodes succeed" if tells_success else "the return is that of chance"
    evidence = (
        f"The observation holds an achieved and a desired goal, and {outcome}. The setting hindsight learns from the "
        "goals that were reached instead"
    )
    if facts.on_policy or facts.has_memory:
        return Symptom(f"{evidence}, SAC or DQN, and no memory.", problem=False)
    symptom = graded(facts, f"{evidence}.", {"hindsight": True}, clear=not facts.success > 0.1)
    return symptom._replace(along=defaults_for_goals(facts))


def long_warmup(facts: Facts) -> Symptom | None:
    """The warm-up takes much of the run"""
    if (share := pace.warmup_share(facts)) < 0.45:
        return None
    evidence = f"The actor is held still for {share:.0%} of the run, and learns only in what is left."
    shorter = min(default(facts, "warmup_steps"), int(facts.setting("steps")) // 5)
    return graded(facts, evidence, {"warmup_steps": shorter}, clear=share > 0.7)


def too_few_gradient_steps(facts: Facts) -> Symptom | None:
    """There are too few gradient steps"""
    if facts.on_policy:
        return None
    usual, taken, reach = pace.usual_gradient_steps(facts), facts.setting("gradient_steps"), pace.actor_reach(facts)
    every = facts.setting("actor_every") if facts.has_q_critics else 1
    if 4 * taken <= usual:
        cures = {"gradient_steps": usual}
    elif facts.has_q_critics and every >= 4 * default(facts, "actor_every"):
        cures = restored(facts, "actor_every")
    else:
        return None
    evidence = (
        f"The policy takes one gradient step for every {pace.steps_per_update(facts) * every / taken:,.3g} steps "
        f"collected. All of them together can move a weight by {reach:.2g}, where a fresh one is about 0.1."
    )
    return graded(facts, evidence, cures, clear=pace.leaves_actor_fresh(facts))


def too_many_gradient_steps(facts: Facts) -> Symptom | None:
    """There are too many gradient steps"""
    if facts.on_policy or (per_step := facts.setting("gradient_steps") / pace.steps_per_update(facts)) < 8:
        return None
    replays = per_step * facts.setting("minibatch_size")
    evidence = (
        f"Each step is replayed about {replays:,.0f} times. That costs time, and lets the values fit the first steps "
        "so closely that they learn little from later ones."
    )
    return graded(facts, evidence, {"gradient_steps": pace.usual_gradient_steps(facts)}, clear=False)


def replay_too_small(facts: Facts) -> Symptom | None:
    """The replay forgets too soon"""
    if facts.on_policy:
        return None
    size, length = facts.setting("replay_size"), facts.typical(facts.history["episode_length"])
    if 3 * size > facts.setting("steps") or not (size < 2000 or size < 10 * length):
        return None
    episodes = f", or {size / length:.2g} episodes" if length > 0 else ""
    evidence = (
        f"It holds {size:,.0f} steps{episodes}. So the values forget what other actions led to, and follow the "
        "latest policy around."
    )
    larger = min(int(facts.setting("steps")), max(AMPLE_REPLAY, 10 * int(size)))
    return graded(facts, evidence, {"replay_size": larger}, clear=size < 400 or size < 3 * length)


def minibatch_too_small(facts: Facts) -> Symptom | None:
    """The minibatches are too small"""
    if facts.on_policy or (size := facts.setting("minibatch_size")) > 16:
        return None
    is_normalised = facts.has("batch_norm")
    also = ", and so are the moments that normalise the critics" if is_normalised else ""
    evidence = f"A gradient from {size:.0f} sample{'s' * (size > 1)} is mostly noise{also}."
    return graded(facts, evidence, restored(facts, "minibatch_size"), clear=is_normalised and size <= 4)


def stale_returns(facts: Facts) -> Symptom | None:
    """The targets hold many steps of older policies"""
    if not facts.has_q_critics:
        return None
    if (steps := min(facts.setting("n_steps"), facts.setting("rollout_steps"))) < 10:
        return None
    evidence = (
        f"A target sums {steps:.0f} replayed rewards. Older policies earned them, so the critics value an action by "
        "mistakes that this policy would no longer make."
    )
    return graded(facts, evidence, restored(facts, "n_steps"), clear=False)
