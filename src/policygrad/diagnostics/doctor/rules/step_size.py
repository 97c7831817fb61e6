"""Causes in the size of the policy's steps."""

import math

import numpy as np

from policygrad.diagnostics.doctor.cures import larger_steps, smaller_steps
from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.run_stats import Family, RunStats

# Below this norm, Adam's epsilon outweighs the gradient of a small network, and its steps shrink with it.
ADAM_FLOOR = 3e-4


def actor_starved(run: RunStats) -> Symptom | None:
    """A shared gradient clip starves the actor"""
    if run.settings.get("joint_clip") is False:
        return None
    actor, critic = run.typical("actor_grad_norm", 0, 0.7), run.typical("critic_grad_norm", 0, 0.7)
    if not run.is_on("joint_clip") or run.settings.get("max_grad_norm") is None or run.at_ceiling:
        return None
    if not critic > 1000 * actor > 0:
        return None
    left = actor * run.setting("max_grad_norm") / critic
    if left > (ADAM_FLOOR / 10 if run.did_well else ADAM_FLOOR):
        return None
    return Symptom(
        f"The critic's gradient norm is {critic:,.0f} and the actor's {actor:.2g}. One clip scales both, which leaves "
        "the actor almost nothing. The critic's is that large because its targets are.",
        {"normalize_rewards": True, "joint_clip": False},
        faint=left > ADAM_FLOOR / 10,
    )


def step_too_large(run: RunStats) -> Symptom | None:
    """The steps are too large"""
    if run.family == Family.Q_LEARNING:
        change = run.typical("weight_change", 0, 0.2, quantile=0.9)
        evidence = f"One update moves the average weight by {change:.2g}, about as much as its own size."
        return Symptom(evidence, smaller_steps(run)) if change > 0.03 and not run.at_ceiling else None
    kl = _kl(run)
    largest, usual = float(np.nanmax(kl)), run.typical(kl, 0, 0.5)
    if run.at_ceiling or not (usual > 0.1 or (largest > 0.15 and not run.did_well)):
        return None
    cures = smaller_steps(run)
    if run.settings.get("clip_range") is not None and run.setting("clip_range") > 0.5:
        cures = {"clip_range": 0.2} if run.typical("clip_fraction") < 0.3 else cures
    step = run.series("steps")[np.nanargmax(kl)]
    return Symptom(
        f"The update near step {step:,.0f} moved the policy by a KL of {largest:.2g}, and a typical one by "
        f"{usual:.2g}. Sound updates stay near 0.01.",
        cures,
        faint=not (largest > 1 or usual > 0.1) or run.began_narrow,  # a narrow Gaussian makes any step large
    )


def step_too_small(run: RunStats) -> Symptom | None:
    """The steps are too small"""
    if run.family == Family.Q_LEARNING:
        change = run.typical("weight_change", 0, 0.1)
        evidence = f"One update moves the average weight by only {change:.1g}."
        stuck = change < 2e-4 and not run.at_ceiling
        return Symptom(evidence, looser_clip(run) or larger_steps(run)) if stuck else None
    kl = _kl(run)
    usual = run.typical(kl, 0, 0.5, quantile=0.75)
    path = float(np.nanmean(np.sqrt(2 * kl))) * run.updates
    if usual > 5e-4 or path / run.steps > 1.5e-5 or run.at_ceiling:
        return None
    planned = path * max(1, run.settings.get("steps", 0) / run.steps)
    if planned > 2 and not math.isclose(run.typical(run.randomness, 0.9), run.randomness[0], rel_tol=0.05):
        return None
    if planned > 5 or (run.did_well and not run.starts_fresh):
        return None
    evidence = f"An update moves the policy by a KL of only {usual:.1g}, and all of them together hardly at all."
    if "clip_fraction" in run.history and (clipped := run.typical("clip_fraction", 0, 0.5)) > 0.1:
        return Symptom(f"{evidence} Yet {clipped:.0%} of the samples hit the ratio clip.", {"clip_range": 0.2})
    if cure := looser_clip(run):
        return Symptom(f"{evidence} The gradient clip cuts the gradient to less than Adam can see.", cure)
    if "actor_grad_norm" in run.history and run.typical("actor_grad_norm") < ADAM_FLOOR:
        cures = {"normalize_advantages": True, "normalize_rewards": True} | larger_steps(run)
        return Symptom(f"{evidence} The gradient itself is smaller than Adam can see.", cures)
    return Symptom(evidence, larger_steps(run))


def _kl(run: RunStats) -> np.ndarray:
    """The KL adds up over an action's entries, and learning bears more of it with more of them."""
    return np.maximum(run.series("kl"), 0) / math.sqrt(run.action_size)


def looser_clip(run: RunStats) -> dict[str, float]:
    clip = run.settings.get("max_grad_norm")
    if clip is None or run.uses("max_kl") or "actor_grad_norm" not in run.history:
        return {}
    return {"max_grad_norm": 0.5} if clip < min(ADAM_FLOOR, run.typical("actor_grad_norm")) else {}
