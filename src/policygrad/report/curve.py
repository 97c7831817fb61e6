"""Learning curves, with training and evaluation together. A run keeps its own as `curve.png`."""

import functools
from collections.abc import Sequence
from typing import Any

from policygrad.report import figures
from policygrad.runs.files import write_atomically
from policygrad.runs.folder import RunFolder
from policygrad.runs.history import History
from policygrad.runs.scores import leading_figures

POINTS = 150


def write_curve(run: RunFolder, history: History | None = None) -> None:
    history = history or History(run.metrics())
    name, what = ("return", "return") if "return" in history else ("reward_mean", "reward per step")
    titles = {name: f"{run.info['env']['name']}: {what}"} | {name: name for name in figure_names(run, [history])[:1]}

    def panel(name: str, axes: figures.Axes) -> None:
        draw(axes, name, [(run, [history])])
        figures.over_steps(axes, titles[name])
        axes.figure.subplots_adjust(0.12 / len(titles), 0.13, 0.97, 0.91)

    panels = [functools.partial(panel, name) for name in titles]
    write_atomically(run.path / "curve.png", figures.render(panels, size=(7, 4), fit=False))


def figure_names(run: RunFolder, histories: Sequence[History]) -> list[str]:
    """The logged `info/NAME` metrics, with those that say how well the task went first."""
    names = dict.fromkeys(name[5:] for history in histories for name in history.names() if name.startswith("info/"))
    return [f"info/{name}" for name in leading_figures(names, str(run.recorded_settings.get("best_by", "return")))]


def draw(axes: figures.Axes, name: str, groups: Sequence[tuple[RunFolder, Sequence[History]]]) -> None:
    """For each run and its seeds' histories, a line of the training metric, and dots for its evaluations."""
    labels: dict[str, Any] = {}
    for index, (run, histories) in enumerate(groups):
        figures.band(axes, [history.curve(name, POINTS) for history in histories], index)
        labels |= {"training": axes.lines[0]} if axes.lines and not labels else {}
        is_held_out = run.recorded_settings.get("eval_env") or run.recorded_settings.get("eval_env_args")
        label, marker = ("held out, greedy", "D") if is_held_out else ("evaluation, greedy", "o")
        for history in (history for history in histories if f"eval_{name}" in history):
            points = history.curve(f"eval_{name}", POINTS)
            (dots,) = axes.plot(*points, marker, color=figures.colour(index), markersize=4.5, fillstyle="none")
            labels.setdefault(label, dots)
    if labels.keys() - {"training"}:
        axes.legend(labels.values(), labels.keys())
