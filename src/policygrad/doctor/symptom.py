"""What a rule reports, and the helpers that rules share for their cures."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from policygrad.doctor.facts import Facts, Missing
from policygrad.settings import resolve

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


def lower(facts: Facts, name: str) -> dict[str, float]:
    return _moved(facts, name, min, 1 / 3)


def higher(facts: Facts, name: str) -> dict[str, float]:
    return _moved(facts, name, max, 3)


def step_size(facts: Facts) -> str:
    return "max_kl" if facts.uses("max_kl") else "actor_lr"


def critic_rate(facts: Facts) -> str:
    return "critic_lr" if facts.uses("critic_lr") else "actor_lr"


def more_steps(facts: Facts, factor: float = 3) -> dict[str, int]:
    """At least 64 updates' worth. More of the same is no cure for a run that is flat at chance."""
    if facts.flat_at_chance:
        return {}
    return {"steps": int(float(f"{facts.steps * max(factor, 64 / max(facts.updates, 1)):.2g}"))}


def _moved(facts: Facts, name: str, further: Any, factor: float) -> dict[str, float]:
    defaults = resolve({"algo": facts.settings["algo"]} if facts.ours and "algo" in facts.settings else {}).settings
    usual = getattr(defaults, name) if facts.ours or name == "max_kl" else USUAL_ELSEWHERE
    try:
        return {name: float(f"{further(usual, facts.setting(name) * factor):.1g}")}
    except Missing:
        return {name: usual}
