"""What a rule reports, and the helpers that rules share for their cures."""

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from policygrad.diagnostics.doctor.facts import FEW_STEPS, Facts, Missing
from policygrad.settings import Resolved, resolve

# Where a cure aims another trainer's learning rate. Ours is aimed at its default. Rules never judge by these.
USUAL_ELSEWHERE = 3e-4


class Symptom(NamedTuple):
    evidence: str
    cures: Mapping[str, Any] = MappingProxyType({})
    """In order of preference. The first that the trainer has, and that differs from its value now, is advised."""
    problem: bool = True
    faint: bool = False
    """Weak evidence, which ranks after every clear finding."""
    fix: str = ""
    """What to change in the environment, where no setting is known to help."""
    along: Mapping[str, Any] = MappingProxyType({})
    """Settings that change together with the cure, because it would not work alone."""


def graded(facts: Facts, evidence: str, cures: Mapping[str, Any], clear: bool) -> Symptom:
    """A clear cause is a problem unless the task was solved. A doubtful one takes a run that went badly."""
    if facts.solved or (facts.fared_well and not clear):
        return Symptom(f"{evidence} The scores do not show that it held this run back.", cures, problem=False)
    return Symptom(evidence, cures, faint=not clear)


def default(facts: Facts, name: str) -> Any:
    return getattr(_defaults(_algo(facts)).settings, name)


def defaults_for_goals(facts: Facts) -> dict[str, Any]:
    return _defaults(_algo(facts)).defaults_for("goals")


def restored(facts: Facts, name: str) -> dict[str, Any]:
    return {name: default(facts, name)}


def lower(facts: Facts, name: str) -> dict[str, float]:
    return _moved(facts, name, min, 1 / 3)


def higher(facts: Facts, name: str) -> dict[str, float]:
    return _moved(facts, name, max, 3)


def step_size(facts: Facts) -> str:
    return "max_kl" if facts.uses("max_kl") else "actor_lr"


def critic_rate(facts: Facts) -> str:
    return "critic_lr" if facts.uses("critic_lr") else "actor_lr"


def more_steps(facts: Facts, factor: float = 3) -> dict[str, int]:
    """Enough to show a trend. More of the same is no cure for a run that is flat at chance."""
    if facts.flat_at_chance:
        return {}
    least = 2 * FEW_STEPS if facts.has_q_critics else facts.steps * 64 / max(facts.updates, 1)
    return {"steps": int(float(f"{max(facts.steps * factor, least):.2g}"))}


def _moved(facts: Facts, name: str, further: Any, factor: float) -> dict[str, float]:
    usual = default(facts, name) if facts.ours or name == "max_kl" else USUAL_ELSEWHERE
    try:
        return {name: float(f"{further(usual, facts.setting(name) * factor):.1g}")}
    except Missing:
        return {name: usual}


def _algo(facts: Facts) -> str | None:
    return facts.settings.get("algo") if facts.ours else None


@functools.cache
def _defaults(algo: str | None) -> Resolved:
    return resolve({"algo": algo} if algo else {})
