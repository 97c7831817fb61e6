"""What a run's learning curve shows: training and evaluation together. The run keeps it as `curve.png`."""

from collections.abc import Sequence

from policygrad.report.line_plot import LinePlot, render
from policygrad.runs.files import write_atomically
from policygrad.runs.folder import RunFolder
from policygrad.runs.history import History
from policygrad.runs.scores import leading_info_names

POINTS = 150
HELD_OUT, EVALUATION = "held out, greedy", "evaluation, greedy"


def write_curve(run: RunFolder, history: History | None = None) -> None:
    history = history or History(run.metrics())
    name, what = ("return", "return") if "return" in history else ("reward_mean", "reward per step")
    titles = {name: f"{run.info['env']['name']}: {what}"} | {name: name for name in info_names(run, [history])[:1]}
    plots = [
        LinePlot(title, history.curve(name, POINTS), history.curve(f"eval_{name}", POINTS), evaluations_label(run))
        for name, title in titles.items()
    ]
    write_atomically(run.path / "curve.png", render(plots))


def info_names(run: RunFolder, histories: Sequence[History]) -> list[str]:
    """The logged `info/NAME` metrics, with those that say how well the task went first."""
    names = dict.fromkeys(name[5:] for history in histories for name in history.names() if name.startswith("info/"))
    return [f"info/{name}" for name in leading_info_names(names, str(run.recorded_settings.get("best_by", "return")))]


def evaluations_label(run: RunFolder) -> str:
    settings = run.recorded_settings
    return HELD_OUT if settings.get("eval_env") or settings.get("eval_env_args") else EVALUATION
