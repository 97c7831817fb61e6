"""The doctor during training: a serious finding shows once, as it happens."""

from collections.abc import Callable
from typing import Any

from policygrad.diagnostics.doctor.diagnosis import first_finding
from policygrad.diagnostics.doctor.finding import Finding
from policygrad.diagnostics.doctor.rules import RULES, Phase
from policygrad.runs.folder import RunFolder
from policygrad.runs.history import History

FIRST_LOOK, GROWTH = 10, 1.5
SETTLED_STEPS = 200_000


class Watch:
    """A per-update callback. It looks ever less often, so its cost stays small however long the run."""

    def __init__(self, run: RunFolder, show: Callable[[Finding], None]) -> None:
        self.history, self._run, self._show = History(run.metrics()), run, show
        self._shown: set[str] = set()
        self._rows, self._next_look = 0, float(FIRST_LOOK)

    def __call__(self, row: dict[str, Any]) -> None:
        self.history.add(row)
        self._rows += 1
        if self._rows < self._next_look or row["steps"] < min(5000, self._run.settings.steps / 2):
            return
        self._next_look = self._rows * GROWTH
        phase = Phase.SETTLED if row["steps"] > min(self._run.settings.steps / 3, SETTLED_STEPS) else Phase.EARLY
        found = first_finding(self._run, self.history, [rule for rule in RULES if rule.phase <= phase])
        if found and found.severity == "problem" and not found.faint and found.change and found.id not in self._shown:
            self._shown.add(found.id)
            self._show(found)
