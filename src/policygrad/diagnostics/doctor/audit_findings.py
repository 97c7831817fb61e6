"""The findings of the audit that came before training, in the light of how the run went."""

import contextlib
import dataclasses

from policygrad.diagnostics.doctor.advice import advise
from policygrad.diagnostics.doctor.cures import with_memory
from policygrad.diagnostics.doctor.finding import Finding
from policygrad.diagnostics.doctor.run_stats import Missing, RunStats
from policygrad.runs.folder import RunFolder

# A policy can learn around these. The others falsify the score itself, so a good score says nothing.
BEARABLE = ("action_ignored", "outside_space", "unseeded", "timeout_as_termination", "hidden_state")
INCENTIVES = ("quitting_pays", "finishing_costs")


def with_audit(run: RunFolder, stats: RunStats, from_rules: list[Finding]) -> list[Finding]:
    """The audit's findings, then the rules'. A fault that both saw is told once."""
    by_id = {finding.id: finding for finding in from_rules}
    audited = []
    for found in stats.audit.get("findings", []):
        finding = Finding(**found, change={}, command="", audited=True)
        if seen_again := by_id.pop(finding.id, None):
            evidence = f"{finding.evidence} Training bore it out. {seen_again.evidence}"
            is_shown = "problem" in (finding.severity, seen_again.severity)
            finding = dataclasses.replace(finding, evidence=evidence, severity="problem" if is_shown else "note")
        audited.append(_weighed(run, stats, finding))
    if any(finding.id == "no_better_than_random" for finding in from_rules):
        audited.sort(key=lambda finding: finding.id == "timeout_as_termination")  # it only slows learning
    return [*audited, *by_id.values()]


def without_consequences(findings: list[Finding]) -> list[Finding]:
    """Leave out the weak signs that a known fault explains. Their cures cannot help."""
    causes = {f.id for f in findings if f.severity == "problem" and not (f.faint or f.harmless)}
    in_the_task = {f.id for f in findings if f.fix} & causes

    def is_consequence(finding: Finding) -> bool:
        if finding.audited or (finding.severity == "problem" and not finding.faint):
            return False
        if finding.id == "reward_misleads":
            return bool(causes - set(INCENTIVES))
        if finding.id == "seldom_succeeds":
            return bool(causes) or any(other.id == "reward_misleads" for other in findings)
        return finding.id != "no_better_than_random" and bool(in_the_task - {*BEARABLE, "overfitting"})

    def uncured(finding: Finding) -> Finding:
        """Being at chance is worth knowing, but the cure is the cause's."""
        is_outcome = finding.id == "no_better_than_random" and causes
        return dataclasses.replace(finding, change={}, cure={}, command="", fix="") if is_outcome else finding

    return [uncured(finding) for finding in findings if not is_consequence(finding)]


def _weighed(run: RunFolder, stats: RunStats, finding: Finding) -> Finding:
    with contextlib.suppress(Missing):  # a run with no metrics yet
        if finding.id in BEARABLE and (stats.solved or (finding.severity == "note" and stats.did_well)):
            evidence = f"{finding.evidence} As far as the scores show, it did not hold this run back."
            finding = dataclasses.replace(finding, evidence=evidence, harmless=True)
        if finding.id == "hidden_state" and stats.has_memory and stats.beats_random:
            evidence = f"{finding.evidence} This run has memory, which makes up for whatever the past reveals."
            finding = dataclasses.replace(finding, evidence=evidence, severity="note")
    if finding.id == "hidden_state" and with_memory(stats):
        cure, command = advise(run, with_memory(stats))
        return dataclasses.replace(finding, cure=cure, command=command)
    return finding
