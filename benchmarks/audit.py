"""How often the audit names a planted slip first, and how often it blames a sound task."""

import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import policygrad
from benchmarks.audit_tasks import BASES
from benchmarks.common import processor, publish, table
from policygrad.diagnostics.audit.env_factory import EnvFactory
from policygrad.diagnostics.audit.run import run_audit

SHORT_RUN = 5000


def audited(kind: type) -> Sequence[Any]:
    return run_audit(EnvFactory(kind.__name__, kind)).findings


def trained_and_diagnosed(kind: type) -> Sequence[Any]:
    with tempfile.TemporaryDirectory() as folder:
        policygrad.train(kind, steps=SHORT_RUN, out=folder)
        return policygrad.diagnose(folder).findings


MODES = {"`audit`": audited, f"`train` for {SHORT_RUN:,} steps, then `doctor`": trained_and_diagnosed}


class Trial(NamedTuple):
    kind: type
    findings: Sequence[Any]
    seconds: float

    @property
    def is_named(self) -> bool:
        return [finding.id for finding in self.findings[:1]] == [self.kind.finding]

    @property
    def blames(self) -> list[str]:
        """The severities of what it holds against the environment."""
        return [finding.severity for finding in self.findings if finding.fix]


def cpu_seconds() -> float:
    return sum(os.times()[:4])  # with that of child processes


def trial(kind: type, examine: Callable[[type], Sequence[Any]]) -> Trial:
    start = cpu_seconds()
    try:
        findings = examine(kind)
    except policygrad.RunFailed as error:
        findings = []
        print(error)
    found = [f"{finding.id} ({finding.severity})" for finding in findings]
    print(f"{kind.__name__}: planted {kind.finding}, found {', '.join(found) or 'nothing'}", flush=True)
    return Trial(kind, findings, cpu_seconds() - start)


def row(mode: str, trials: list[Trial]) -> list[str]:
    faulty = [trial for trial in trials if trial.kind.finding]
    sound = [trial for trial in trials if not trial.kind.finding]
    named = [trial for trial in faulty if trial.is_named]
    seconds = sorted(trial.seconds for trial in trials)
    return [
        mode,
        f"{len(named)} of {len(faulty)} ({len(named) / len(faulty):.0%})",
        str(sum(trial.findings[0].severity == "problem" for trial in named)),
        f"{sum('problem' in trial.blames for trial in sound)} of {len(sound)}",
        str(sum(bool(trial.blames) for trial in sound)),
        f"{seconds[len(seconds) // 2]:.1f}, {seconds[-1]:.1f}",
    ]


def main() -> None:
    kinds = [kind for base in BASES.values() for kind in (base, *base.__subclasses__())]
    rows = [row(mode, [trial(kind, run) for kind in kinds]) for mode, run in MODES.items()]
    header = ["mode", "named first", "as a problem", "sound, but blamed", "or doubted", "CPU s: median, most"]
    publish("audit.md", "audit", f"{table(header, rows)}\nOn {processor()}.\n")
