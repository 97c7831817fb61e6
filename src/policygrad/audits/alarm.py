"""A way out of a step that never returns.

Training's watchdog interrupts from another thread, and may be a moment late. The audit's limit is short enough for a
sound step to reach, so it looks and raises in one signal handler.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def alarm(seconds: float, activity: Callable[[], int | None]) -> Iterator[None]:
    """Raises TimeoutError inside code that keeps `activity` at one number for this long. None means no watch.

    This needs the main thread and an alarm clock that nobody else has set. Otherwise nothing is watched.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and hasattr(signal, "setitimer")) or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return
    last, ticks = None, 0

    def look(*_: object) -> None:
        nonlocal last, ticks
        now = activity()
        last, ticks = now, ticks + 1 if now is not None and now == last else 0
        if ticks >= 4:
            raise TimeoutError(f"no answer for {seconds:g} seconds")

    previous = signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, seconds / 4, seconds / 4)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if previous is None else previous)
