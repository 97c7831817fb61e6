"""What shows on standard error while a job runs."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from policygrad.diagnostics.doctor.finding import Finding
from policygrad.errors import log
from policygrad.runs.scores import leading_figures

BAR_WIDTH, SHOWN_FIGURES = 30, 2


def is_watched() -> bool:
    """Whether a person sees standard error, on a terminal or in a notebook."""
    return "ipykernel" in sys.modules or sys.stderr.isatty()


@contextlib.contextmanager
def progress_bar(title: str, unit: str, wanted: bool = True) -> Iterator[Callable[..., None]]:
    """Gives `advance(done, total, remark)`. Nothing is drawn unless a person is watching."""
    if wanted and "ipykernel" in sys.modules:
        with _text_bar(title, unit) as advance:
            yield advance
        return
    if not (wanted and sys.stderr.isatty()):
        yield lambda *_: None
        return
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


class Remark:
    """The latest return, held-out return and leading figures. Not every update has each of them."""

    def __init__(self, best_by: str, has_held_out: bool) -> None:
        self._best_by, self._has_figures = best_by, False
        self._labels = {"recent_return": "return"} | ({"eval_return": "held out"} if has_held_out else {})
        self._latest: dict[str, float] = {}

    def after(self, row: dict[str, Any]) -> str:
        if not self._has_figures and row.get("episodes"):
            names = leading_figures([name[5:] for name in row if name.startswith("info/")], self._best_by)
            self._labels |= {f"info/{name}": name for name in names[:SHOWN_FIGURES]}
            self._has_figures = bool(names)
        self._latest |= {name: row[name] for name in self._labels if row.get(name) is not None}
        return ", ".join(f"{label} {self._latest[x]:,.4g}" for x, label in self._labels.items() if x in self._latest)


def show_finding(finding: Finding) -> None:
    change = ", ".join(f"{name}={value}" for name, value in finding.change.items())
    log.warning(f"doctor: {finding.title} ({finding.id}). {finding.evidence} Consider {change}.")
