"""Causes in the learned price of entropy."""

import math

from policygrad.diagnostics.doctor import pace
from policygrad.diagnostics.doctor.facts import Facts
from policygrad.diagnostics.doctor.symptom import Symptom, default, graded, restored

# For each entry of the action. Uniform actions have 0.69.
NEARLY_RANDOM, NEARLY_FIXED = 0.3, -2


def temperature_runs_away(facts: Facts) -> Symptom | None:
    """The temperature is too high, and entropy outweighs the reward"""
    if not _has_acted(facts):
        return None
    first, last = _temperatures(facts)
    usual, late = _entropy(facts, 0), _entropy(facts, 0.7)
    target = facts.setting("target_entropy")
    has_soared = last > max(30 * first, 1) and late < target and not facts.is_off("normalize_rewards")
    if target > 0.1 and last > first and late > 0:
        cures, cause = restored(facts, "target_entropy"), "The target asks for nearly random actions, or for more."
    elif first >= 10 * default(facts, "initial_temperature") and usual > 0:
        cures, cause = restored(facts, "initial_temperature"), "It falls too slowly to make up for so high a start."
    elif has_soared:
        cures = restored(facts, "spread") | {"target_entropy": math.floor(late - 0.5)}
        cause = f"The policy cannot reach the target of {target:g}, so the temperature goes on rising."
    else:
        return None
    evidence = f"{_course(facts)}, where uniform actions have 0.69. {cause}"
    return graded(facts, evidence, cures, clear=late > NEARLY_RANDOM or has_soared)


def temperature_collapses(facts: Facts) -> Symptom | None:
    """The temperature is too low to keep the policy exploring"""
    if not _has_acted(facts) or not _entropy(facts, 0.7) < NEARLY_FIXED:
        return None
    first, last = _temperatures(facts)
    if facts.setting("target_entropy") < NEARLY_FIXED:
        cures = restored(facts, "target_entropy")
        cause = "The target lets that happen. It counts for each entry, and not for the whole action."
    elif 30 * first <= default(facts, "initial_temperature"):
        cures, cause = restored(facts, "initial_temperature"), "It rises too slowly to make up for so low a start."
    else:
        return None
    evidence = f"{_course(facts)}, so the actions hardly vary. {cause}"
    return graded(facts, evidence, cures, clear=last < first / 1000 and not facts.beats_random)


def _has_acted(facts: Facts) -> bool:
    """An actor that has hardly moved is still as random as it began, at any temperature."""
    if not facts.has_q_critics or pace.is_slow(facts, "actor_lr"):
        return False
    return (facts.series("actor_lr") > 0).sum() >= 10


def _temperatures(facts: Facts) -> tuple[float, float]:
    return facts.series("temperature")[0], facts.typical("temperature", 0.9)


def _entropy(facts: Facts, start: float) -> float:
    """For each entry of the action, from a share of the way between the warm-up and the end."""
    return facts.typical(facts.series("entropy")[facts.series("actor_lr") > 0], start) / facts.action_size


def _course(facts: Facts) -> str:
    first, last = _temperatures(facts)
    return (
        f"The temperature went from {first:.2g} to {last:.2g}, and the entropy of each entry of the action came to "
        f"{_entropy(facts, 0.7):.2g}"
    )
