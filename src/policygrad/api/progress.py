"""What shows on standard error while a job runs."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from policygrad.diagnostics.doctor.finding import Finding
from policygrad.errors import log
from policygrad.runs.folder import RunFolder
from policygrad.runs.scores import leading_info_names
from policygrad.settings.decisions import in_words

BAR_WIDTH, SHOWN_INFO = 30, 2


def is_watched() -> bool:
    """Whether a person sees standard error, on a terminal or in a notebook."""
    return "ipykernel" in sys.modules or sys.stderr.isatty()


def progress_bar(title: str, unit: str, wanted: bool = True) -> contextlib.AbstractContextManager[Callable[..., None]]:
    """Gives `advance(done, total, remark)`. Nothing is drawn unless a person is watching."""
    if not (wanted and is_watched()):
        return contextlib.nullcontext(_ignore)
    return (_text_bar if "ipykernel" in sys.modules else _rich_bar)(title, unit)


@contextlib.contextmanager
def _rich_bar(title: str, unit: str) -> Iterator[Callable[..., None]]:
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn(f"{{task.completed:,.0f}} {unit}"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[remark]}", markup=False),
    )
    screen = console.Console(stderr=True, markup=False, emoji=False, highlight=False)  # it also shows the user's prints
    with progress.Progress(
        *columns, console=screen, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task(title, total=None, remark="starting")
        yield lambda done, total, remark="": bar.update(task, completed=done, total=total, remark=remark)


@contextlib.contextmanager
def _text_bar(title: str, unit: str) -> Iterator[Callable[..., None]]:
    """One line that rewrites itself. Every notebook shows that, while rich's bar needs widgets."""
    line, due = "", 0.0

    def advance(done: float, total: float, remark: str = "") -> None:
        nonlocal line, due
        filled = round(BAR_WIDTH * min(done / max(total, 1), 1))
        line = f"\r{title} [{'#' * filled:-<{BAR_WIDTH}}] {done:,.0f} of {total:,.0f} {unit}  {remark}".ljust(len(line))
        if time.monotonic() >= due:
            due = time.monotonic() + 0.25
            print(line, end="", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if line:
            print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def training_bar(run: RunFolder, wanted: bool) -> Iterator[tuple[Callable[..., None], Callable[[int, int], None]]]:
    """Says what was decided. Gives a callback for each update's metrics, and one for the closing episodes."""
    if not (wanted and is_watched()):
        yield _ignore, _ignore
        return
    settings, latest = run.settings, dict[str, float]()
    labels = {"recent_return": "return"} | ({"eval_return": "held out"} if settings.has_held_out_env else {})
    for line in in_words(run.info["decided"]):
        print(line, file=sys.stderr)

    def show_update(row: dict[str, Any]) -> None:
        latest.update((name, value) for name, value in row.items() if value is not None)  # no row has them all
        names = leading_info_names([name[5:] for name in latest if name.startswith("info/")], settings.best_by)
        shown = labels | {f"info/{name}": name for name in names[:SHOWN_INFO]}
        remark = ", ".join(f"{label} {latest[name]:,.4g}" for name, label in shown.items() if name in latest)
        advance(row["steps"], settings.steps, remark)

    def show_closing(done: int, total: int) -> None:
        advance(settings.steps, settings.steps, f"evaluating: {done} of {total} episodes")

    with progress_bar(run.info["env"]["name"], "steps") as advance:
        yield show_update, show_closing


def _ignore(*_: Any) -> None:
    pass


def show_finding(finding: Finding) -> None:
    change = ", ".join(f"{name}={value}" for name, value in finding.change.items())
    log.warning(f"doctor: {finding.title} ({finding.id}). {finding.evidence} Consider {change}.")
