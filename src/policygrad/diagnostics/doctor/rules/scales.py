"""Causes in the units of observations, rewards and advantages."""

import numpy as np

from policygrad.diagnostics.doctor.facts import Facts
from policygrad.diagnostics.doctor.symptom import Symptom, graded


def observation_scale(facts: Facts) -> Symptom | None:
    """The observations are badly scaled"""
    if not facts.is_off("normalize_observations"):
        return None
    size, spread = facts.typical("input_size", 0.3), facts.typical("input_spread", 0.3)
    if (size < 20 and spread > 0.03) or facts.at_ceiling:
        return None
    clear = size > 50 or spread < 0.003
    return Symptom(
        f"The network sees a feature of size {size:,.3g}, and one that varies by {spread:.2g}. Large inputs saturate "
        "its units and small ones go unnoticed; it learns best near 1.",
        {"normalize_observations": True},
        problem=clear or not facts.did_well,
        faint=not clear,
    )


def reward_scale(facts: Facts) -> Symptom | None:
    """The rewards are badly scaled"""
    if not facts.is_off("normalize_rewards") or facts.at_ceiling:
        return None
    if facts.has_q_critics:
        return _raw_rewards(facts)
    size, fit, told_apart = (
        facts.typical(facts.return_size),
        facts.typical("critic_fit", 0.2, 0.8),
        facts.typical(facts.critic_range, 0.2, 0.8),
    )
    if not ((size > 100 and fit < 0.2 and told_apart < 0.2) or (0 < size < 0.02 and fit < 0)):
        return None
    return Symptom(
        f"Discounted returns are about {size:,.3g} in size, far from what a fresh critic puts out, and it explains "
        f"{max(fit, 0):.0%} of their variance.",
        {"normalize_rewards": True},
    )


def advantage_scale(facts: Facts) -> Symptom | None:
    """The advantages are on a large scale"""
    if not facts.is_off("normalize_advantages") or not facts.on_policy or facts.weight_size < 20 or facts.did_well:
        return None
    low, high = (facts.typical("actor_grad_norm", quantile=quantile) for quantile in (0.1, 0.9))
    if not high > 5 * low:
        return None
    return Symptom(
        f"Advantages reach the loss with a spread of {facts.weight_size:,.3g}, and the gradient norm swings from "
        f"{low:,.3g} to {high:,.3g}.",
        {"normalize_advantages": True},
        faint=True,
    )


def _raw_rewards(facts: Facts) -> Symptom | None:
    """From the rewards alone, since the logged returns lean on critics that have not grown to their size."""
    per_step = np.sqrt(np.nanmean(facts.series("reward_mean") ** 2 + facts.series("reward_std") ** 2))
    size = per_step * np.fmin(min(facts.horizon, 1000), facts.typical(facts.history["episode_length"]))
    if not (size > 1000 or 0 < size < 0.3):
        return None
    evidence = f"Returns are about {size:,.3g} in size. Fresh critics and the temperature suit returns near 1."
    return graded(facts, evidence, {"normalize_rewards": True}, clear=not 0.03 < size < 10_000)
