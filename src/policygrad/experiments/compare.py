"""Two groups of seeds, side by side."""

import dataclasses
import math
from pathlib import Path
from typing import Any

from policygrad import stats
from policygrad.runs.groups import Group, differences


def compare(a: Path | str | Group, b: Path | str | Group) -> dict[str, Any]:
    """The verdict on the final return at the top level, and that on the area under the curve under `area`."""
    groups = [side if isinstance(side, Group) else Group.open(side) for side in (a, b)]
    scores = [group.final_returns() for group in groups]
    # A seed that did not finish counts as no better than a random policy, or the worst seed if that is lower.
    floors = [run.summary["evaluation"]["random"] for g in groups for run in g.runs if "evaluation" in run.summary]
    floor = min([*floors, *(score for side in scores for score in side if not math.isnan(score))], default=math.nan)
    final = stats.compare(*([floor if math.isnan(score) else score for score in side] for side in scores))
    final = dataclasses.replace(final, failed=(sum(map(math.isnan, scores[0])), sum(map(math.isnan, scores[1]))))
    areas = [group.areas() for group in groups]
    has_curves = any(not math.isnan(area) for side in areas for area in side)
    return {
        "a": str(groups[0].path),
        "b": str(groups[1].path),
        **dataclasses.asdict(final),
        "scores": scores,
        "area": dataclasses.asdict(stats.compare(*areas)) if has_curves else None,
        "settings": differences(groups),
        "troubles": [line for group in groups for line in group.troubles()],
    }


def in_words(result: dict[str, Any], names: tuple[str, str] = ("a", "b")) -> str:
    """One measure's verdict as a sentence."""
    (before, after), (low, high) = result["means"], result["interval"]
    spread = f" (95% interval {low:+,.4g} to {high:+,.4g})" if math.isfinite(low) else ""
    if result["verdict"] != "inconclusive":
        verdict = f"{names[result['verdict'] == 'b']} is better"
    elif result["seeds_needed"] is None:
        verdict = f"inconclusive: too close to settle with {stats.MAX_SEEDS:,} seeds"
    else:
        verdict = (
            f"inconclusive: about {(more := result['seeds_needed'])} more seed{'s' * (more > 1)} a side would settle it"
        )
    return f"{before:,.5g} -> {after:,.5g}, a difference of {result['difference']:+,.4g}{spread}; {verdict}"
