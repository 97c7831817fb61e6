"""An object that lives in a child process.

Unlike `multiprocessing`, this never re-runs the user's script, and a child cannot outlive a killed parent. Calls and
results go over a socket, with no thread in between. The child's standard input carries only its start and `STOP`.
"""

import atexit
import contextlib
import gc
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any

import cloudpickle

from policygrad.errors import PolicygradError, RunFailed, describe

# The pipe moves off standard input: on Windows, a thread that waits on it hangs the import of NumPy in another.
# The parent's import path travels first, so that the child finds the same modules.
BOOT = (
    "import os, pickle, sys; pipe = os.fdopen(os.dup(0), 'rb'); os.dup2(os.open(os.devnull, os.O_RDONLY), 0); "
    "sys.path[:] = pickle.load(pipe); from policygrad.processes import serve; serve(pipe)"
)
STOP = b"s"
SAVE_SECONDS = 20
GRACE_SECONDS = 3


class ChildLost(RunFailed):
    """The child died, or did not answer in time."""


class ChildHung(ChildLost):
    """The child did not answer in time, and was killed."""


class Child:
    """Builds `make()` in a new process. `send` calls one of its methods, and `receive` must follow, for the result."""

    def __init__(self, make: Callable[[], Any], spin_seconds: float = 0) -> None:
        """After each result, the child polls for `spin_seconds` before it sleeps."""
        pickled_make = cloudpickle.dumps(make)
        ours, theirs = socket.socketpair()
        self._channel = _Channel(ours)
        with theirs:
            # Its own session keeps a terminal's Ctrl-C from the child: the parent decides how to stop.
            self._process = subprocess.Popen(
                [sys.executable, "-c", BOOT],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[] if sys.platform == "win32" else [theirs.fileno()],
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
            address = _address_of(theirs, self.pid)
        self._write(pickle.dumps(sys.path) + pickle.dumps((address, pickled_make, spin_seconds)))

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, method: str, *arguments: Any, dumps: Callable[[Any], bytes] = cloudpickle.dumps) -> None:
        """For plain data, `pickle.dumps` is faster."""
        self._channel.send(dumps((method, arguments)))

    def receive(self, timeout: float | None = None) -> Any:
        if timeout is not None and not self._channel.wait(timeout):
            self._kill()
            raise ChildHung(f"hung: no answer in {timeout:g} s")
        if not (reply := self._channel.receive()):
            status = self._process.wait()
            raise ChildLost(f"died ({signal.Signals(-status).name if status < 0 else f'exit status {status}'})")
        result, error = pickle.loads(reply)
        if error:
            raise error
        return result

    def terminate(self) -> None:
        """Ask it to stop and save. The request goes down the pipe, since Windows can only kill another process."""
        self._write(STOP)

    def hang_up(self) -> None:
        """No call follows, so the child calls its object's `close` and leaves."""
        self._channel.shut_down()

    def join(self, timeout: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)

    def close(self, grace: float = GRACE_SECONDS) -> None:
        self.hang_up()
        self.join(grace)
        self._kill()
        self._channel.close()
        with contextlib.suppress(OSError):
            self._process.stdin.close()  # type: ignore[union-attr]

    def _kill(self) -> None:
        if hasattr(os, "killpg"):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)  # with any simulator that the child started
        self._process.kill()
        self._process.wait()

    def _write(self, message: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # `receive` reports a dead child
            self._process.stdin.write(message)
            self._process.stdin.flush()


def serve(pipe: IO[bytes]) -> None:
    """The child's side. Prints of the user's code go to standard error."""
    os.dup2(2, 1)
    collect_garbage_seldom()
    address, pickled_make, spin_seconds = pickle.load(pipe)
    channel = _Channel(_socket_at(address))
    threading.Thread(target=_follow_parent, args=(pipe,), daemon=True).start()
    target = None
    with contextlib.suppress(KeyboardInterrupt):
        target, failure = _attempt(lambda: pickle.loads(pickled_make)())
        while channel.wait(None, spin_seconds) and (request := channel.receive()):
            channel.send(pickle.dumps((None, failure) if failure else _attempt(_call, target, request)))
    if close := getattr(target, "close", None):
        close()
    sys.stdout.flush()
    os._exit(0)


def collect_garbage_seldom() -> None:
    """For a process of our own. Importing and tracing make many lasting objects, which Python would keep scanning."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # or it scans them all once more as it leaves


def _address_of(end: socket.socket, pid: int) -> Any:
    if sys.platform == "win32":
        return end.share(pid)
    return end.fileno()


def _socket_at(address: Any) -> socket.socket:
    if sys.platform == "win32":
        return socket.fromshare(address)
    return socket.socket(fileno=address)


def _call(target: Any, request: bytes) -> Any:
    method, arguments = pickle.loads(request)
    return getattr(target, method)(*arguments)


def _attempt(function: Callable[..., Any], *arguments: Any) -> tuple[Any, PolicygradError | None]:
    try:
        return function(*arguments), None
    except Exception as error:
        return None, error if isinstance(error, PolicygradError) else RunFailed(describe(error))


def _follow_parent(pipe: IO[bytes]) -> None:
    """Turn `STOP` into a SIGTERM within this process, and leave once the parent is gone, even if the work is stuck."""
    patience = GRACE_SECONDS
    while pipe.read(1) == STOP:
        patience = SAVE_SECONDS
        if hasattr(signal, "pthread_kill"):  # which also wakes the main thread from a wait
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        else:
            signal.raise_signal(signal.SIGTERM)
    time.sleep(patience)
    os._exit(1)


class _Channel:
    """Messages over a socket. Its ends take turns, so the buffer never holds a second one that `wait` would miss."""

    def __init__(self, end: socket.socket) -> None:
        end.set_inheritable(False)  # a simulator that outlives its worker must not keep the channel open
        end.setblocking(True)
        self._socket, self._reader, self._selector = end, end.makefile("rb"), selectors.DefaultSelector()
        self._selector.register(end, selectors.EVENT_READ)

    def send(self, message: bytes) -> None:
        with contextlib.suppress(OSError):  # `receive` reports that the other end has gone
            self._socket.sendall(len(message).to_bytes(8) + message)

    def wait(self, timeout: float | None, spin_seconds: float = 0) -> bool:
        """Whether a message has come, or the other end has closed. It polls for `spin_seconds` before it sleeps."""
        spin_until = time.perf_counter() + spin_seconds
        while time.perf_counter() < spin_until:
            if self._selector.select(0):
                return True
            if hasattr(os, "sched_yield"):
                os.sched_yield()
        return bool(self._selector.select(None if timeout is None else min(timeout, 2e6)))  # the system's most

    def receive(self) -> bytes:
        """The next message, or nothing once the other end has gone."""
        try:
            size = int.from_bytes(self._reader.read(8))
            message = self._reader.read(size)
        except (OSError, ValueError):
            return b""
        return message if len(message) == size else b""

    def shut_down(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for part in (self._selector, self._reader, self._socket):
            part.close()
