"""The look that every plot shares. Figures are drawn without pyplot, so no window or global state is involved."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from policygrad import stats
from policygrad.report import curve
from policygrad.runs.groups import Group
from policygrad.runs.outputs import MAKER

Axes = Any
Panel = Callable[[Axes], None]
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "grid.alpha": 0.3,
    "legend.framealpha": 0.9,
    "legend.edgecolor": "white",
    "legend.fontsize": 9,
}


def render(panels: Sequence[Panel], kind: str = "png", size: tuple[float, float] = (5.2, 3.8)) -> bytes:
    """The panels side by side, each of `size` inches."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(size[0] * len(panels), size[1]), dpi=110, layout="constrained")
        for panel, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0]):
            panel(axes)
        image = io.BytesIO()
        figure.savefig(image, format=kind, metadata={"Software": MAKER} if kind == "png" else {"Date": None})
    return image.getvalue()


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def band(axes: Axes, curves: Sequence[tuple[np.ndarray, np.ndarray]], index: int, label: str | None = None) -> None:
    """The mean and its 95% interval, kept within what the seeds reached. A short seed counts while it lasts."""
    if not (curves := [(steps, y) for steps, y in curves if len(steps)]):
        return
    x = max((steps for steps, _ in curves), key=lambda steps: steps[-1])
    spare = (x[-1] - x[0]) / max(len(x) - 1, 1)
    table = np.array([np.where(x <= steps[-1] + spare, np.interp(x, steps, y), np.nan) for steps, y in curves])
    style = ("-", "--", ":")[index // len(COLOURS) % 3]
    marker = "o" if len(x) == 1 else None
    axes.plot(x, np.nanmean(table, axis=0), style, marker=marker, color=colour(index), label=label)
    if len(curves) > 1:
        _, low, high = np.array([stats.mean_interval(column[np.isfinite(column)]) for column in table.T]).T
        low, high = np.maximum(low, np.nanmin(table, axis=0)), np.minimum(high, np.nanmax(table, axis=0))
        axes.fill_between(x, low, high, color=colour(index), alpha=0.18, linewidth=0)


def learning_curves(axes: Axes, name: str, groups: Sequence[Group]) -> None:
    """For each group of seeds, a line of the training metric, and dots for its evaluations."""
    labels: dict[str, Any] = {}
    for index, group in enumerate(groups):
        band(axes, [history.curve(name, curve.POINTS) for history in group.histories], index)
        labels |= {"training": axes.lines[0]} if axes.lines and not labels else {}
        label = curve.evaluations_label(group.runs[0])
        marker = "D" if label == curve.HELD_OUT else "o"
        for history in (history for history in group.histories if f"eval_{name}" in history):
            points = history.curve(f"eval_{name}", curve.POINTS)
            (dots,) = axes.plot(*points, marker, color=colour(index), markersize=4.5, fillstyle="none")
            labels.setdefault(label, dots)
    if labels.keys() - {"training"}:
        axes.legend(labels.values(), labels.keys())


def over_steps(axes: Axes, title: str) -> None:
    axes.set_title(title, parse_math=False)
    axes.set_xlabel("environment steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if not axes.lines:
        axes.text(0.5, 0.5, "not logged", ha="center", transform=axes.transAxes)
