"""The classic claims as experiments. A lesson is a function, and its docstring is the claim."""

from pathlib import Path
from typing import Any

from policygrad.errors import BadInput, suggestion
from policygrad.experiments.executors import Executor
from policygrad.experiments.lessons import bugs, gradients, reinforce, settings
from policygrad.experiments.lessons.common import LessonRunner
from policygrad.report import plots
from policygrad.runs.files import write_atomically
from policygrad.runs.folder import RUNS
from policygrad.runs.outputs import check_replaceable
from policygrad.stats import MIN_SEEDS

LESSONS = {
    "baseline": gradients.baseline,
    "convergence": reinforce.convergence,
    "baseline-lr": reinforce.baseline_lr,
    "standardise": reinforce.standardise,
    "lambda": gradients.n_and_lambda,
    "gamma": settings.gamma,
    "spread": settings.spread,
    "stop-gradient": bugs.stop_gradient,
    "trace": bugs.trace,
    "families": settings.families,
}


def claims() -> dict[str, str]:
    return {name: " ".join((lesson.__doc__ or "").split()) for name, lesson in LESSONS.items()}


def teach(name: str, seeds: int | None, out: Path | None, executor: Executor) -> dict[str, Any]:
    if name not in LESSONS:
        raise BadInput(f"There is no lesson {name!r}. {suggestion(name, LESSONS)}")
    if seeds is not None and not MIN_SEEDS <= seeds <= 100:
        raise BadInput(f"A verdict needs {MIN_SEEDS} to 100 seeds, not {seeds}. Try 8.")
    folder = out or RUNS / f"lesson-{name}"
    check_replaceable(plot := folder / f"{name}.png")
    verdict, table, panels = LESSONS[name](LessonRunner(folder, executor, seeds))
    write_atomically(plot, plots.render(panels, size=(6, 4.2)))
    return {"lesson": name, "claim": claims()[name], "verdict": verdict, "table": table, "plot": plot}
