"""A closing evaluation's scores and figures, with their intervals, as text."""

import math
from collections.abc import Mapping
from typing import Any

from policygrad import stats

POLICIES = ("greedy", "sampled", "random")
# With fewer, episodes that happen to agree give an interval of no width.
FEWEST_FOR_A_VERDICT = 5
Evaluation = Mapping[str, Any]


def half_width(evaluation: Evaluation, *policies: str) -> float:
    """Of the 95% interval of one policy's mean return, or of the gap between two. NaN where it is not known."""
    freedom = evaluation.get("episodes", 1) - 1
    if freedom < 1:
        return math.nan
    spread = math.hypot(*(evaluation.get(f"{name}_std", math.nan) for name in policies))
    return stats.t_quantile(freedom, 0.975) * spread / math.sqrt(freedom)


def score(evaluation: Evaluation, policy: str) -> str:
    # Rewards with a large offset differ only in their later digits.
    greedy, random = evaluation["greedy"], evaluation.get("random", math.nan)
    digits = next((n for n in range(4, 12) if f"{greedy:.{n - 2}g}" != f"{random:.{n - 2}g}"), 4)
    return with_interval(evaluation[policy], half_width(evaluation, policy), digits)


def lead(evaluation: Evaluation, prefix: str = "") -> str:
    """A policy's lead over the controller. With the prefix `best_`, the best policy's."""
    difference, interval = evaluation[f"{prefix}difference"], evaluation[f"{prefix}interval"]
    return "+" * (difference > 0) + with_interval(difference, interval[1] - difference if interval else math.nan)


def verdict(evaluation: Evaluation) -> str:
    if evaluation["episodes"] < FEWEST_FOR_A_VERDICT:
        return "more episodes are needed to tell"
    low, high = evaluation["interval"]
    return (
        "the policy is better" if low > 0 else "the controller is better" if high < 0 else "neither is clearly better"
    )


def with_interval(mean: float, reach: float, digits: int = 4) -> str:
    if not math.isfinite(reach):
        return number(mean, digits)
    return f"{number(mean, digits)} +/- {number(reach if reach > 1e-12 * abs(mean) else 0, 2)}"


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 10 ** max(digits + 1, 5):
        return f"{value:,.0f}"
    return f"{value:.{digits}g}".replace("e+0", "e")


def leading_info_names(names: Any, best_by: str = "return") -> list[str]:
    """The names of `info` figures, with those that say how well the task went first."""
    first = best_by.removeprefix("-").removeprefix("info/"), "is_success"
    return sorted(names, key=lambda name: first.index(name) if name in first else len(first))
