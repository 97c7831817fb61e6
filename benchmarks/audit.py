"""How often the audit names a planted slip first, and how often it blames a sound task."""

import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.audit_tasks import BASES
from benchmarks.common import processor, publish, table
from policygrad.audits.findings import Audit
from policygrad.audits.run import quick_audit, run_audit
from policygrad.audits.subject import Subject

MODES = {"`audit`": run_audit, "before `train`": quick_audit}


class Trial(NamedTuple):
    kind: type
    audit: Audit
    seconds: float

    @property
    def is_named(self) -> bool:
        return [finding.id for finding in self.audit.findings[:1]] == [self.kind.finding]


def trial(kind: type, run: Callable[[Subject], Audit]) -> Trial:
    start = time.process_time()
    audit = run(Subject(kind.__name__, kind))
    found = [f"{finding.id} ({finding.severity})" for finding in audit.findings]
    print(f"{kind.__name__}: planted {kind.finding}, found {', '.join(found) or 'nothing'}", flush=True)
    return Trial(kind, audit, time.process_time() - start)


def row(mode: str, trials: list[Trial]) -> list[str]:
    faulty = [trial for trial in trials if trial.kind.finding]
    sound = [trial for trial in trials if not trial.kind.finding]
    named = [trial for trial in faulty if trial.is_named]
    seconds = sorted(trial.seconds for trial in trials)
    return [
        mode,
        f"{len(named)} of {len(faulty)} ({len(named) / len(faulty):.0%})",
        str(sum(bool(trial.audit.problems) for trial in named)),
        f"{sum(bool(trial.audit.problems) for trial in sound)} of {len(sound)}",
        str(sum(bool(trial.audit.findings) for trial in sound)),
        f"{seconds[len(seconds) // 2]:.1f}, {seconds[-1]:.1f}",
    ]


def main() -> None:
    kinds = [kind for base in BASES.values() for kind in (base, *base.__subclasses__())]
    rows = [row(mode, [trial(kind, run) for kind in kinds]) for mode, run in MODES.items()]
    header = ["mode", "named first", "as a problem", "sound, with a problem", "with any finding", "CPU s: median, most"]
    publish("audit.md", "audit", f"{table(header, rows)}\nOn {processor()}.\n")
