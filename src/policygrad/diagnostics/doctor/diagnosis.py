"""Apply the rules to a run or a folder of seeds, and rank what they find."""

import contextlib
import dataclasses
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from policygrad.diagnostics.doctor import summary
from policygrad.diagnostics.doctor.advice import advise, our_settings
from policygrad.diagnostics.doctor.audit_findings import with_audit, without_consequences
from policygrad.diagnostics.doctor.finding import Finding, Symptom
from policygrad.diagnostics.doctor.rules import RULE_IDS, RULES, Rule
from policygrad.diagnostics.doctor.run_stats import Missing, RunStats
from policygrad.runs.audit import read_audit
from policygrad.runs.folder import RunFolder
from policygrad.runs.groups import Group
from policygrad.runs.history import History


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
        if len(self.unjudged) == len(RULE_IDS):
            return "There are no metrics to judge yet."
        if any(finding.fix and not finding.harmless for finding in self.findings):
            return "No problem was shown, but there is a doubt about the environment."
        if not self.audited:
            return "The training shows no fault, but the environment's own are not ruled out."
        return "Nothing wrong in what could be judged." if self.unjudged or self.troubles else "Nothing wrong."


def diagnose(group: Group) -> Diagnosis:
    each = [examine(run, history) for run, history in zip(group.runs, group.histories)]
    unjudged = {rule: lack for rule, lack in each[0][1].items() if all(rule in lacks for _, lacks in each)}
    by_seed = [findings for findings, _ in each]
    findings = by_seed[0] if len(each) == 1 else _across_seeds(by_seed) + _seed_noise(group)
    first, audit = group.runs[0], read_audit(group.runs[0])
    coverage = summary.coverage(audit, unjudged, first.is_ours)
    return Diagnosis(findings, unjudged, group.troubles(), summary.standing(group), coverage, summary.is_audited(audit))


def examine(run: RunFolder, history: History) -> tuple[list[Finding], dict[str, str]]:
    """One run's findings, the audit's among them, and what each rule lacked that could not judge."""
    stats = _stats(run, history)
    with _quiet_about_nan():
        findings, unjudged = _apply(RULES, run, stats)
        if not len(history) and not findings:
            unjudged = dict.fromkeys(RULE_IDS, "metrics")
        return sorted(without_consequences(with_audit(run, stats, findings)), key=_rank), unjudged


def first_finding(run: RunFolder, history: History, rules: Sequence[Rule]) -> Finding | None:
    """Of these rules alone."""
    with _quiet_about_nan():
        return min(_apply(rules, run, _stats(run, history))[0], key=_rank, default=None)


def _stats(run: RunFolder, history: History) -> RunStats:
    action_size, has_goals = run.info.get("action_size", 1), run.info.get("has_goals", False)
    return RunStats(
        history, our_settings(run), run.summary, action_size, run.is_ours, run.traits, read_audit(run), has_goals
    )


def _apply(rules: Sequence[Rule], run: RunFolder, stats: RunStats) -> tuple[list[Finding], dict[str, str]]:
    findings, unjudged = [], {}
    for rule in rules:
        try:
            if stats.family in rule.families and (symptom := rule.judge(stats)):
                findings.append(_finding(run, rule.id, rule.judge.__doc__ or "", symptom))
        except Missing as lack:
            unjudged[rule.id] = str(lack)
    return findings, unjudged


def _across_seeds(by_seed: list[list[Finding]]) -> list[Finding]:
    """A finding needs a third of the seeds to show it, and those that lead in more seeds come first."""
    every = sorted((finding for findings in by_seed for finding in findings), key=_rank)
    seen, leading = Counter(f.id for f in every), Counter(findings[0].id for findings in by_seed if findings)
    common = []
    for rule, count in seen.items():
        if 3 * count >= len(by_seed):
            finding = next(finding for finding in every if finding.id == rule)
            share = "" if finding.audited else f"In {count} of {len(by_seed)} seeds. "
            common.append(dataclasses.replace(finding, evidence=share + finding.evidence))
    return sorted(common, key=lambda f: (_rank(f)[0], not f.audited, -leading[f.id], _rank(f)))


def _finding(run: RunFolder, rule: str, title: str, symptom: Symptom) -> Finding:
    severity = "problem" if symptom.problem else "note"
    change, command = advise(run, symptom.cures, symptom.along)
    return Finding(rule, severity, title, symptom.evidence, change, command, bool(symptom.faint), symptom.fix, change)


def _rank(finding: Finding) -> tuple[int, int]:
    """Clear problems, then doubts about the environment, then weak signs, then notes. The sort keeps other ties."""
    if finding.severity == "problem":
        level = 2 if finding.faint else 0
    else:
        level = 1 if finding.audited and not finding.harmless else 4 if finding.faint or finding.harmless else 3
    return level, -1 if finding.audited else RULE_IDS.index(finding.id)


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
