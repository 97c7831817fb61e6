"""A run's learning curve, as `curve.png` in its folder."""

from policygrad.report import figures
from policygrad.runs.files import write_atomically
from policygrad.runs.folder import RunFolder
from policygrad.runs.history import History

POINTS = 150


def write_curve(run: RunFolder, history: History | None = None) -> None:
    history = history or History(run.metrics())
    name, what = ("return", "training return") if "return" in history else ("reward_mean", "reward per step")

    def panel(axes: figures.Axes) -> None:
        figures.band(axes, [history.curve(name, POINTS)], 0)
        figures.over_steps(axes, f"{run.info['env']['name']}: {what}")
        axes.figure.subplots_adjust(0.12, 0.13, 0.97, 0.91)

    write_atomically(run.path / "curve.png", figures.render([panel], size=(7, 4), fit=False))
