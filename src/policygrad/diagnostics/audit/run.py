"""Run the checks within a budget, and rank what they find."""

import contextlib
import dataclasses
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from policygrad.diagnostics.audit.budget import AuditBudget
from policygrad.diagnostics.audit.checks import CHECKS, Check
from policygrad.diagnostics.audit.checks.observations import wrong_shape
from policygrad.diagnostics.audit.columns import WrongShape
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.env_factory import EnvFactory
from policygrad.diagnostics.audit.findings import Audit, AuditFinding, CannotCheck, CheckResult
from policygrad.diagnostics.audit.player import Crash, EpisodePlayer, Hang
from policygrad.envs.global_rng import globals_kept
from policygrad.errors import BadInput, EnvironmentFault, describe

FULL_STEPS, FULL_SECONDS = 250_000, 20.0
QUICK_STEPS, QUICK_SECONDS = 22_000, 1.3
SURVEY_SHARE = 0.18


def run_audit(
    factory: EnvFactory,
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
    factory = dataclasses.replace(factory, timeout=max(factory.timeout, seconds))
    return _audit(factory, seed, AuditBudget(steps, seconds, advance))


def quick_audit(factory: EnvFactory, steps: int = QUICK_STEPS, seconds: float = QUICK_SECONDS) -> dict[str, Any]:
    """The record of the audit that comes before training, with the `env_steps` that it took.

    It leaves an environment that fails for the trainer to report, but for one that hung.
    """
    budget = AuditBudget(steps, seconds)
    try:
        audit = _audit(factory, 0, budget)
    except Hang:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, EnvironmentFault) else describe(error)
        audit = not_made(factory.name, reason.rstrip("."))
    return audit.as_dict() | {"env_steps": budget.env_steps}


class Auditor:
    """The quick audit as a child process's job."""

    def audit(self, factory: EnvFactory, steps: int) -> dict[str, Any]:
        with contextlib.redirect_stdout(io.StringIO()):  # an environment may print at every step
            return quick_audit(factory, steps)


def _audit(factory: EnvFactory, seed: int, budget: AuditBudget) -> Audit:
    results: dict[Check, CheckResult] = {}
    unchecked: dict[str, str] = {}
    with (
        globals_kept(),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        contextlib.closing(EpisodePlayer(factory, budget)) as player,
    ):
        ctx = AuditContext(player, seed)
        ctx.survey(SURVEY_SHARE)
        for check in CHECKS:
            budget.stage = check.id
            budget.allot(check.share)
            try:
                if result := _attempt(check, ctx, results):
                    results[check] = result
            except CannotCheck as reason:
                unchecked[check.id] = str(reason)
    if ctx.crash and not any(result.problem and not result.minor for result in results.values()):
        raise ctx.crash
    checked = [check.id for check in CHECKS if check.id not in unchecked]
    return Audit(factory.name, _ranked(results), checked, unchecked, budget.spent, budget.out_of_time)


def _attempt(check: Check, ctx: AuditContext, results: dict[Check, CheckResult]) -> CheckResult | None:
    for cause, result in results.items():
        if check.id in cause.distorts and not result.minor:
            raise CannotCheck(f"{cause.id} would distort the result")
    if ctx.crash and isinstance(ctx.crash.__cause__, WrongShape) and check.id == "outside_space":
        return wrong_shape(ctx.crash)
    if ctx.crash and not check.explains_crashes:
        raise CannotCheck(str(ctx.crash).rstrip("."))
    ctx.require_seeds(1)
    try:
        return check.run(ctx)
    except Crash as crash:
        ctx.crash = ctx.crash or crash
        raise CannotCheck(str(crash).rstrip(".")) from None


def _ranked(results: dict[Check, CheckResult]) -> list[AuditFinding]:
    ranked = sorted(results.items(), key=lambda item: (not item[1].problem, item[1].minor))
    return [
        AuditFinding(check.id, "problem" if result.problem else "note", check.title, result.evidence, result.fix)
        for check, result in ranked
    ]


def not_made(name: str, reason: str) -> Audit:
    return Audit(name, [], [], {check.id: reason for check in CHECKS}, 0, False)
