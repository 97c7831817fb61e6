"""Faults of the task itself that show in training. No setting cures them, so each comes with a fix to the code.

Where the audit has a check for the same fault, the rule has its name.
"""

import math
from typing import NamedTuple

import numpy as np

from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.run_stats import RunStats

SUCCESS = "is_success"
REWRITE_REWARD = "Look for a term of the reward that pays for something other than the goal, and remove or shrink it."


def incomplete_reset(run: RunStats) -> Symptom | None:
    """An episode depends on the ones before it"""
    run.require_rewards()
    lengths = run.history["episode_length"]
    known = lengths[np.isfinite(lengths)]
    if len(known) < 4 or known[1:].max() > 1 or known[0] <= 1:
        return None
    return Symptom(
        "Only the first episodes lasted. Every later one ended at its first step, long before a policy could have "
        "learned to end it.",
        fix="In `reset`, set everything that `step` changes, such as a count of steps.",
    )


def same_episode(run: RunStats) -> Symptom | None:
    """Every seed gives the same episode"""
    run.require_rewards()
    scores = run.summary.get("evaluation", {})
    if "same_episode" in run.audit.get("checked", ()) or run.audit.get("stock") or scores.get("episodes", 0) < 5:
        return None
    # Different episodes may well reach one round score, as where each is played perfectly.
    if scores["greedy_std"] > 1e-12 * abs(scores["greedy"]) or math.isclose(
        scores["greedy"], round(scores["greedy"], 3)
    ):
        return None
    return Symptom(
        f"All {scores['episodes']} greedy episodes scored exactly {scores['greedy']:.8g}, though each had its own "
        "seed. Unless the task is one fixed puzzle, the policy has seen a single case.",
        problem=False,
        fix="Pass `seed` on to `super().reset`, and draw each episode's start from `self.np_random`.",
    )


def quitting_pays(run: RunStats) -> Symptom | None:
    """The policy has learned to fail early"""
    run.require_rewards()
    lengths = run.binned("episode_length", 40)
    if len(lengths) < 4 or f"info/{SUCCESS}" not in run.history or not run.beats_random:
        return None
    first, last, success = lengths[0], lengths[-3:].mean(), run.binned(f"info/{SUCCESS}")[-2:].mean()
    if last > first / 2 or success > 0.3:
        return None
    return Symptom(
        f"As the return rose, episodes shrank from {first:.3g} steps to {last:.3g}, and {success:.0%} of them succeed.",
        fix="Charge more for failing than the rest of the episode could cost, or shift the reward per step above zero.",
    )


class Performance(NamedTuple):
    """How one policy did on the reward, and on a figure that says what is really wanted."""

    who: str
    earned: float
    figure: float


def reward_misleads(run: RunStats) -> Symptom | None:
    """The reward pays for something other than the goal"""
    run.require_rewards()
    best_by = run.settings.get("best_by", "return")
    goals = {SUCCESS: 1} | ({best_by.partition("/")[2]: -1 if best_by[0] == "-" else 1} if "/" in best_by else {})
    for name, sign in reversed(goals.items()):
        if pair := _overtaken_in_training(run, name, sign) or _overtaken_at_the_end(run, name, sign):
            other, last = pair
            return Symptom(
                f"The policy earns {last.earned:,.4g}, more than the {other.earned:,.4g} of {other.who}. Yet it does "
                f"worse on {name}: {last.figure:,.3g} against {other.figure:,.3g}.",
                fix=REWRITE_REWARD,
            )
    return _paid_without_success(run)


