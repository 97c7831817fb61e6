"""Causes that show in the returns, and outcomes for which no deeper cause was found."""

import math

from policygrad.diagnostics.doctor.facts import Facts, Missing
from policygrad.diagnostics.doctor.symptom import Symptom, lower, more_steps, step_size


def short_horizon(facts: Facts) -> Symptom | None:
    """The horizon is shorter than the reward's delay"""
    length = facts.typical("episode_length") if "episode_length" in facts.history else math.inf
    horizon, delay = facts.horizon, min(facts.reward_delay, length)
    if facts.succeeds:
        return None
    ahead = f"{horizon:.0f} step{'s' * (round(horizon) > 1)}"
    sees = f"With gamma {facts.setting('gamma'):g} the policy looks about {ahead} ahead"
    cure = {"gamma": max(0.99, round(1 - 1 / min(max(delay, 1), 1000), 3))}
    late_news = f"{sees}, but the reward takes about {delay:.0f} steps to bring news."
    if delay > 5.5 * horizon and not facts.at_ceiling:
        return Symptom(late_news, cure)
    is_falling = (facts.fall > 0.3 or facts.gain < 0) and not facts.at_ceiling
    if 10 * horizon < length < math.inf and horizon < 20 and is_falling:
        evidence = f"{sees} in episodes of {length:.0f}, and the more it learned, the lower its return fell."
        return Symptom(evidence, cure)
    if delay > 2.5 * horizon and not facts.did_well:
        return Symptom(late_news, cure, problem=horizon < 50, faint=True)
    # No metric shows a larger reward that was passed over, and a policy that takes the small one looks steady.
    if horizon < 8 and length > 2 * horizon:
        lasting = f"episodes last {length:.0f}" if length < math.inf else "episodes go on for longer"
        evidence = f"{sees}, and {lasting}. It cannot learn an action that pays off later than that."
        return Symptom(evidence, cure, problem=not facts.did_well, faint=True)
    return None


def numbers_explode(facts: Facts) -> Symptom | None:
    """The numbers blew up"""
    if "not finite, and was dropped" not in facts.summary.get("error", "") and "non_finite" not in facts.history:
        return None
    return Symptom(
        "An update gave NaN or infinity. If that happens even with normalised rewards and a small learning rate, the "
        "cause is a logic error: look at the environment, and test your own GAE code with policygrad check.",
        {"normalize_rewards": True, "normalize_observations": True} | lower(facts, step_size(facts)),
        faint=True,
    )


def policy_collapse(facts: Facts) -> Symptom | None:
    """The policy got good, then collapsed"""
    if facts.has_q_critics and facts.is_brief:  # its peak is the warm-up's luck
        return None
    peak, last = facts.curve.max(), facts.curve[-1]
    recovered = facts.scores["greedy"] > (peak + last) / 2
    if facts.fall < 0.4 or peak - facts.curve[0] < 4 * facts.curve_noise or recovered:
        return None
    evidence = f"The training return reached {peak:,.4g}, then fell to {last:,.4g}."
    return Symptom(evidence, lower(facts, step_size(facts)), faint=True)


def greedy_worse(facts: Facts) -> Symptom | None:
    """The greedy policy is far worse than the sampled one"""
    if "evaluation" not in facts.summary:
        raise Missing("evaluation")
    scores = facts.scores
    shortfall, gain = scores["sampled"] - scores["greedy"], scores["sampled"] - scores["random"]
    if shortfall <= max(0.3 * gain, 3 * facts.error("greedy", "sampled")):
        return None
    cures = ({"entropy_coef": 0.0} if facts.settings.get("entropy_coef") else {}) | more_steps(facts)
    return Symptom(
        f"Greedy actions score {scores['greedy']:,.4g}, sampled ones {scores['sampled']:,.4g}. The policy relies on "
        "its own randomness: it has not settled yet, or the observation hides something. In the second case, act "
        "with greedy=False.",
        cures or facts.memory_cure,
        problem=not facts.rise,
        faint=True,
    )


def no_better_than_random(facts: Facts) -> Symptom | None:
    """The policy is no better than random"""
    scores = facts.scores
    if facts.beats_random or facts.rise:
        return None
    start = "a random policy" if "evaluation" in facts.summary else "its first episodes"
    evidence = f"It scores {scores['random'] + facts.gain:,.4g}, against {scores['random']:,.4g} for {start}."
    if not facts.flat_at_chance:
        return Symptom(f"{evidence} The run was too short to show a trend.", more_steps(facts, 4), faint=True)
    return Symptom(
        f"{evidence} That is within noise, and the curve has not risen in {facts.updates:,} updates.",
        facts.memory_cure
        if "hidden_state" not in facts.audit.get("checked", ()) and not facts.audit.get("stock")
        else {},
        faint=True,
        fix="Check that the observation shows what the best action depends on, and that the reward tells a better "
        "action from a worse one. `policygrad audit` tests both.",
    )


def stalled(facts: Facts) -> Symptom | None:
    """Progress stopped early"""
    curve = facts.curve
    if len(curve) < 8 or facts.did_well or not facts.on_policy or curve[3] - curve[0] < 4 * facts.curve_noise:
        return None
    left = facts.typical(facts.randomness, 0.4) / facts.randomness[0]
    if curve[3:].max() - curve[3] > 0.05 * (curve[3] - curve[0]) or left > 0.1:
        return None
    return Symptom(
        f"The return has stayed near {curve[3]:,.4g} since a third of the run, and the policy has almost stopped "
        "exploring. If you expect more, it has settled too soon.",
        {"entropy_coef": 0.02} | lower(facts, step_size(facts)),
        problem=False,
    )


def still_improving(facts: Facts) -> Symptom | None:
    """It was still improving when the steps ran out"""
    if facts.at_ceiling or facts.flat_at_chance:
        return None
    if rise := facts.rise:
        evidence = f"The training return rose by {rise:,.3g} over the last part of the run, to {facts.curve[-1]:,.4g}."
    elif facts.is_brief and facts.curve[-1] > facts.curve[0]:
        evidence = f"The training return ended above its start, after only {facts.updates} updates."
    else:
        return None
    return Symptom(evidence, more_steps(facts), problem=False)
