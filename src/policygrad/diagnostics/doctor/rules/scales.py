"""Causes in the units of observations, rewards and advantages."""

from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.run_stats import RunStats


def observation_scale(run: RunStats) -> Symptom | None:
    """The observations are badly scaled"""
    if run.is_on("normalize_observations"):
        return None
    size, spread = run.typical("input_size", 0.3), run.typical("input_spread", 0.3)
    if (size < 20 and spread > 0.03) or run.at_ceiling:
        return None
    clear = size > 50 or spread < 0.003
    return Symptom(
        f"The network sees a feature of size {size:,.3g}, and one that varies by {spread:.2g}. Large inputs saturate "
        "its units and small ones go unnoticed; it learns best near 1.",
        {"normalize_observations": True},
        problem=clear or not run.did_well,
        faint=not clear,
    )


def reward_scale(run: RunStats) -> Symptom | None:
    """The rewards are badly scaled"""
    if run.is_on("normalize_rewards") or run.at_ceiling:
        return None
    size, fit = run.typical(run.return_size), run.typical("critic_fit", 0.2, 0.8)
    told_apart = run.typical(run.critic_range, 0.2, 0.8)
    if not ((size > 100 and fit < 0.2 and told_apart < 0.2) or (0 < size < 0.02 and fit < 0)):
        return None
    return Symptom(
        f"Discounted returns are about {size:,.3g} in size, far from what a fresh critic puts out, and it explains "
        f"{max(fit, 0):.0%} of their variance.",
        {"normalize_rewards": True},
    )


def advantage_scale(run: RunStats) -> Symptom | None:
    """The advantages are on a large scale"""
    if run.is_on("normalize_advantages") or run.weight_size < 20 or run.did_well:
        return None
    low, high = (run.typical("actor_grad_norm", quantile=quantile) for quantile in (0.1, 0.9))
    if not high > 5 * low:
        return None
    return Symptom(
        f"Advantages reach the loss with a spread of {run.weight_size:,.3g}, and the gradient norm swings from "
        f"{low:,.3g} to {high:,.3g}.",
        {"normalize_advantages": True},
        faint=True,
    )
