"""How many steps and seconds an audit may spend, and how they are shared out."""

import time
from collections.abc import Callable

from policygrad.audits.findings import CannotCheck


class OutOfBudget(CannotCheck):
    def __init__(self) -> None:
        super().__init__("the budget ran out")


class Budget:
    def __init__(self, steps: int, seconds: float, on_progress: Callable[[], None] = lambda: None) -> None:
        self.steps, self.seconds, self._on_progress = steps, seconds, on_progress
        self.spent, self.out_of_time = 0, False
        self._start = time.monotonic()
        self._last_step, self._deadline = steps, self._start + seconds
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
            self._on_progress()

    def forget_pace(self) -> None:
        self._stepping_seconds = 0.0

    def took(self, seconds: float) -> None:
        self._stepping_seconds += seconds
