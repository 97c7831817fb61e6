"""Quick messages between a process and its child. No thread stands between the two, as it does in `processes.py`."""

import contextlib
import os
import pickle
import selectors
import socket
import sys
import time
from typing import Any


class Channel:
    """Its ends take turns, so a buffer never holds a second message that `wait` would miss."""

    def __init__(self, end: socket.socket) -> None:
        end.set_inheritable(False)  # a simulator that outlives its worker must not keep the channel open
        end.setblocking(True)
        self._socket, self._reader, self._selector = end, end.makefile("rb"), selectors.DefaultSelector()
        self._selector.register(end, selectors.EVENT_READ)

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        ours, theirs = socket.socketpair()
        return cls(ours), cls(theirs)

    @property
    def inherited(self) -> list[int]:
        """The file descriptors that a child must be started with, to take this end over."""
        return [] if sys.platform == "win32" else [self._socket.fileno()]

    def for_process(self, pid: int) -> Any:
        """The address by which that child finds this end."""
        if sys.platform == "win32":
            return self._socket.share(pid)
        return self._socket.fileno()

    @classmethod
    def at(cls, address: Any) -> "Channel":
        if sys.platform == "win32":
            return cls(socket.fromshare(address))
        return cls(socket.socket(fileno=address))

    def send(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports that the other end has gone
            self._socket.sendall(pickle.dumps(message))

    def wait(self, timeout: float | None, spin_seconds: float = 0) -> bool:
        """Whether a message has come, or the other end has closed. It polls for `spin_seconds` before it sleeps."""
        spin_until = time.perf_counter() + spin_seconds
        while time.perf_counter() < spin_until:
            if self._selector.select(0):
                return True
            if hasattr(os, "sched_yield"):
                os.sched_yield()
        return bool(self._selector.select(None if timeout is None else min(timeout, 2e6)))  # the system's most

    def receive(self) -> Any:
        try:
            return pickle.load(self._reader)
        except (ConnectionError, pickle.UnpicklingError):
            raise EOFError from None

    def close(self) -> None:
        for part in (self._selector, self._reader, self._socket):
            part.close()
