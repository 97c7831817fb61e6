"""The findings of the audit that came before training, in the light of how the run went."""

import contextlib
import dataclasses

from policygrad.doctor.advice import advise
from policygrad.doctor.facts import Facts, Missing
from policygrad.doctor.finding import Finding
from policygrad.runs.folder import RunFolder

# A policy can learn around these. The others falsify the score itself, so a good score says nothing.
BEARABLE = ("action_ignored", "outside_space", "unseeded", "timeout_as_termination", "hidden_state")


def audit_findings(run: RunFolder, facts: Facts) -> list[Finding]:
    findings = [Finding(**found, change={}, command="") for found in facts.audit.get("findings", [])]
    with contextlib.suppress(Missing):
        findings = [_with_memory(run, facts, f) if f.id == "hidden_state" else f for f in findings]
        if facts.solved:
            findings = [_harmless(finding) if finding.id in BEARABLE else finding for finding in findings]
    return findings


def _with_memory(run: RunFolder, facts: Facts, finding: Finding) -> Finding:
    if not facts.has_memory:
        cure, command = advise(run, facts.memory_cure)
        return dataclasses.replace(finding, cure=cure, command=command)
    evidence = f"{finding.evidence} This run has memory, which makes up for whatever the past reveals."
    return dataclasses.replace(finding, evidence=evidence, severity="note" if facts.beats_random else finding.severity)


def _harmless(finding: Finding) -> Finding:
    evidence = f"{finding.evidence} It did not hold this run back, as far as the scores show."
    return dataclasses.replace(finding, evidence=evidence, harmless=True, cure={}, command="")
