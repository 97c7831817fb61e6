"""Notice a step that does not return, and say where it waits."""

import _thread
import signal
import sys
import sysconfig
import threading
import traceback
from pathlib import Path

from policygrad.errors import log

WARN_SECONDS = 10.0
# A copy's first reset may download or prepare its data. Interrupting that could leave half a file for the next run.
FIRST_RESET_FACTOR = 60
NOT_THE_USERS = [sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1])]


class Watchdog:
    """The watched thread sets `call` to a new value before each step or reset, and to None when it is done."""

    def __init__(self, name: str, timeout: float) -> None:
        self.call: object = None
        self.is_first_reset = False
        self.hung_at: str | None = None
        """Set just before the main thread is interrupted."""
        self._name, self._timeout = name, timeout
        self._watched, self._closed = threading.get_ident(), threading.Event()
        self._can_interrupt = self._watched == threading.main_thread().ident
        # A process that was started in the background ignores the signal, and so do its workers.
        self._was_deaf = self._can_interrupt and signal.getsignal(signal.SIGINT) == signal.SIG_IGN
        if self._was_deaf:
            signal.signal(signal.SIGINT, self._raise_if_hung)
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def patience(self) -> float:
        return self._timeout * (FIRST_RESET_FACTOR if self.is_first_reset else 1)

    def close(self) -> None:
        self._closed.set()
        if self._was_deaf and signal.getsignal(signal.SIGINT) == self._raise_if_hung:
            signal.signal(signal.SIGINT, signal.SIG_IGN)

    def _raise_if_hung(self, *_: object) -> None:
        if self.hung_at:
            raise KeyboardInterrupt

    def _watch(self) -> None:
        """It counts its own looks and reads no clock, so a laptop that slept has not hung."""
        interval, seen, waited, warned = min(self._timeout / 4, 0.5), None, 0.0, False
        while not self._closed.wait(interval):
            call = self.call
            waited, seen = waited + interval if call is not None and call is seen else 0.0, call
            if waited < min(WARN_SECONDS, self._timeout) or not (place := self._place()):
                continue
            if waited >= self.patience and self._can_interrupt:
                self.hung_at = place
                return _interrupt_main()
            if not warned:
                warned = True
                log.warning(f"{self._name} has not answered for {waited:.0f} s. It is at {place}.")

    def _place(self) -> str | None:
        """The user's innermost line. None in a debugger, where a person is taking their time."""
        frames = traceback.extract_stack(sys._current_frames().get(self._watched))
        if any(Path(frame.filename).stem == "bdb" or "pydevd" in frame.filename for frame in frames):
            return None
        ours = max((i for i, frame in enumerate(frames) if frame.filename.startswith(NOT_THE_USERS[-1])), default=0)
        own = [frame for frame in frames[ours:] if not frame.filename.startswith(tuple(NOT_THE_USERS))]
        frame = (own or frames)[-1]
        return f"{frame.filename}, line {frame.lineno}" + (f": {frame.line}" if frame.line else "")


def _interrupt_main() -> None:
    if hasattr(signal, "pthread_kill"):  # only a real signal ends a wait in the system
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()
