"""Causes in how much, or how little, the policy explores."""

import numpy as np

from policygrad.diagnostics.doctor.cures import more_steps, smaller_steps
from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.run_stats import RunStats


def no_reward(run: RunStats) -> Symptom | None:
    """No reward was ever seen"""
    if np.nanmax(run.series("reward_std")) > 0 or np.ptp(run.series("reward_mean")) > 0:
        return None
    if "return" in run.history:
        varied = np.ptp(run.curve) > 0 or np.nanmax(run.series("return_std")) > 1e-9
    else:  # episodes that end early score differently, though none has been counted yet
        varied = run.typical("reward_mean") != 0 and np.nanmax(run.series("reward_event_rate")) > 0
    if varied or run.at_ceiling:
        return None
    return Symptom(
        f"Every one of {run.steps:,} steps paid {run.typical('reward_mean'):g}, and no episode did better than "
        "another, so there was nothing to learn from. Noise that persists over steps reaches further; so does a "
        "reward for progress.",
        {"noise_correlation": 0.9} | more_steps(run),
        # A sound critic learns a steady cost first where it has been, which itself drives the policy elsewhere.
        faint=run.typical("reward_mean") != 0,
    )


def playing_safe(run: RunStats) -> Symptom | None:
    """The policy avoids penalties, and never finishes"""
    cost, varied_once = run.typical("reward_mean", 0.5), np.nanmax(run.series("reward_std")) > 0
    # A few steps seldom hold a rare reward, so short updates are pooled.
    spread = run.typical(run.binned("reward_std", max(run.steps // 1000, 2)), 0.5)
    if not (varied_once and cost < 0 and spread == 0) or run.updates < 10:
        return None
    lengths = run.history["episode_length"][len(run.history) // 2 :]
    lengths = lengths[np.isfinite(lengths)]
    if lengths.size and (np.ptp(lengths) > 0 or lengths[0] < np.nanmax(run.history["episode_length"])):
        return None
    ending = "every episode ran to its full length" if lengths.size else "the episodes went on and on"
    return Symptom(
        f"In the second half of the run nearly every step paid {cost:g}, and {ending}. If the task has a goal, the "
        "policy does not find it. Noise that persists over steps reaches further.",
        {"noise_correlation": 0.9} | more_steps(run),
        problem=not lengths.size,
    )


def too_random(run: RunStats) -> Symptom | None:
    """The entropy bonus keeps the policy too random"""
    first, last = run.randomness[0], run.typical(run.randomness, 0.7)
    stays_high = last > 1.2 * first or last > 1.2 if run.continuous else last > 0.6
    if not stays_high or run.at_ceiling or (pull := run.setting("entropy_coef") / run.weight_size) < 0.04:
        return None
    state = (
        f"The spread went from {first:.2g} to {last:.2g}"
        if run.continuous
        else f"Entropy ends at {last:.0%} of its maximum"
    )
    return Symptom(
        f"{state}, while the bonus pulls with {pull:.2g} of the advantages' strength.",
        {"normalize_advantages": True} if run.weight_size < 0.1 else {"entropy_coef": 0.0},
        problem=not run.did_well,
    )


def saturated_actions(run: RunStats) -> Symptom | None:
    """The actions are stuck at their bounds"""
    if not run.continuous and (run.ours or "max_entropy" in run.history):
        return None
    if not (share := run.typical("saturation", 0.4)) > 0.6 or run.at_ceiling:
        return None
    from_the_start = run.series("saturation")[0] > 0.5
    if not from_the_start and (run.did_well or run.has_q_critics):  # some tasks are best solved at full power
        return None
    return Symptom(
        f"{share:.0%} of the sampled actions lie at the bounds or past them, where they are all alike"
        f"{', and that was so from the start' if from_the_start else ''}.",
        {"initial_spread": 0.6} if from_the_start else smaller_steps(run),
        problem=not run.did_well or share > 0.85,
        faint=not from_the_start,
    )


def exploration_collapse(run: RunStats) -> Symptom | None:
    """Exploration vanished too early"""
    first, early = run.randomness[0], run.typical(run.randomness, 0.1, 0.2)
    if run.at_ceiling:
        return None
    if run.began_narrow:
        evidence = f"From the start the spread was {first:.2g} of the action's half range, too little to find anything."
        return Symptom(evidence, {"initial_spread": 0.6}, problem=not run.did_well or first < 0.03)
    cliff = float(np.nanmax(-np.diff(run.randomness), initial=0)) / max(first, 1e-9)
    if run.did_well or not (early < 0.05 * first or (cliff > 0.5 and run.updates == len(run.history))):
        return None
    return Symptom(
        f"The policy's randomness fell from {first:.2g} to {early:.2g} in the first fifth of the run, "
        "before it was good.",
        smaller_steps(run),
        faint=True,
    )
