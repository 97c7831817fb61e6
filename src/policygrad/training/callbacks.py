"""What a callback can do with the run that calls it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from policygrad.errors import BadInput
from policygrad.inference.policy import Policy
from policygrad.runs.log import Callback, MetricsLog


class Training:
    """A callback that has a second parameter gets this there, beside the update's metrics."""

    def __init__(self, policy: Callable[[], Policy], log: MetricsLog) -> None:
        self._policy, self._log = policy, log

    @property
    def policy(self) -> Policy:
        """As it is after this update. Training on does not change it, and using it does not change training."""
        return self._policy()

    def log(self, figures: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Add numbers or flags to this update's metrics, each as `user/NAME`. One that is not finite is `null`."""
        if not isinstance(figures, Mapping | None):
            raise BadInput(f"log takes names and numbers, as in log(gap=0.5), not {figures!r:.60}.")
        given = {**(figures or {}), **named}
        self._log.amend({f"user/{name}": _number(name, value) for name, value in given.items()})


def bound(callback: Callback, training: Training) -> Callable[[dict[str, Any]], Any]:
    return (lambda row: callback(row, training)) if _needs_two(callback) else callback


def _needs_two(callback: Callback) -> bool:
    """A parameter with a default is the user's own, as in `lambda row, seen=[]: ...`."""
    try:
        parameters = inspect.signature(callback).parameters.values()
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False
    return sum(each.kind <= each.POSITIONAL_OR_KEYWORD and each.default is each.empty for each in parameters) == 2


def _number(name: str, value: Any) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise BadInput(
            f"A callback logged {value!r:.60} as {name}, which is no number. Log numbers or flags."
        ) from None
