"""How many steps and seconds an audit may spend. It stops between two steps, and never within one."""

import math
import time
from collections.abc import Callable

from policygrad.diagnostics.audit.findings import CannotCheck


class OutOfBudget(CannotCheck):
    def __init__(self) -> None:
        super().__init__("the budget ran out")


class AuditBudget:
    def __init__(self, steps: int, seconds: float, advance: Callable[[int, int, str], None] = lambda *_: None) -> None:
        self.steps, self.seconds, self.stage, self._advance = steps, seconds, "survey", advance
        self.spent, self.out_of_time = 0, False
        self.env_steps = 0
        """The part of `spent` that was no reset."""
        self._start = time.monotonic()
        self._last_step, self._deadline = steps, math.inf
        self._stepping_seconds = 0.0

    @property
    def share_used(self) -> float:
        return min(1.0, max(self.spent / self.steps, (time.monotonic() - self._start) / self.seconds))

    def allot(self, share: float) -> None:
        """Give the next experiment a share of the steps that are left.

        Its share of the time is larger, so that a busy machine seldom changes a result.
        """
        now = time.monotonic()
        self._last_step = self.spent + int(share * (self.steps - self.spent))
        self._deadline = now + share**0.6 * (self._start + self.seconds - now)

    def room(self) -> int:
        """The steps that the experiment can still take, at the pace so far."""
        steps = self._last_step - self.spent
        pace = self._stepping_seconds / max(self.spent, 1)
        in_time = int((self._deadline - time.monotonic()) / max(pace, 1e-9))
        self.out_of_time |= in_time < steps
        return min(steps, in_time)

    def require(self, seconds: float = 0.0) -> None:
        if time.monotonic() + seconds > self._deadline:
            self.out_of_time = True
            raise OutOfBudget

    def spend(self) -> None:
        """Count one step or reset."""
        if self.spent >= self._last_step:
            raise OutOfBudget
        self.require()
        self.spent += 1
        if self.spent % 16 == 1:
            self._advance(int(100 * self.share_used), 100, self.stage)

    def start_clock(self) -> None:
        self._stepping_seconds, self._start = 0.0, time.monotonic()
        self._deadline = self._start + self.seconds

    def took(self, seconds: float) -> None:
        self._stepping_seconds += seconds
