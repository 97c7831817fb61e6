"""A choice that was made for the user."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Decision(NamedTuple):
    setting: str
    value: Any
    reason: str
    """A clause that follows "because"."""


def in_words(decided: Iterable[Mapping[str, Any]]) -> list[str]:
    """A line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for each in decided:
        value = each["value"]
        spelled = ",".join(map(str, value)) or "none" if isinstance(value, list | tuple) else value
        by_reason.setdefault(each["reason"], []).append(f"{each['setting']} {spelled}")
    return [f"Decided: {', '.join(choices)}, because {reason}." for reason, choices in by_reason.items()]
