"""Apply the rules to a run or a folder of seeds, and rank what they find."""

import contextlib
import dataclasses
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from policygrad.diagnostics.doctor import grounds
from policygrad.diagnostics.doctor.advice import advise, our_settings
from policygrad.diagnostics.doctor.audited import with_audit, without_echoes
from policygrad.diagnostics.doctor.facts import Facts, Missing
from policygrad.diagnostics.doctor.finding import Finding
from policygrad.diagnostics.doctor.rules import RULES
from policygrad.diagnostics.doctor.symptom import Symptom
from policygrad.runs.audit import read_audit
from policygrad.runs.folder import RunFolder
from policygrad.runs.groups import Group
from policygrad.runs.history import History

Rule = Callable[[Facts], Symptom | None]


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    """Root causes first, and the environment's faults before advice on settings."""
    unjudged: dict[str, str]
    """For each rule that could not judge, what it lacked."""
    troubles: list[str]
    """The seeds that failed or are unfinished."""
    standing: str
    """The policy against a random one, with an interval."""
    coverage: str
    """What was checked."""
    audited: bool

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "problem"]

    @property
    def all_clear(self) -> str:
        """As much approval as the run has earned. Empty if it has a problem."""
        if self.problems:
            return ""
        if len(self.unjudged) == len(RULES):
            return "There are no metrics to judge yet."
        if any(finding.fix and not finding.harmless for finding in self.findings):
            return "No problem was shown, but there is a doubt about the environment."
        if not self.audited:
            return "The training shows no fault, but the environment's own are not ruled out."
        return "Nothing wrong in what could be judged." if self.unjudged or self.troubles else "Nothing wrong."


def diagnose(group: Group) -> Diagnosis:
    """Of several seeds, a finding needs a third to show it, and those that more seeds show come first."""
    each = [examine(run, history) for run, history in zip(group.runs, group.histories)]
    unjudged = {rule: lack for rule, lack in each[0][1].items() if all(rule in lacks for _, lacks in each)}
    findings = each[0][0]
    if len(each) > 1:
        seen = Counter(finding.id for found, _ in each for finding in found)
        leading = Counter(found[0].id for found, _ in each if found)
        examples: dict[str, Finding] = {}
        for finding in sorted((finding for found, _ in each for finding in found), key=_rank):
            examples.setdefault(finding.id, finding)
        findings = [
            finding
            if finding.audited
            else dataclasses.replace(finding, evidence=f"In {seen[rule]} of {len(each)} seeds. {finding.evidence}")
            for rule, finding in examples.items()
            if 3 * seen[rule] >= len(each)
        ]
        findings.sort(
            key=lambda finding: (_rank(finding)[0], not finding.audited, -leading[finding.id], _rank(finding))
        )
        findings += _seed_noise(group)
    first, audit = group.runs[0], read_audit(group.runs[0])
    coverage = grounds.coverage(audit, unjudged, first.is_ours)
    return Diagnosis(findings, unjudged, group.troubles(), grounds.standing(group), coverage, grounds.is_audited(audit))


def examine(run: RunFolder, history: History, rules: Sequence[Rule] = RULES) -> tuple[list[Finding], dict[str, str]]:
    settings, action_size = our_settings(run), run.info.get("action_size", 1)
    has_goals = run.info.get("has_goals", False)
    facts = Facts(history, settings, run.summary, action_size, run.is_ours, run.traits, read_audit(run), has_goals)
    findings, unjudged = [], {}
    for rule in rules:
        try:
            with _quiet_about_nan():
                symptom = rule(facts)
        except Missing as lack:
            unjudged[rule.__name__] = str(lack)
            continue
        if symptom:
            findings.append(_finding(run, rule.__name__, rule.__doc__ or "", symptom))
    if not len(history) and not findings:
        unjudged = {rule.__name__: "metrics" for rule in rules}
    if rules is RULES:  # during training, the audit has already spoken for itself
        with _quiet_about_nan():
            findings = without_echoes(with_audit(run, facts, findings))
    return sorted(findings, key=_rank), unjudged


def _finding(run: RunFolder, rule: str, title: str, symptom: Symptom) -> Finding:
    severity = "problem" if symptom.problem else "note"
    change, command = advise(run, symptom.cures, symptom.along)
    return Finding(rule, severity, title, symptom.evidence, change, command, symptom.faint, symptom.fix, change)


def _rank(finding: Finding) -> tuple[int, int]:
    """Clear problems, then doubts about the environment, then weak signs, then notes. The sort keeps other ties."""
    if finding.severity == "problem":
        level = 2 if finding.faint else 0
    else:
        level = 1 if finding.audited and not finding.harmless else 4 if finding.faint or finding.harmless else 3
    order = [*(rule.__name__ for rule in RULES), finding.id]
    return level, -1 if finding.audited else order.index(finding.id)


def _seed_noise(group: Group) -> list[Finding]:
    scores = [run.summary["evaluation"] for run in group.runs if "random" in run.summary.get("evaluation", {})]
    if len(scores) < 2 or not group.runs[0].is_ours:
        return []
    worst, best = (pick(scores, key=lambda score: score["greedy"]) for pick in (min, max))
    error = np.hypot(worst["greedy_std"], best["greedy_std"]) / np.sqrt(best["episodes"])
    if best["greedy"] - worst["greedy"] <= max(0.4 * (best["greedy"] - best["random"]), 4 * error):
        return []
    evidence = f"With the same settings, seeds end anywhere from {worst['greedy']:,.4g} to {best['greedy']:,.4g}."
    symptom = Symptom(evidence, _less_noise(group.runs[0]), problem=False)
    return [_finding(group.runs[0], "seed_noise", "The seeds differ widely", symptom)]


def _less_noise(run: RunFolder) -> dict[str, int]:
    """A larger batch, but never by `num_envs`, which a vector environment or a lone instance fixes."""
    traits, name = run.traits, "rollout_steps"
    if traits and (traits.whole_episodes or not traits.on_policy):
        name = "steps" if traits.whole_episodes else "minibatch_size"
    return {name: 2 * getattr(run.settings, name)}


@contextlib.contextmanager
def _quiet_about_nan() -> Iterator[None]:
    """A ratio of things that did not vary is NaN, and a comparison with NaN finds nothing."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield
