"""Try the doctor's cures. Where the runs with a cure still have a problem, add that one's cure, and go on."""

from collections.abc import Callable, Sequence
from typing import Any

from policygrad.diagnostics.doctor.diagnosis import diagnose
from policygrad.diagnostics.doctor.finding import Finding
from policygrad.experiments.changes import Experiment
from policygrad.experiments.executors import Executor
from policygrad.runs.groups import Group

LEADING_CURES, FURTHER_ROUNDS = 3, 2
Result = dict[str, Any]


def leading_cures(findings: Sequence[Finding]) -> list[Finding]:
    """The first few that have a cure, and differ in it."""
    by_cure: dict[str, Finding] = {}
    for finding in findings:
        if finding.cure:
            by_cure.setdefault(str(finding.cure), finding)
    return list(by_cure.values())[:LEADING_CURES]


def try_cures(
    experiment: Experiment, findings: Sequence[Finding], executor: Executor, announce: Callable[[str], None]
) -> list[Result]:
    """Every result is a comparison with the original."""

    def attempt(changes: dict[str, dict[str, Any]], why: str) -> list[Result]:
        for name, change in changes.items():
            experiment.add(change, why.format(name))
        seconds = experiment.estimated_seconds()
        announce(
            f"Trying {len(changes)} change{'s' * (len(changes) > 1)} on {len(experiment.seeds)} seeds will take about "
            + (f"{seconds:.0f} seconds." if seconds < 120 else f"{seconds / 60:,.0f} minutes.")
        )
        results = experiment.run(executor)
        return [{"id": name, "helped": result["verdict"] == "b", **result} for name, result in zip(changes, results)]

    results = attempt({finding.id: finding.cure for finding in findings}, "the doctor found {}")
    lead = max(results, key=lambda result: result["difference"] if result["helped"] else 0)
    for _ in range(FURTHER_ROUNDS):
        if not (finding := _what_remains(experiment, lead, findings)):
            break
        (onward,) = attempt({finding.id: lead["change"] | finding.cure}, "after the cure before, {} remained")
        results.append(onward)
        if lead["helped"] and onward["difference"] <= lead["difference"]:
            break
        lead = onward
    return results


def _what_remains(experiment: Experiment, lead: Result, at_first: Sequence[Finding]) -> Finding | None:
    """After a cure that helped, only a clear problem is worth more training. After any other, so is a doubt."""
    now = diagnose(Group.open(lead["b"])).findings
    if lead["helped"]:
        candidates = [finding for finding in now if finding.severity == "problem" and not finding.faint]
    else:
        candidates = [*now, *(finding for finding in at_first if finding.cure.keys() - lead["change"].keys())]
    original = experiment.base.settings.model_dump()

    def is_new(cure: dict[str, Any]) -> bool:
        return any(value not in (original[name], lead["change"].get(name)) for name, value in cure.items())

    return next((finding for finding in candidates if is_new(finding.cure)), None)
