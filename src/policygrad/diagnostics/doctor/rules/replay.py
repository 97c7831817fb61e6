"""Causes in learning from replay. Logged returns lean on the learned values, so real rewards are the measure."""

import math
from typing import Any

import numpy as np

from policygrad.diagnostics.doctor.cures import critic_rate, default, defaults, graded, lower, restored
from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.run_stats import Family, RunStats

# Enough to stop forgetting, and little enough to fit in memory with images.
AMPLE_REPLAY = 20_000
ENDLESS_HORIZON = 999
# Where a cure brings in a target network, or speeds up one that the critics cannot do without.
STEADY_TARGET_RATE = 0.02
# Fresh weights are about 0.1 in size. With less reach than this, the actor stays much as it began.
SHORT_ACTOR_REACH = 0.1


def no_hindsight(run: RunStats) -> Symptom | None:
    """A goal that is hardly ever reached, and no hindsight replay"""
    run.require_rewards()
    tells_success = not math.isnan(run.success)
    if not run.has_goals or run.is_on("hindsight") or (run.success >= 0.5 if tells_success else run.beats_random):
        return None
    outcome = f"{run.success:.0%} of episodes succeed" if tells_success else "the return is that of chance"
    evidence = (
        f"The observation holds an achieved and a desired goal, and {outcome}. The setting hindsight learns from the "
        "goals that were reached instead"
    )
    if run.family == Family.POLICY_GRADIENT or run.has_memory:
        return Symptom(f"{evidence}, SAC or DQN, and no memory.", problem=False)
    symptom = graded(run, f"{evidence}.", {"hindsight": True}, clear=not run.success > 0.1)
    return symptom._replace(along=defaults(run).defaults_for("goals"))


