"""What shows on standard error while a job runs."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from policygrad.doctor.diagnosis import Finding
from policygrad.errors import log


@contextlib.contextmanager
def progress_bar(title: str, unit: str, wanted: bool = True) -> Iterator[Callable[..., None]]:
    """Gives `advance(done, total, remark)`. Nothing is drawn unless a person is watching."""
    if not (wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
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
    screen = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=screen, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task(title, total=None, remark="starting")
        yield lambda done, total, remark="": bar.update(task, completed=done, total=total, remark=remark)


def show_finding(finding: Finding) -> None:
    ((name, value),) = finding.change.items()
    log.warning(f"doctor: {finding.title} ({finding.id}). {finding.evidence} Consider {name}={value}.")
