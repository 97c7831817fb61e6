"""What a check reports, and what an audit returns."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class CheckResult(NamedTuple):
    evidence: str
    fix: str
    problem: bool = True
    """Whether the fault was shown. A suspicion becomes a note."""
    minor: bool = False
    """Real, but unlikely to be why a run fails, so it ranks after the other problems."""


class CannotCheck(Exception):
    """A check could not be made. The message says why."""


class _Record(Mapping[str, Any]):
    """A dataclass whose fields can be read by key too."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


@dataclass(frozen=True)
class AuditFinding(_Record):
    id: str
    severity: str
    title: str
    evidence: str
    fix: str

    def __str__(self) -> str:
        return f"{self.severity.upper()}: {self.title} ({self.id})\n  {self.evidence}\n  Fix: {self.fix}"


@dataclass(frozen=True)
class Audit(_Record):
    env: str
    findings: list[AuditFinding]
    """Root causes first, and every problem before any note."""
    checked: list[str]
    unchecked: dict[str, str]
    """For each check that could not be made, the reason."""
    steps: int
    out_of_time: bool
    """Whether the clock cut an experiment short. If not, the same seed gives the same audit."""

    @property
    def problems(self) -> list[AuditFinding]:
        return [finding for finding in self.findings if finding.severity == "problem"]

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        verdict = "No problem found. " if self.checked and not self.problems else ""
        total = len(self.checked) + len(self.unchecked)
        lines = [f"{verdict}Made {len(self.checked)} of {total} checks on {self.env}, in {self.steps:,} steps."]
        for reason in dict.fromkeys(self.unchecked.values()):
            names = [name for name, its_reason in self.unchecked.items() if its_reason == reason]
            lines.append(f"Could not check {', '.join(names)}: {reason}.")
        return "\n\n".join([*map(str, self.findings), "\n".join(lines)])
