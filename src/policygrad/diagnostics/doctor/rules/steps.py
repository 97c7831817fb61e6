"""Causes in the size of the policy's steps."""

import math

import numpy as np

from policygrad.diagnostics.doctor import pace
from policygrad.diagnostics.doctor.facts import Facts
from policygrad.diagnostics.doctor.symptom import Symptom, graded, higher, lower, step_size

# Below this norm, Adam's epsilon outweighs the gradient of a small network, and its steps shrink with it.
ADAM_FLOOR = 3e-4


def actor_starved(facts: Facts) -> Symptom | None:
    """A shared gradient clip starves the actor"""
    if facts.settings.get("joint_clip") is False or facts.has_q_critics:
        return None
    actor, critic = facts.typical("actor_grad_norm", 0, 0.7), facts.typical("critic_grad_norm", 0, 0.7)
    if facts.is_off("joint_clip") or facts.settings.get("max_grad_norm") is None or facts.at_ceiling:
        return None
    if not critic > 1000 * actor > 0:
        return None
    left = actor * facts.setting("max_grad_norm") / critic
    if left > (ADAM_FLOOR / 10 if facts.did_well else ADAM_FLOOR):
        return None
    return Symptom(
        f"The critic's gradient norm is {critic:,.0f} and the actor's {actor:.2g}. One clip scales both, which leaves "
        "the actor almost nothing. The critic's is that large because its targets are.",
        {"normalize_rewards": True, "joint_clip": False},
        faint=left > ADAM_FLOOR / 10,
    )


def step_too_large(facts: Facts) -> Symptom | None:
    """The steps are too large"""
    if facts.has_q_critics:
        return _hasty_actor(facts)
    if not facts.on_policy:
        change = facts.typical("weight_change", 0, 0.2, quantile=0.9)
        evidence = f"One update moves the average weight by {change:.2g}, about as much as its own size."
        return Symptom(evidence, lower(facts, "actor_lr")) if change > 0.03 and not facts.at_ceiling else None
    largest, usual = float(np.nanmax(facts.kl)), facts.typical(facts.kl, 0, 0.5)
    if facts.at_ceiling or not (usual > 0.1 or (largest > 0.15 and not facts.did_well)):
        return None
    cures = lower(facts, step_size(facts))
    if facts.uses("clip_range") and facts.settings.get("clip_range") is not None and facts.setting("clip_range") > 0.5:
        cures = {"clip_range": 0.2} if facts.typical("clip_fraction") < 0.3 else cures
    step = facts.series("steps")[np.nanargmax(facts.kl)]
    return Symptom(
        f"The update near step {step:,.0f} moved the policy by a KL of {largest:.2g}, and a typical one by "
        f"{usual:.2g}. Sound updates stay near 0.01.",
        cures,
        faint=not (largest > 1 or usual > 0.1) or facts.began_narrow,  # a narrow Gaussian makes any step large
    )


def step_too_small(facts: Facts) -> Symptom | None:
    """The steps are too small"""
    if facts.has_q_critics:
        return _slow_actor(facts)
    if not facts.on_policy:
        change = facts.typical("weight_change", 0, 0.1)
        evidence = f"One update moves the average weight by only {change:.1g}."
        stuck = change < 2e-4 and not facts.at_ceiling
        return Symptom(evidence, _clip_cure(facts) or higher(facts, "actor_lr")) if stuck else None
    usual = facts.typical(facts.kl, 0, 0.5, quantile=0.75)
    path = float(np.nanmean(np.sqrt(2 * facts.kl))) * facts.updates
    if usual > 5e-4 or path / facts.steps > 1.5e-5 or facts.at_ceiling:
        return None
    planned = path * max(1, facts.settings.get("steps", 0) / facts.steps)
    if planned > 2 and not math.isclose(facts.typical(facts.randomness, 0.9), facts.randomness[0], rel_tol=0.05):
        return None
    if planned > 5 or (facts.did_well and not pace.starts_fresh(facts)):
        return None
    evidence = f"An update moves the policy by a KL of only {usual:.1g}, and all of them together hardly at all."
    if "clip_fraction" in facts.history and (clipped := facts.typical("clip_fraction", 0, 0.5)) > 0.1:
        return Symptom(f"{evidence} Yet {clipped:.0%} of the samples hit the ratio clip.", {"clip_range": 0.2})
    if cure := _clip_cure(facts):
        return Symptom(f"{evidence} The gradient clip cuts the gradient to less than Adam can see.", cure)
    if "actor_grad_norm" in facts.history and facts.typical("actor_grad_norm") < ADAM_FLOOR:
        cures = {"normalize_advantages": True, "normalize_rewards": True} | higher(facts, step_size(facts))
        return Symptom(f"{evidence} The gradient itself is smaller than Adam can see.", cures)
    return Symptom(evidence, higher(facts, step_size(facts)))


def _hasty_actor(facts: Facts) -> Symptom | None:
    """By the rate, since an actor that it has thrown onto the bounds has no gradient, and hardly moves again."""
    if not pace.is_hasty(facts, "actor_lr") or not (largest := np.nanmax(facts.series("weight_change"))) > 0:
        return None
    rate = facts.setting("actor_lr")
    evidence = f"One update moved the actor's average weight by {largest:.2g}, where a fresh one is about 0.1."
    along = lower(facts, "critic_lr") if pace.is_hasty(facts, "critic_lr") else {}
    evidence += " The critics' rate is too high as well." * bool(along)
    clear = rate > 20 * pace.HASTY_RATE or not facts.beats_random
    return graded(facts, evidence, lower(facts, "actor_lr"), clear)._replace(along=along)


def _slow_actor(facts: Facts) -> Symptom | None:
    if _clip_cure(facts) and facts.typical(facts.series("weight_change") / facts.series("actor_lr")) < 0.3:
        evidence = "The gradient clip cuts the gradient to less than Adam can see, so the actor hardly moves."
        return graded(facts, evidence, _clip_cure(facts), clear=True)
    if not pace.is_slow(facts, "actor_lr"):
        return None
    reach = pace.actor_reach(facts)
    evidence = f"All of the actor's steps together can move a weight by {reach:.2g}, where a fresh one is about 0.1."
    along = higher(facts, "critic_lr") if pace.is_slow(facts, "critic_lr") else {}
    evidence += " The critics' rate is too low as well." * bool(along)
    return graded(facts, evidence, higher(facts, "actor_lr"), pace.leaves_actor_fresh(facts))._replace(along=along)


def _clip_cure(facts: Facts) -> dict[str, float]:
    clip = facts.settings.get("max_grad_norm")
    if clip is None or facts.uses("max_kl") or "actor_grad_norm" not in facts.history:
        return {}
    return {"max_grad_norm": 0.5} if clip < min(ADAM_FLOOR, facts.typical("actor_grad_norm")) else {}
