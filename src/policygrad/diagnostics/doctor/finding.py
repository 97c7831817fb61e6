"""What a rule reports, and the finding that the user gets for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Symptom(NamedTuple):
    evidence: str
    cures: Mapping[str, Any] = {}
    """In order of preference. The first that the trainer has, and that differs from its value now, is advised."""
    problem: bool = True
    faint: bool = False
    fix: str = ""
    along: Mapping[str, Any] = {}
    """Settings that change together with the cure, because it would not work alone."""


@dataclass(frozen=True)
class Finding:
    id: str
    severity: str
    title: str
    evidence: str
    change: dict[str, Any]
    """The setting to change, with any that must go along. Empty where the fault lies in the environment."""
    command: str
    faint: bool = False
    """Weak evidence, which ranks after clear evidence."""
    fix: str = ""
    """What to change in the environment's code or data."""
    cure: dict[str, Any] = field(default_factory=dict)
    """What `command` sets and `verify` tries: the `change`, or a setting that works around a fault."""
    audited: bool = False
    """The audit found it, before training."""
    harmless: bool = False
    """The fault is real, yet this run ended as well as it could."""
