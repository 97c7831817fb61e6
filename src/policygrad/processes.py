"""An object that lives in a child process.

Unlike `multiprocessing`, this never re-runs the user's script, and a child cannot outlive a killed parent.
"""

import atexit
import contextlib
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import cloudpickle

from policygrad.errors import PolicygradError, RunFailed, describe

# Requests move off standard input: on Windows, a thread that waits on it hangs the import of NumPy in another.
# The parent's import path travels first, so that the child finds the same modules.
BOOT = (
    "import os, pickle, sys; pipe = os.fdopen(os.dup(0), 'rb'); os.dup2(os.open(os.devnull, os.O_RDONLY), 0); "
    "sys.path[:] = pickle.load(pipe); from policygrad.processes import serve; serve(pipe)"
)
STOP = "stop"
SAVE_SECONDS = 20
GRACE_SECONDS = 3


class ChildLost(RunFailed):
    """The child died, or did not answer in time."""


class Child:
    """Builds `make()` in a new process. Each `send` calls one of its methods, and `receive` gives the result."""

    def __init__(self, make: Callable[[], Any], inherited: Sequence[int] = ()) -> None:
        """`inherited` are file descriptors, which stay open in the child under the same numbers."""
        first_request = cloudpickle.dumps(make)
        # Its own session keeps a terminal's Ctrl-C from the child: the parent decides how to stop.
        self._process = subprocess.Popen(
            [sys.executable, "-c", BOOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=inherited,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._writing = threading.Lock()
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(self._process.stdout, self._replies), daemon=True).start()
        self._write(sys.path)
        self._write(first_request)

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, method: str, *arguments: Any) -> None:
        self._write(cloudpickle.dumps((method, arguments)))

    def receive(self, timeout: float | None = None) -> Any:
        try:
            reply = self._replies.get(timeout=timeout)
        except queue.Empty:
            self._kill()
            raise ChildLost(f"hung: no answer in {timeout:g} s") from None
        if reply is None:
            status = self._process.wait()
            raise ChildLost(f"died ({signal.Signals(-status).name if status < 0 else f'exit status {status}'})")
        result, error = pickle.loads(reply)
        if error:
            raise error
        return result

    def terminate(self) -> None:
        """Ask it to stop and save. The request goes down the pipe, since Windows can only kill another process."""
        self._write(STOP)

    def close(self, grace: float = GRACE_SECONDS) -> None:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._process.stdin.close()  # type: ignore[union-attr]
            self._process.wait(grace)
        self._kill()

    def _kill(self) -> None:
        if hasattr(os, "killpg"):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)  # with any simulator that the child started
        self._process.kill()
        self._process.wait()

    def _write(self, message: Any) -> None:
        with self._writing, contextlib.suppress(OSError, ValueError):  # `receive` reports a dead child
            _dump(message, self._process.stdin)


def serve(pipe: IO[bytes]) -> None:
    """The child's side. Prints of the user's code go to standard error, clear of the replies."""
    replies, requests = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)
    collect_garbage_seldom()

    def listen() -> None:
        patience = GRACE_SECONDS
        for message in _messages(pipe):
            if message == STOP:
                patience = SAVE_SECONDS
                _raise_sigterm()
            else:
                requests.put(message)
        requests.put(None)
        threading.Event().wait(patience)  # the parent is gone: leave even if the work is stuck
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    make, target = requests.get(), None
    reply: tuple[Any, Exception | None]
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        while (request := requests.get()) is not None:
            try:
                if target is None:
                    target = pickle.loads(make)()
                method, arguments = pickle.loads(request)
                reply = getattr(target, method)(*arguments), None
            except Exception as error:
                reply = None, error if isinstance(error, PolicygradError) else RunFailed(describe(error))
            _dump(pickle.dumps(reply), replies)
    if hasattr(target, "close"):
        target.close()  # type: ignore[union-attr]
    sys.stdout.flush()
    os._exit(0)


def collect_garbage_seldom() -> None:
    """For a process of our own. Importing and tracing make many lasting objects, which Python would keep scanning."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # or it scans them all once more as it leaves


def _dump(message: Any, pipe: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _raise_sigterm() -> None:
    """Within this process, so that the trainer's handler runs on any system."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)  # which also wakes it from a wait
    else:
        signal.raise_signal(signal.SIGTERM)


def _messages(pipe: IO[bytes]) -> Iterator[Any]:
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), pipe:
        while True:
            yield pickle.load(pipe)


def _forward(pipe: IO[bytes], inbox: queue.SimpleQueue[Any]) -> None:
    for message in _messages(pipe):
        inbox.put(message)
    inbox.put(None)