def long_warmup(run: RunStats) -> Symptom | None:
    """The warm-up takes much of the run"""
    if (share := _warmup_share(run)) < 0.45:
        return None
    evidence = f"The actor is held still for {share:.0%} of the run, and learns only in what is left."
    shorter = min(default(run, "warmup_steps"), int(run.setting("steps")) // 5)
    return graded(run, evidence, {"warmup_steps": shorter}, clear=share > 0.7)


def too_few_gradient_steps(run: RunStats) -> Symptom | None:
    """There are too few gradient steps"""
    usual, taken, reach = _usual_gradient_steps(run), run.setting("gradient_steps"), actor_reach(run)
    every = run.settings.get("actor_every", 1)
    if 4 * taken <= usual:
        cures = {"gradient_steps": usual}
    elif every >= 4 * default(run, "actor_every"):
        cures = restored(run, "actor_every")
    else:
        return None
    evidence = (
        f"The policy takes one gradient step for every {_steps_per_update(run) * every / taken:,.3g} steps "
        f"collected. All of them together can move a weight by {reach:.2g}, where a fresh one is about 0.1."
    )
    return graded(run, evidence, cures, clear=run.starts_fresh and reach < SHORT_ACTOR_REACH)


def too_many_gradient_steps(run: RunStats) -> Symptom | None:
    """There are too many gradient steps"""
    if (per_step := run.setting("gradient_steps") / _steps_per_update(run)) < 8:
        return None
    replays = per_step * run.setting("minibatch_size")
    evidence = (
        f"Each step is replayed about {replays:,.0f} times. That costs time, and lets the values fit the first steps "
        "so closely that they learn little from later ones."
    )
    return graded(run, evidence, {"gradient_steps": _usual_gradient_steps(run)}, clear=False)


def replay_too_small(run: RunStats) -> Symptom | None:
    """The replay forgets too soon"""
    size, length = run.setting("replay_size"), run.typical(run.history["episode_length"])
    if 3 * size > run.setting("steps") or not (size < 2000 or size < 10 * length):
        return None
    episodes = f", or {size / length:.2g} episodes" if length > 0 else ""
    evidence = (
        f"It holds {size:,.0f} steps{episodes}. So the values forget what other actions led to, and follow the "
        "latest policy around."
    )
    larger = min(int(run.setting("steps")), max(AMPLE_REPLAY, 10 * int(size)))
    return graded(run, evidence, {"replay_size": larger}, clear=size < 400 or size < 3 * length)


def minibatch_too_small(run: RunStats) -> Symptom | None:
    """The minibatches are too small"""
    if (size := run.setting("minibatch_size")) > 16:
        return None
    is_normalised = run.is_on("batch_norm")
    also = ", and so are the moments that normalise the critics" if is_normalised else ""
    evidence = f"A gradient from {size:.0f} sample{'s' * (size > 1)} is mostly noise{also}."
    return graded(run, evidence, restored(run, "minibatch_size"), clear=is_normalised and size <= 4)


def stale_returns(run: RunStats) -> Symptom | None:
    """The targets hold many steps of older policies"""
    if (steps := min(run.setting("n_steps"), run.setting("rollout_steps"))) < 10:
        return None
    evidence = (
        f"A target sums {steps:.0f} replayed rewards. Older policies earned them, so the critics value an action by "
        "mistakes that this policy would no longer make."
    )
    return graded(run, evidence, restored(run, "n_steps"), clear=False)


def values_outgrow_returns(run: RunStats) -> Symptom | None:
    """The values have outgrown the real returns"""
    if run.updates < 15:
        return None
    value = run.typical("value_mean", 0.5)
    if run.horizon >= ENDLESS_HORIZON and "return" in run.history:
        earned = run.typical(np.hypot(run.series("return"), np.nan_to_num(run.history["return_std"])), 0.5)
        if abs(value) > 2 * earned > 0 and run.horizon > 3 * run.typical("episode_length", 0.5):
            evidence = (
                f"Late in the run the values are near {value:,.3g}, and an episode's return is about {earned:,.3g} in "
                f"size. Values look past a time limit, and with gamma {run.setting('gamma'):g} little bounds them."
            )
            return graded(run, evidence, restored(run, "gamma"), clear=abs(value) > 10 * earned)
    if not (excess := run.typical(run.value_excess, 0.5)) > 0.5:
        return None
    evidence = (
        f"Late in the run the values are near {value:,.3g}. That is {excess:.0%} outside the range that these rewards "
        "can add up to, so the values feed on their own errors."
    )
    return graded(run, evidence, _steadier(run, too_high=value > 0), clear=excess > 2)


def target_lags(run: RunStats) -> Symptom | None:
    """The target network lags behind"""
    if (rate := run.setting("target_rate")) > 0.003:
        return None
    # News travels n steps back each time that the target network catches up.
    sight = run.setting("n_steps") * (1 + rate * _total_gradient_steps(run))
    needed = min(run.horizon, run.episode_length)
    if sight > needed:
        return None
    evidence = (
        f"It catches up once in {1 / rate:,.0f} gradient steps. So by the end the values see about {sight:.2g} steps "
        f"ahead, of the {needed:,.0f} that count."
    )
    needs_target = run.settings.get("batch_norm") is False
    cures = {"target_rate": STEADY_TARGET_RATE} if needs_target else restored(run, "target_rate")
    return graded(run, evidence, cures, clear=sight < needed / 4)


def _steadier(run: RunStats, too_high: bool) -> dict[str, Any]:
    """First whichever guard against divergence the run did without, and then further ones."""
    cures: dict[str, Any] = {}
    if run.settings.get("batch_norm") is False and run.setting("target_rate") > 0.1:
        cures |= {"batch_norm": True}
    if run.setting("gradient_steps") >= 4 * (usual := _usual_gradient_steps(run)):
        cures |= {"gradient_steps": usual}
    if too_high and run.settings.get("pessimism") is not None:
        cures |= {"pessimism": 1.0}
    if run.setting("target_rate") > 0.1:
        cures |= {"target_rate": STEADY_TARGET_RATE}
    return cures | lower(run, critic_rate(run))


def actor_reach(run: RunStats) -> float:
    """The furthest that all of the run's steps together can move a weight. Adam moves one by up to its rate."""
    start = _warmup_share(run)
    rate = run.setting("actor_lr") * _mean_decay(run.settings.get("lr_schedule", "constant"), start)
    return rate * (1 - start) * _total_gradient_steps(run) / run.settings.get("actor_every", 1)


def critic_reach(run: RunStats) -> float:
    schedule = run.settings.get("critic_lr_schedule") or run.settings.get("lr_schedule", "constant")
    return run.setting("critic_lr") * _mean_decay(schedule, 0) * _total_gradient_steps(run)


def _mean_decay(schedule: str, start: float) -> float:
    """From a share of the run to its end. A cosine is taken for a line."""
    return 1 if schedule == "constant" else (1 - start) / 2


def _warmup_share(run: RunStats) -> float:
    return min(run.settings.get("warmup_steps", 0) / run.setting("steps"), 1)


def _steps_per_update(run: RunStats) -> float:
    return run.setting("num_envs") * run.setting("rollout_steps")


def _total_gradient_steps(run: RunStats) -> float:
    return run.setting("gradient_steps") * run.setting("steps") / _steps_per_update(run)


def _usual_gradient_steps(run: RunStats) -> int:
    """For an update of this run's size."""
    per_step = 1 if run.has_q_critics else default(run, "gradient_steps") / default(run, "batch_size")
    return max(round(per_step * _steps_per_update(run)), 1)
