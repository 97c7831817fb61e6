"""Causes in an actor that follows Q critics, as SAC's does.

It has no KL, and its updates are too short to judge a critic's fit by. So these rules work out what the settings let
the run do, and the scores decide how much that weighs.
"""

import math

import numpy as np

from policygrad.diagnostics.doctor.cures import critic_rate, default, graded, higher, lower, restored
from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.rules.replay import SHORT_ACTOR_REACH, actor_reach, critic_reach
from policygrad.diagnostics.doctor.rules.step_size import looser_clip
from policygrad.diagnostics.doctor.run_stats import RunStats

# For each entry of the action. Uniform actions have 0.69.
NEARLY_RANDOM, NEARLY_FIXED = 0.3, -2
# Fresh weights are about 0.1 in size. From this rate on, a few steps can undo one.
HIGH_RATE = 0.01
SHORT_CRITIC_REACH = 0.15


def step_too_large(run: RunStats) -> Symptom | None:
    """The steps are too large"""
    # By the rate, since an actor that it has thrown onto the bounds has no gradient, and hardly moves again.
    if (rate := run.setting("actor_lr")) < HIGH_RATE or not (largest := np.nanmax(run.series("weight_change"))) > 0:
        return None
    evidence = f"One update moved the actor's average weight by {largest:.2g}, where a fresh one is about 0.1."
    along = lower(run, "critic_lr") if run.setting(critic_rate(run)) >= HIGH_RATE else {}
    evidence += " The critics' rate is too high as well." * bool(along)
    clear = rate > 20 * HIGH_RATE or not run.beats_random
    return graded(run, evidence, lower(run, "actor_lr"), clear)._replace(along=along)


def step_too_small(run: RunStats) -> Symptom | None:
    """The steps are too small"""
    if looser_clip(run) and run.typical(run.series("weight_change") / run.series("actor_lr")) < 0.3:
        evidence = "The gradient clip cuts the gradient to less than Adam can see, so the actor hardly moves."
        return graded(run, evidence, looser_clip(run), clear=True)
    if not _is_low(run, "actor_lr"):
        return None
    reach = actor_reach(run)
    evidence = f"All of the actor's steps together can move a weight by {reach:.2g}, where a fresh one is about 0.1."
    along = higher(run, "critic_lr") if _is_low(run, critic_rate(run)) else {}
    evidence += " The critics' rate is too low as well." * bool(along)
    clear = run.starts_fresh and reach < SHORT_ACTOR_REACH
    return graded(run, evidence, higher(run, "actor_lr"), clear)._replace(along=along)


def critic_diverges(run: RunStats) -> Symptom | None:
    """The critic diverges"""
    if (rate := run.setting("critic_lr")) < HIGH_RATE:
        return None
    error = run.typical("td_error", 0.2)
    evidence = (
        f"One step can move a critic's weight by {rate:g}, where a fresh one is about 0.1. The critics miss their "
        f"targets by {error:.2g}, and sound ones by about 0.1."
    )
    return graded(run, evidence, lower(run, "critic_lr"), clear=error > 1 and run.is_on("normalize_rewards"))


def critic_lags(run: RunStats) -> Symptom | None:
    """The critic lags behind"""
    if not _is_low(run, "critic_lr"):
        return None
    reach = critic_reach(run)
    evidence = (
        f"All of the critics' steps together can move a weight by {reach:.2g}, where a fresh one is about 0.1. Values "
        "need more to grow to the size of the returns, and the actor can only be as good as they are."
    )
    return graded(run, evidence, higher(run, "critic_lr"), clear=run.starts_fresh and reach < SHORT_CRITIC_REACH)


def reward_scale(run: RunStats) -> Symptom | None:
    """The rewards are badly scaled"""
    if run.is_on("normalize_rewards") or run.at_ceiling:
        return None
    # From the rewards alone, since the logged returns lean on critics that have not grown to their size.
    per_step = np.sqrt(np.nanmean(run.series("reward_mean") ** 2 + run.series("reward_std") ** 2))
    size = per_step * min(run.horizon, 1000, run.episode_length)
    if not (size > 1000 or 0 < size < 0.3):
        return None
    evidence = f"Returns are about {size:,.3g} in size. Fresh critics and the temperature suit returns near 1."
    return graded(run, evidence, {"normalize_rewards": True}, clear=not 0.03 < size < 10_000)


def exploration_collapse(run: RunStats) -> Symptom | None:
    """Exploration vanished too early"""
    if not run.began_narrow:
        return None
    evidence = f"From the start the spread was {run.randomness[0]:.2g}, so the warm-up showed the critics little."
    return graded(run, evidence, restored(run, "initial_spread"), clear=run.settings.get("spread") == "fixed")


def temperature_runs_away(run: RunStats) -> Symptom | None:
    """The temperature is too high, and entropy outweighs the reward"""
    if not _has_acted(run):
        return None
    first, last = _temperatures(run)
    usual, late = _entropy(run, 0), _entropy(run, 0.7)
    target = run.setting("target_entropy")
    has_soared = last > max(30 * first, 1) and late < target and run.is_on("normalize_rewards")
    if target > 0.1 and last > first and late > 0:
        cures, cause = restored(run, "target_entropy"), "The target asks for nearly random actions, or for more."
    elif first >= 10 * default(run, "initial_temperature") and usual > 0:
        cures, cause = restored(run, "initial_temperature"), "It falls too slowly to make up for so high a start."
    elif has_soared:
        cures = restored(run, "spread") | {"target_entropy": math.floor(late - 0.5)}
        cause = f"The policy cannot reach the target of {target:g}, so the temperature goes on rising."
    else:
        return None
    evidence = f"{_course(run)}, where uniform actions have 0.69. {cause}"
    return graded(run, evidence, cures, clear=late > NEARLY_RANDOM or has_soared)


def temperature_collapses(run: RunStats) -> Symptom | None:
    """The temperature is too low to keep the policy exploring"""
    if not _has_acted(run) or not _entropy(run, 0.7) < NEARLY_FIXED:
        return None
    first, last = _temperatures(run)
    if run.setting("target_entropy") < NEARLY_FIXED:
        cures = restored(run, "target_entropy")
        cause = "The target lets that happen. It counts for each entry, and not for the whole action."
    elif 30 * first <= default(run, "initial_temperature"):
        cures, cause = restored(run, "initial_temperature"), "It rises too slowly to make up for so low a start."
    else:
        return None
    evidence = f"{_course(run)}, so the actions hardly vary. {cause}"
    return graded(run, evidence, cures, clear=last < first / 1000 and not run.beats_random)


def _is_low(run: RunStats, rate: str) -> bool:
    return 5 * run.setting(rate) <= default(run, rate)


def _has_acted(run: RunStats) -> bool:
    """An actor that has hardly moved is still as random as it began, at any temperature."""
    return not _is_low(run, "actor_lr") and (run.series("actor_lr") > 0).sum() >= 10


def _temperatures(run: RunStats) -> tuple[float, float]:
    return run.series("temperature")[0], run.typical("temperature", 0.9)


def _entropy(run: RunStats, start: float) -> float:
    """For each entry of the action, from a share of the way between the warm-up and the end."""
    return run.typical(run.series("entropy")[run.series("actor_lr") > 0], start) / run.action_size


def _course(run: RunStats) -> str:
    first, last = _temperatures(run)
    return (
        f"The temperature went from {first:.2g} to {last:.2g}, and the entropy of each entry of the action came to "
        f"{_entropy(run, 0.7):.2g}"
    )
