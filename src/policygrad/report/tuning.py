"""A search's candidates in the order tried, beside its verdict."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from policygrad import stats
from policygrad.report.plots import Axes, colour, render

DEFAULTS, CHALLENGER, OTHERS = colour(0), colour(1), colour(7)


def draw_search(result: dict[str, Any]) -> bytes:
    """`result` is what `tune` returns."""
    figure = f"{'held-out ' * result['held_out']}{result['figure']}"
    challenger = result["challenger"] and result["challenger"]["number"]

    def search(axes: Axes) -> None:
        rows = result["candidates"]
        groups = {
            ("others", OTHERS): [row for row in rows if row["number"] not in (0, challenger)],
            ("defaults", DEFAULTS): [row for row in rows if row["number"] == 0],
            ("best found", CHALLENGER): [row for row in rows if row["number"] == challenger],
        }
        for (label, shade), members in groups.items():
            if points := [(row["number"], score) for row in members for score in row["scores"]]:
                axes.plot(*zip(*points), "o", color=shade, alpha=0.7, markersize=5, label=label)
        if stopped := [row["number"] for row in rows if not row["scores"]]:
            on_the_axis = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(stopped, [0] * len(stopped), "x", color=OTHERS, label="stopped early", **on_the_axis)
        axes.set(title="The search: a dot for each run", xlabel="candidate")
        axes.set_ylabel(figure, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if axes.lines:
            axes.legend()

    def verdict(axes: Axes) -> None:
        for place, (side, shade) in enumerate(zip(result["scores"], (DEFAULTS, CHALLENGER))):
            scores = [score for score in side if score is not None]
            axes.plot(place + np.linspace(-0.25, -0.08, len(scores)), scores, "o", color=shade, alpha=0.7, markersize=5)
            if len(scores) > 1:
                mean, _, high = stats.mean_interval(scores)
                axes.errorbar(place + 0.1, mean, high - mean, fmt="s", color=shade, capsize=4)
        axes.set(title="The verdict: new seeds, and their mean", xlim=(-0.6, 1.6))
        axes.set_xticks([0, 1], ["defaults", "best found"])

    return render([search, verdict])
