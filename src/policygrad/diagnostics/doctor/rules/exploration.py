"""Causes in how much, or how little, the policy explores."""

import numpy as np

from policygrad.diagnostics.doctor.facts import Facts
from policygrad.diagnostics.doctor.symptom import Symptom, graded, lower, more_steps, restored, step_size


def no_reward(facts: Facts) -> Symptom | None:
    """No reward was ever seen"""
    if np.nanmax(facts.series("reward_std")) > 0 or np.ptp(facts.series("reward_mean")) > 0:
        return None
    if "return" in facts.history:
        varied = np.ptp(facts.curve) > 0 or np.nanmax(facts.series("return_std")) > 1e-9
    else:  # episodes that end early score differently, though none has been counted yet
        varied = facts.typical("reward_mean") != 0 and np.nanmax(facts.series("reward_event_rate")) > 0
    if varied or facts.at_ceiling:
        return None
    return Symptom(
        f"Every one of {facts.steps:,} steps paid {facts.typical('reward_mean'):g}, and no episode did better than "
        "another, so there was nothing to learn from. Noise that persists over steps reaches further; so does a "
        "reward for progress.",
        {"noise_correlation": 0.9} | more_steps(facts),
        # A sound critic learns a steady cost first where it has been, which itself drives the policy elsewhere.
        faint=facts.typical("reward_mean") != 0,
    )


def playing_safe(facts: Facts) -> Symptom | None:
    """The policy avoids penalties, and never finishes"""
    cost, varied_once = facts.typical("reward_mean", 0.5), np.nanmax(facts.series("reward_std")) > 0
    # An update of a few steps seldom holds a rare reward, so there nearly all of them must lack one.
    spread = facts.typical("reward_std", 0.5, quantile=0.98 if facts.has_q_critics else 0.5)
    if not (varied_once and cost < 0 and spread == 0) or facts.updates < 10:
        return None
    lengths = facts.history["episode_length"][len(facts.history) // 2 :]
    lengths = lengths[np.isfinite(lengths)]
    if lengths.size and (np.ptp(lengths) > 0 or lengths[0] < np.nanmax(facts.history["episode_length"])):
        return None
    ending = "every episode ran to its full length" if lengths.size else "the episodes went on and on"
    return Symptom(
        f"In the second half of the run nearly every step paid {cost:g}, and {ending}. If the task has a goal, the "
        "policy does not find it. Noise that persists over steps reaches further.",
        {"noise_correlation": 0.9} | more_steps(facts),
        problem=not lengths.size,
    )


def too_random(facts: Facts) -> Symptom | None:
    """The entropy bonus keeps the policy too random"""
    if not facts.on_policy:
        return None
    first, last = facts.randomness[0], facts.typical(facts.randomness, 0.7)
    stays_high = last > 1.2 * first or last > 1.2 if facts.continuous else last > 0.6
    if not stays_high or facts.at_ceiling or (pull := facts.setting("entropy_coef") / facts.weight_size) < 0.04:
        return None
    state = (
        f"The spread went from {first:.2g} to {last:.2g}"
        if facts.continuous
        else f"Entropy ends at {last:.0%} of its maximum"
    )
    return Symptom(
        f"{state}, while the bonus pulls with {pull:.2g} of the advantages' strength.",
        {"normalize_advantages": True} if facts.weight_size < 0.1 else {"entropy_coef": 0.0},
        problem=not facts.did_well,
    )


def saturated_actions(facts: Facts) -> Symptom | None:
    """The actions are stuck at their bounds"""
    if not facts.continuous and (facts.ours or "max_entropy" in facts.history):
        return None
    if not (share := facts.typical("saturation", 0.4)) > 0.6 or facts.at_ceiling:
        return None
    from_the_start = facts.series("saturation")[0] > 0.5
    if not from_the_start and (facts.did_well or facts.has_q_critics):  # some tasks are best solved at full power
        return None
    return Symptom(
        f"{share:.0%} of the sampled actions lie at the bounds or past them, where they are all alike"
        f"{', and that was so from the start' if from_the_start else ''}.",
        {"initial_spread": 0.6} if from_the_start else lower(facts, step_size(facts)),
        problem=not facts.did_well or share > 0.85,
        faint=not from_the_start,
    )


def exploration_collapse(facts: Facts) -> Symptom | None:
    """Exploration vanished too early"""
    if facts.has_q_critics and facts.began_narrow:
        evidence = f"From the start the spread was {facts.randomness[0]:.2g}, so the warm-up showed the critics little."
        return graded(facts, evidence, restored(facts, "initial_spread"), clear=facts.settings["spread"] == "fixed")
    if not facts.on_policy:
        return None
    first, early = facts.randomness[0], facts.typical(facts.randomness, 0.1, 0.2)
    if facts.at_ceiling:
        return None
    if facts.began_narrow:
        evidence = f"From the start the spread was {first:.2g} of the action's half range, too little to find anything."
        return Symptom(evidence, {"initial_spread": 0.6}, problem=not facts.did_well or first < 0.03)
    cliff = float(np.nanmax(-np.diff(facts.randomness), initial=0)) / max(first, 1e-9)
    if facts.did_well or not (early < 0.05 * first or (cliff > 0.5 and facts.updates == len(facts.history))):
        return None
    return Symptom(
        f"The policy's randomness fell from {first:.2g} to {early:.2g} in the first fifth of the run, "
        "before it was good.",
        lower(facts, step_size(facts)),
        faint=True,
    )
