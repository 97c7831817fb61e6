"""A choice that was made for the user."""

from typing import Any, NamedTuple


class Decision(NamedTuple):
    setting: str
    value: Any
    reason: str
    """A clause that follows "because"."""
