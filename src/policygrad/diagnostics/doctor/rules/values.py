"""Causes in values that are learned from replay. Their own returns lean on them, so real rewards are the measure."""

import math
from typing import Any

import numpy as np

from policygrad.diagnostics.doctor import pace
from policygrad.diagnostics.doctor.facts import Facts
from policygrad.diagnostics.doctor.symptom import Symptom, graded, lower, restored

ENDLESS_HORIZON = 999
# Where a cure brings in a target network, or speeds up one that the critics cannot do without.
STEADY_TARGET_RATE = 0.02


def values_outgrow_returns(facts: Facts) -> Symptom | None:
    """The values have outgrown the real returns"""
    if facts.on_policy or facts.updates < 15:
        return None
    value = facts.typical("value_mean", 0.5)
    if facts.horizon >= ENDLESS_HORIZON and "return" in facts.history:
        earned = facts.typical(np.hypot(facts.series("return"), np.nan_to_num(facts.history["return_std"])), 0.5)
        if abs(value) > 2 * earned > 0 and facts.horizon > 3 * facts.typical("episode_length", 0.5):
            evidence = (
                f"Late in the run the values are near {value:,.3g}, and an episode's return is about {earned:,.3g} in "
                f"size. Values look past a time limit, and with gamma {facts.setting('gamma'):g} little bounds them."
            )
            return graded(facts, evidence, restored(facts, "gamma"), clear=abs(value) > 10 * earned)
    if not (excess := facts.typical(facts.value_excess, 0.5)) > 0.5:
        return None
    evidence = (
        f"Late in the run the values are near {value:,.3g}. That is {excess:.0%} outside the range that these rewards "
        "can add up to, so the values feed on their own errors."
    )
    return graded(facts, evidence, _steadier(facts, too_high=value > 0), clear=excess > 2)


def target_lags(facts: Facts) -> Symptom | None:
    """The target network lags behind"""
    if facts.on_policy or (rate := facts.setting("target_rate")) > 0.003:
        return None
    # News travels n steps back each time that the target network catches up.
    sight = facts.setting("n_steps") * (1 + rate * pace.gradient_steps(facts))
    length = facts.typical(facts.history["episode_length"])
    needed = min(facts.horizon, length if length > 0 else math.inf)
    if sight > needed:
        return None
    evidence = (
        f"It catches up once in {1 / rate:,.0f} gradient steps. So by the end the values see about {sight:.2g} steps "
        f"ahead, of the {needed:,.0f} that count."
    )
    needs_target = facts.uses("batch_norm") and facts.is_off("batch_norm")
    cures = {"target_rate": STEADY_TARGET_RATE} if needs_target else restored(facts, "target_rate")
    return graded(facts, evidence, cures, clear=sight < needed / 4)


def _steadier(facts: Facts, too_high: bool) -> dict[str, Any]:
    """First whichever guard against divergence the run did without, and then further ones."""
    cures: dict[str, Any] = {}
    if facts.uses("batch_norm") and facts.is_off("batch_norm") and facts.setting("target_rate") > 0.1:
        cures |= {"batch_norm": True}
    if facts.setting("gradient_steps") >= 4 * (usual := pace.usual_gradient_steps(facts)):
        cures |= {"gradient_steps": usual}
    if too_high and facts.settings.get("pessimism") is not None:
        cures |= {"pessimism": 1.0}
    if facts.setting("target_rate") > 0.1:
        cures |= {"target_rate": STEADY_TARGET_RATE}
    return cures | lower(facts, "critic_lr" if facts.has_q_critics else "actor_lr")
