"""The closing lines of a diagnosis: how the policy stands against random, and what was checked."""

import math
from typing import Any

from policygrad import stats
from policygrad.diagnostics.doctor.rules import RULE_IDS
from policygrad.runs import scores
from policygrad.runs.groups import Group


def standing(group: Group) -> str:
    """One run's interval is over its episodes, and that of several is over the seeds."""
    evaluations = [run.summary["evaluation"] for run in group.runs if "random" in run.summary.get("evaluation", {})]
    if not evaluations:
        return "No closing evaluation sets the policy against a random one."
    gains = [evaluation["greedy"] - evaluation["random"] for evaluation in evaluations]
    if len(gains) > 1:
        gain, low, _ = stats.mean_interval(gains)
        margin, over = gain - low, f"{len(gains)} seeds"
    else:
        (gain,), (only,) = gains, evaluations
        margin, over = scores.half_width(only, "greedy", "random"), f"{only['episodes']} episodes"
    if math.isnan(margin):
        return f"In one episode, the greedy policy earned {gain:+,.4g} more than a random one."
    return (
        f"The greedy policy earns {scores.number(abs(gain))} {'more' if gain >= 0 else 'less'} than a random one (95% "
        f"interval {gain - margin:+,.4g} to {gain + margin:+,.4g}, over {over})."
    )


def coverage(audit: dict[str, Any], unjudged: dict[str, str], is_ours: bool) -> str:
    rules = f"Checked: {len(RULE_IDS) - len(unjudged)} of {len(RULE_IDS)} rules on the training"
    if audit.get("stock"):
        return f"{rules}. The environment is one of Gymnasium's own, unchanged."
    if not audit.get("checked"):
        could_not = "could not be audited before training" if audit else "was not audited"
        return f"{rules}. The environment {could_not}: run `policygrad audit` on it." if is_ours else f"{rules}."
    total = len(audit["checked"]) + len(audit["unchecked"])
    left_out = f" (not {', '.join(audit['unchecked'])})" if audit["unchecked"] else ""
    brief = " A run this short allows them few steps, so run `policygrad audit` too." if audit.get("brief") else ""
    return f"{rules}, and {len(audit['checked'])} of {total} experiments on the environment{left_out}.{brief}"


def is_audited(audit: dict[str, Any]) -> bool:
    """Whether enough is known of the environment to approve of it."""
    return bool(audit.get("stock")) or len(audit.get("checked", ())) > 2 * len(audit.get("unchecked", ()))
