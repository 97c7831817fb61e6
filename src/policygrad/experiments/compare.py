"""Two groups of seeds, side by side."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from policygrad import stats
from policygrad.errors import BadInput
from policygrad.runs.folder import RunPath
from policygrad.runs.groups import Group, common_measure, common_metric, differences

Side = RunPath | Sequence[RunPath] | Group
MEASURES = {"greedy": "greedy return", "return": "training return", "reward_mean": "training reward per step"}


def compare(a: Side, b: Side, figure: str | None = None) -> dict[str, Any]:
    """The verdict on the final return at the top level, and that on the area under the curve under `area`.

    Both sides are scored by one `measure`, a key of `MEASURES`, unless a `figure` such as `held_out/return` is named.
    """
    groups = [side if isinstance(side, Group) else Group.open(side) for side in (a, b)]
    measure = figure or common_measure(groups)
    scores = [group.final_returns(measure) for group in groups]
    for group, side in zip(groups, scores):
        if not figure and sum(map(math.isnan, side)) > len(group.troubles()):
            raise BadInput(
                f"These runs share no score: {group.path} logged no {MEASURES[measure]}. Record its rewards."
            )
    # A seed that did not finish counts as no better than a random policy, or the worst seed if that is lower.
    evaluations = [run.summary.get("evaluation", {}) for group in groups for run in group.runs]
    floors = [evaluation["random"] for evaluation in evaluations if "random" in evaluation and measure == "greedy"]
    floor = min([*floors, *(score for side in scores for score in side if not math.isnan(score))], default=math.nan)
    final = stats.compare(*([floor if math.isnan(score) else score for score in side] for side in scores))
    final = dataclasses.replace(final, failed=(sum(map(math.isnan, scores[0])), sum(map(math.isnan, scores[1]))))
    areas = [group.areas(common_metric(groups)) for group in groups]
    has_curves = any(not math.isnan(area) for side in areas for area in side)
    before, after = (group.info_metrics() for group in groups)
    return {
        "a": str(groups[0].path),
        "b": str(groups[1].path),
        **dataclasses.asdict(final),
        "measure": measure,
        "scores": scores,
        "area": dataclasses.asdict(stats.compare(*areas)) if has_curves else None,
        "figures": {name: _side_by_side(before[name], after[name]) for name in before if name in after},
        "settings": differences(groups),
        "troubles": [line for group in groups for line in group.troubles()],
    }


def _side_by_side(a: list[float], b: list[float]) -> dict[str, Any]:
    """With no verdict, since less of a figure may be better."""
    result = stats.compare(a, b)
    return {"means": result.means, "difference": result.difference, "interval": result.interval}


def in_words(result: dict[str, Any], names: tuple[str, str] = ("a", "b")) -> str:
    """One measure's verdict as a sentence."""
    (before, after), (low, high) = result["means"], result["interval"]
    spread = f" (95% interval {low:+,.4g} to {high:+,.4g})" if math.isfinite(low) else ""
    if result["verdict"] != "inconclusive":
        verdict = f"{names[result['verdict'] == 'b']} is better"
    elif not math.isfinite(low):
        verdict = f"inconclusive: a verdict takes at least {stats.MIN_SEEDS} seeds a side"
    elif (more := result["seeds_needed"]) is None:
        verdict = f"inconclusive: even {stats.MAX_SEEDS:,} seeds might not settle it"
    else:
        verdict = (
            f"inconclusive: about {more} more seed{'s' * (more > 1)} a side would likely settle it, if they differ"
        )
    measure = result.get("measure", "greedy")
    unit = f" ({MEASURES.get(measure, measure)})" if measure != "greedy" else ""
    return f"{before:,.5g} -> {after:,.5g}{unit}, a difference of {result['difference']:+,.4g}{spread}; {verdict}"
