"""Causes that show in the returns, and outcomes for which no deeper cause was found."""

import math

from policygrad.diagnostics.doctor.cures import more_steps, smaller_steps, with_memory
from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.run_stats import FEW_STEPS, Missing, RunStats


def short_horizon(run: RunStats) -> Symptom | None:
    """The horizon is shorter than the reward's delay"""
    horizon, length = run.horizon, run.episode_length
    delay = min(run.reward_delay, length)
    if run.succeeds:
        return None
    ahead = f"{horizon:.0f} step{'s' * (round(horizon) > 1)}"
    sees = f"With gamma {run.setting('gamma'):g} the policy looks about {ahead} ahead"
    cure = {"gamma": max(0.99, round(1 - 1 / min(max(delay, 1), 1000), 3))}
    late_news = f"{sees}, but the reward takes about {delay:.0f} steps to bring news."
    if delay > 5.5 * horizon and not run.at_ceiling:
        return Symptom(late_news, cure)
    is_falling = (run.fall > 0.3 or run.gain < 0) and not run.at_ceiling
    if 10 * horizon < length < math.inf and horizon < 20 and is_falling:
        evidence = f"{sees} in episodes of {length:.0f}, and the more it learned, the lower its return fell."
        return Symptom(evidence, cure)
    if delay > 2.5 * horizon and not run.did_well:
        return Symptom(late_news, cure, problem=horizon < 50, faint=True)
    # No metric shows a larger reward that was passed over, and a policy that takes the small one looks steady.
    if horizon < 8 and length > 2 * horizon:
        lasting = f"episodes last {length:.0f}" if length < math.inf else "episodes go on for longer"
        evidence = f"{sees}, and {lasting}. It cannot learn an action that pays off later than that."
        return Symptom(evidence, cure, problem=not run.did_well, faint=True)
    return None


def numbers_explode(run: RunStats) -> Symptom | None:
    """The numbers blew up"""
    if not run.summary.get("non_finite") and "non_finite" not in run.history:
        return None
    return Symptom(
        "An update gave NaN or infinity. If that happens even with normalised rewards and a small learning rate, the "
        "cause is a logic error: look at the environment, and test your own GAE code with policygrad check.",
        {"normalize_rewards": True, "normalize_observations": True} | smaller_steps(run),
        faint=True,
    )


def policy_collapse(run: RunStats) -> Symptom | None:
    """The policy got good, then collapsed"""
    if run.steps < FEW_STEPS:  # the peak of so few episodes is luck
        return None
    peak, last = run.curve.max(), run.curve[-1]
    recovered = run.scores["greedy"] > (peak + last) / 2
    if run.fall < 0.4 or peak - run.curve[0] < 4 * run.curve_noise or recovered:
        return None
    evidence = f"The training return reached {peak:,.4g}, then fell to {last:,.4g}."
    return Symptom(evidence, smaller_steps(run), faint=True)


def greedy_worse(run: RunStats) -> Symptom | None:
    """The greedy policy is far worse than the sampled one"""
    if "evaluation" not in run.summary:
        raise Missing("evaluation")
    scores = run.scores
    shortfall, gain = scores["sampled"] - scores["greedy"], scores["sampled"] - scores["random"]
    if shortfall <= max(0.3 * gain, 3 * run.error("greedy", "sampled")):
        return None
    cures = ({"entropy_coef": 0.0} if run.is_on("entropy_coef") else {}) | more_steps(run)
    return Symptom(
        f"Greedy actions score {scores['greedy']:,.4g}, sampled ones {scores['sampled']:,.4g}. The policy relies on "
        "its own randomness: it has not settled yet, or the observation hides something. In the second case, act "
        "with greedy=False.",
        cures or with_memory(run),
        problem=not run.rise,
        faint=True,
    )


def no_better_than_random(run: RunStats) -> Symptom | None:
    """The policy is no better than random"""
    scores = run.scores
    if run.beats_random or run.rise:
        return None
    start = "a random policy" if "evaluation" in run.summary else "its first episodes"
    evidence = f"It scores {scores['random'] + run.gain:,.4g}, against {scores['random']:,.4g} for {start}."
    if not run.flat_at_chance:
        if run.gain > 0 and "evaluation" in run.summary and scores["episodes"] == 1:
            return None  # one episode is no evidence against it either
        return Symptom(f"{evidence} The run was too short to show a trend.", more_steps(run, 4), faint=True)
    is_fully_observed = "hidden_state" in run.audit.get("checked", ()) or run.audit.get("stock")
    return Symptom(
        f"{evidence} That is within noise, and the curve has not risen in {run.updates:,} updates.",
        {} if is_fully_observed else with_memory(run),
        faint=True,
        fix="Check that the observation shows what the best action depends on, and that the reward tells a better "
        "action from a worse one. `policygrad audit` tests both.",
    )


def stalled(run: RunStats) -> Symptom | None:
    """Progress stopped early"""
    curve = run.curve
    if len(curve) < 8 or run.did_well or curve[3] - curve[0] < 4 * run.curve_noise:
        return None
    left = run.typical(run.randomness, 0.4) / run.randomness[0]
    if curve[3:].max() - curve[3] > 0.05 * (curve[3] - curve[0]) or left > 0.1:
        return None
    return Symptom(
        f"The return has stayed near {curve[3]:,.4g} since a third of the run, and the policy has almost stopped "
        "exploring. If you expect more, it has settled too soon.",
        {"entropy_coef": 0.02} | smaller_steps(run),
        problem=False,
    )


def still_improving(run: RunStats) -> Symptom | None:
    """It was still improving when the steps ran out"""
    if run.at_ceiling or run.flat_at_chance:
        return None
    if rise := run.rise:
        evidence = f"The training return rose by {rise:,.3g} over the last part of the run, to {run.curve[-1]:,.4g}."
    elif run.is_brief and run.curve[-1] > run.curve[0]:
        evidence = f"The training return ended above its start, after only {run.updates} updates."
    else:
        return None
    return Symptom(evidence, more_steps(run), problem=False)
