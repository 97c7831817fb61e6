"""Ctrl-C and SIGTERM: they interrupt at once, except while an update is being recorded."""

import signal
import threading
from types import FrameType
from typing import Any

from policygrad.errors import Interrupted


class Signals:
    def __init__(self) -> None:
        self._received: int | None = None
        self._held = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def hold(self) -> None:
        self._held = True

    def release(self) -> None:
        """Raises a signal that was held, or that an environment's `except` swallowed."""
        self._held = False
        if self._received:
            self._held = True
            raise Interrupted(number=self._received)

    def _handle(self, number: int, _: FrameType | None) -> None:
        self._received = number
        if not self._held:
            self.release()
