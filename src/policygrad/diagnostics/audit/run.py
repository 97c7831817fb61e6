"""Run the checks within a budget, and rank what they find."""

import contextlib
import dataclasses
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from policygrad.diagnostics.audit.bench import Bench, Crash, Hang, is_wrong_shape
from policygrad.diagnostics.audit.budget import Budget
from policygrad.diagnostics.audit.checks import CHECKS, Check
from policygrad.diagnostics.audit.checks.observations import wrong_shape
from policygrad.diagnostics.audit.findings import Audit, CannotCheck, Finding, Symptom
from policygrad.diagnostics.audit.lab import Lab
from policygrad.diagnostics.audit.subject import Subject
from policygrad.envs.global_rng import globals_kept
from policygrad.errors import BadInput, EnvironmentFault, describe

FULL_STEPS, FULL_SECONDS = 250_000, 20.0
QUICK_STEPS, QUICK_SECONDS = 22_000, 1.3
SURVEY_SHARE = 0.18


def run_audit(
    subject: Subject,
    seed: int = 0,
    steps: int = FULL_STEPS,
    seconds: float = FULL_SECONDS,
    advance: Callable[[int, int, str], None] = lambda *_: None,
) -> Audit:
    """Raises EnvironmentFault if the environment fails, unless a finding may say why."""
    if not (isinstance(steps, int) and steps > 0):
        raise BadInput(f"steps cannot be {steps!r}. Try {FULL_STEPS}.")
    if not (isinstance(seconds, int | float) and 0 < seconds < 1e8):
        raise BadInput(f"seconds cannot be {seconds!r}. Try {FULL_SECONDS:g}.")
    if not (isinstance(seed, int) and 0 <= seed < 2**32):
        raise BadInput(f"seed cannot be {seed!r}. Try 0.")
    subject = dataclasses.replace(subject, timeout=max(subject.timeout, seconds))
    return _audit(subject, seed, Budget(steps, seconds, advance))


def quick_audit(subject: Subject, steps: int = QUICK_STEPS, seconds: float = QUICK_SECONDS) -> dict[str, Any]:
    """The record of the audit that comes before training, with the `env_steps` that it took.

    It leaves an environment that fails for the trainer to report, but for one that hung.
    """
    budget = Budget(steps, seconds)
    try:
        audit = _audit(subject, 0, budget)
    except Hang:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, EnvironmentFault) else describe(error)
        audit = not_made(subject.name, reason.rstrip("."))
    return audit.as_dict() | {"env_steps": budget.env_steps}


class Auditor:
    """The quick audit as a child process's job."""

    def audit(self, subject: Subject, steps: int) -> dict[str, Any]:
        with contextlib.redirect_stdout(io.StringIO()):  # an environment may print at every step
            return quick_audit(subject, steps)


def _audit(subject: Subject, seed: int, budget: Budget) -> Audit:
    symptoms: dict[Check, Symptom] = {}
    unchecked: dict[str, str] = {}
    with contextlib.ExitStack() as stack:
        for context in (globals_kept(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore")):
            stack.enter_context(context)
        bench = stack.enter_context(contextlib.closing(Bench(subject, budget)))
        lab = Lab(bench, seed)
        lab.survey(SURVEY_SHARE)
        for check in CHECKS:
            budget.stage = check.id
            budget.allot(check.share)
            try:
                if symptom := _attempt(check, lab, symptoms):
                    symptoms[check] = symptom
            except CannotCheck as reason:
                unchecked[check.id] = str(reason)
    if lab.crash and not any(symptom.problem and not symptom.minor for symptom in symptoms.values()):
        raise lab.crash
    checked = [check.id for check in CHECKS if check.id not in unchecked]
    return Audit(subject.name, _ranked(symptoms), checked, unchecked, budget.spent, budget.out_of_time)


def _attempt(check: Check, lab: Lab, symptoms: dict[Check, Symptom]) -> Symptom | None:
    for cause, symptom in symptoms.items():
        if check.id in cause.echoes and not symptom.minor:
            raise CannotCheck(f"{cause.id} would distort the result")
    if lab.crash and is_wrong_shape(lab.crash) and check.id == "outside_space":
        return wrong_shape(lab.crash)
    if lab.crash and not check.explains_crashes:
        raise CannotCheck(str(lab.crash).rstrip("."))
    lab.require_seeds(1)
    try:
        return check.run(lab)
    except Crash as crash:
        lab.crash = lab.crash or crash
        if is_wrong_shape(crash) and check.id == "outside_space":
            return wrong_shape(crash)
        raise CannotCheck(str(crash).rstrip(".")) from None


def _ranked(symptoms: dict[Check, Symptom]) -> list[Finding]:
    ranked = sorted(symptoms.items(), key=lambda item: (not item[1].problem, item[1].minor))
    return [
        Finding(check.id, "problem" if symptom.problem else "note", check.title, symptom.evidence, symptom.fix)
        for check, symptom in ranked
    ]


def not_made(name: str, reason: str) -> Audit:
    return Audit(name, [], [], {check.id: reason for check in CHECKS}, 0, False)
