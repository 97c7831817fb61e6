"""Causes in the critic, and in how far the weights lean on it."""

import numpy as np

from policygrad.diagnostics.doctor import pace
from policygrad.diagnostics.doctor.facts import Facts
from policygrad.diagnostics.doctor.symptom import Symptom, critic_rate, graded, higher, lower

MIN_UPDATES = 15  # every critic starts out wrong


def critic_diverges(facts: Facts) -> Symptom | None:
    """The critic diverges"""
    if facts.has_q_critics:
        return _hasty_critics(facts)
    if not _matters(facts):
        return None
    scale = facts.typical(facts.return_size, 0.1)
    # The second difference, since a critic that follows a moving return does not swing.
    swing = facts.typical(abs(np.diff(facts.series("value_mean"), 2)) / 2 / scale, 0.1, 0.8, quantile=0.75)
    fit, gap = facts.typical("critic_fit", 0.1, 0.6), facts.typical("bootstrap_gap", 0.1, 0.6)
    early, late = facts.typical("advantage_std", 0, 0.2), facts.typical("advantage_std", 0.7)
    if swing > 0.16 and gap > 0.3 and fit < 0.05:
        evidence = f"From one update to the next the critic's mean swings by {swing:.0%} of the returns' size."
    elif fit < (-0.5 if facts.did_well else -0.25) and gap > 0.14:
        evidence = f"The critic's errors vary {np.sqrt(1 - fit):.1f} times as much as the returns themselves."
    elif (excess := _excess(facts)) > 0.5:
        evidence = f"The critic's values lie {excess:.0%} outside the range that these rewards can add up to."
    elif late > 30 * early > 0 and facts.typical("critic_fit", 0.7) < -0.5:
        evidence = f"Advantages grew from a spread of {early:,.3g} to {late:,.3g}, and the critic fits worse than none."
    else:
        return None
    return Symptom(evidence, lower(facts, critic_rate(facts)))


def critic_lags(facts: Facts) -> Symptom | None:
    """The critic lags behind"""
    if facts.has_q_critics:
        return _slow_critics(facts)
    if not _matters(facts):
        return None
    offset, fit = facts.typical(facts.critic_offset, 0.4), facts.typical("critic_fit", 0.4)
    flat = facts.typical(facts.critic_range, 0.4) < 0.15 and fit < 0.1
    if not (abs(offset) > 0.5 or (flat and abs(offset) > 0.2)) or (_trace(facts) < 4 and not flat):
        return None
    cures = higher(facts, critic_rate(facts))
    if facts.settings.get("value_coef") is not None and facts.typical("critic_grad_norm") < 1e-3:
        cures = {"value_coef": 1.0} | cures
    return Symptom(
        f"Late in the run the critic still lies {abs(offset):.0%} of the returns' size "
        f"{'below' if offset > 0 else 'above'} them, and explains {max(fit, 0):.0%} of their variance.",
        cures,
    )


def bootstrap_bias(facts: Facts) -> Symptom | None:
    """The weights lean on a critic that is wrong"""
    relabels = facts.has("hindsight")  # later steps were aimed at another goal
    if facts.has_q_critics or relabels or not _matters(facts):
        return None
    gap, fit, trace = facts.typical("bootstrap_gap", 0.2), facts.typical("critic_fit", 0.2), _trace(facts)
    late_news = facts.reward_delay > 4 * trace and trace < 8
    offset = abs(facts.typical(facts.critic_offset, 0.2)) > 0.15 and trace < 4
    if not (gap > 0.1 and fit < 0.8 and (late_news or offset)):
        return None
    estimator = facts.settings.get("estimator", "gae")
    return Symptom(
        f"One-step and many-step values stay {gap:.0%} apart, yet the weights hold only about {trace:.1f} steps of "
        "real reward before the critic takes over.",
        {"n_steps": 15} if not facts.on_policy else {"lam": 0.95} if estimator == "gae" else {"estimator": "gae"},
        problem=facts.on_policy or not facts.did_well,  # its random actions widen the gap
    )


def _hasty_critics(facts: Facts) -> Symptom | None:
    """Over the few steps of one update, the fit to the returns is poor in a sound run too, and so says nothing."""
    if not pace.is_hasty(facts, "critic_lr"):
        return None
    error = facts.typical("td_error", 0.2)
    evidence = (
        f"One step can move a critic's weight by {facts.setting('critic_lr'):g}, where a fresh one is about 0.1. The "
        f"critics miss their targets by {error:.2g}, and sound ones by about 0.1."
    )
    return graded(facts, evidence, lower(facts, "critic_lr"), clear=error > 1 and not facts.is_off("normalize_rewards"))


def _slow_critics(facts: Facts) -> Symptom | None:
    if not pace.is_slow(facts, "critic_lr"):
        return None
    reach = pace.critic_reach(facts)
    evidence = (
        f"All of the critics' steps together can move a weight by {reach:.2g}, where a fresh one is about 0.1. Values "
        "need more to grow to the size of the returns, and the actor can only be as good as they are."
    )
    return graded(facts, evidence, higher(facts, "critic_lr"), clear=pace.leaves_critics_fresh(facts))


def _matters(facts: Facts) -> bool:
    facts.series("value_mean")
    return facts.updates >= MIN_UPDATES and facts.settings.get("baseline", True) and not facts.at_ceiling


def _excess(facts: Facts) -> float:
    if "reward_mean" not in facts.history or facts.settings.get("gamma") in (None, 1):
        return 0
    return facts.typical(facts.value_excess, quantile=0.8)


def _trace(facts: Facts) -> float:
    """How many steps of real reward a weight holds."""
    estimator = "n_step" if not facts.on_policy else facts.settings.get("estimator", "gae")
    if estimator == "gae":
        lam = facts.typical("lam") if "lam" in facts.history else facts.setting("lam")
        return 1 / max(1 - lam, 1e-3)
    return facts.setting("n_steps") if estimator == "n_step" else 1 if estimator == "td" else np.inf