def _overtaken_in_training(run: RunStats, name: str, sign: int) -> tuple[Performance, Performance] | None:
    (steps, series), returns = run.history.curve(f"info/{name}", 20), run.history.curve("return", 20)
    if len(series) < 8:
        return None
    earned, late = np.interp(steps, *returns), slice(-len(series) // 4, None)
    last = Performance("", earned[late].mean(), series[late].mean())
    noise = max(np.median(abs(np.diff(series))), series[late].std())
    if name == SUCCESS:
        noise = max(noise, 0.5 / math.sqrt(run.history.episode_counts().sum() / len(series)) / 2, 0.02)
    poorer = np.flatnonzero(earned < last.earned - 2 * run.curve_noise)
    if not len(poorer):
        return None
    at = poorer[np.argmax(sign * series[poorer])]
    if sign * (series[at] - last.figure) <= max(4 * noise, 0.1 * np.ptp(series)):
        return None
    return Performance(f"the one near step {float(f'{steps[at]:.2g}'):,.0f}", earned[at], series[at]), last


def _overtaken_at_the_end(run: RunStats, name: str, sign: int) -> tuple[Performance, Performance] | None:
    """Against the other policies that played the closing episodes."""
    scores = run.summary.get("evaluation", {})
    for key, who in {"controller": "the controller", "random": "a random one"}.items():
        if name not in scores.get("info", {}) or name not in scores.get(f"{key}_info", {}):
            continue
        other = Performance(who, scores[key], scores[f"{key}_info"][name])
        last = Performance("", scores["greedy"], scores["info"][name])
        # The figure's own spread is not recorded, so a clear gap is asked of it.
        margin = (
            1.4 / math.sqrt(scores["episodes"]) if name == SUCCESS else 0.3 * max(abs(other.figure), abs(last.figure))
        )
        if last.earned - other.earned > 2 * run.error("greedy") and sign * (other.figure - last.figure) > margin:
            return other, last
    return None


def _paid_without_success(run: RunStats) -> Symptom | None:
    success = run.binned(f"info/{SUCCESS}")
    if len(success) < 8 or not run.beats_random or run.rise or run.gain < run.scores["random_std"]:
        return None
    if (share := success[-3:].mean()) > 0.2 or run.success > 0.3:
        return None
    return Symptom(
        f"The return rose from {run.scores['random']:,.4g} to {run.curve[-1]:,.4g} and levelled off, yet "
        f"{share:.0%} of episodes succeed. It is paid without reaching the goal: either that pays better, or "
        "something keeps it from the goal.",
        faint=True,
        fix=REWRITE_REWARD,
    )


def overfitting(run: RunStats) -> Symptom | None:
    """The policy is fitted to its training episodes"""
    run.require_rewards()
    seen, unseen = run.summary.get("evaluation"), run.summary.get("held_out")
    if not (seen and unseen and run.beats_random):
        return None
    # A held-out task may simply pay less, and then a random policy or the controller earns less there too.
    gap, gain = seen["greedy"] - unseen["greedy"], seen["greedy"] - seen["random"]
    gap -= max(0, *(seen[name] - unseen[name] for name in ("random", "controller") if name in seen and name in unseen))
    error = math.hypot(seen["greedy_std"], unseen["greedy_std"]) / math.sqrt(seen["episodes"])
    scored = f"It scores {seen['greedy']:,.4g} where it trained and {unseen['greedy']:,.4g} on the held-out environment"
    fix = "Train on more data, or on more varied starts."
    if unseen["best_greedy"] > unseen["greedy"] + error:
        fix += f" Until then, `--best` gives the policy of step {unseen['best_step']:,}, which held up better."
    # One stretch of data pays more than another by luck, about as much as one episode does.
    if gap > max(2 * error, 0.05 * gain, seen["greedy_std"]):
        return Symptom(
            f"{scored}, where a random policy scores {seen['random']:,.4g} and {unseen['random']:,.4g}. A part of "
            "what it learned holds only for the training episodes, unless the held-out ones are harder.",
            fix=fix,
        )
    # On little data the gap is the luck of that data, and may have either sign. Repeats show the cause itself.
    cases, other_cases = (scores.get("distinct_episodes", scores["episodes"]) for scores in (seen, unseen))
    if 2 * cases <= other_cases >= cases + 4:
        return Symptom(
            f"{scored}. Of {seen['episodes']} training episodes with different seeds, only {cases} differed, against "
            f"{other_cases} there. It has met the same few again and again, so their score says little about new ones.",
            fix=fix,
        )
    if 4 * seen["greedy_std"] < unseen["greedy_std"] > 0.05 * gain:
        return Symptom(
            f"{scored}. Its returns vary by {seen['greedy_std']:.2g} in training and by {unseen['greedy_std']:.2g} "
            "there, so it has met far fewer cases than there are, and the training score says little about new ones.",
            problem=False,
            fix=fix,
        )
    return None


def seldom_succeeds(run: RunStats) -> Symptom | None:
    """Most episodes fail"""
    run.require_rewards()
    if not run.success < 0.5 or run.rise or not run.beats_random:
        return None
    return Symptom(
        f"The return has levelled off, and {run.success:.0%} of {run.scores['episodes']} greedy episodes succeed.",
        problem=False,
        fix="If more can succeed, check that the observation shows the goal, and that the reward leads to it.",
    )
