"""Workers that take one trial after another, so that each imports and compiles once."""

import queue
import time
from concurrent import futures
from typing import Protocol

from policygrad.errors import RunFailed
from policygrad.experiments.trials import SeedTrial
from policygrad.processes import SAVE_SECONDS, Child
from policygrad.provenance.file_access import Reads

# For trials that a deadline stops, to close their environments.
CLOSING_SECONDS = 1


class Pool(Protocol):
    slots: int
    """How many trials train at once. More wait for their turn."""

    def submit(self, trial: SeedTrial) -> None: ...

    def wait(self, timeout: float | None = None) -> SeedTrial | None:
        """A trial that has ended, well or badly, or None once the time is up."""

    def close(self, save: bool = True) -> None:
        """Stop the trials that still train. With `save`, they get the time to write a checkpoint."""


class _Runner:
    def __init__(self) -> None:
        self._reads = Reads(needs_users_code=True).__enter__()  # before a request's unpickling imports that code

    def execute(self, trial: SeedTrial) -> None:
        trial.execute_with(self._reads)


class LocalPool:
    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._threads = futures.ThreadPoolExecutor(slots)
        self._pending: set[futures.Future[SeedTrial]] = set()
        self._idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
        self._children: list[Child] = []
        self._stopping = False
        for _ in range(slots):
            self._spawn()

    def submit(self, trial: SeedTrial) -> None:
        self._pending.add(self._threads.submit(self._execute, trial))

    def wait(self, timeout: float | None = None) -> SeedTrial | None:
        for future in futures.wait(self._pending, timeout, futures.FIRST_COMPLETED).done:
            self._pending.remove(future)
            return future.result()
        return None

    def close(self, save: bool = True) -> None:
        self._stopping = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in self._children:
            child.terminate()
        deadline = time.monotonic() + (SAVE_SECONDS if save else CLOSING_SECONDS)
        for child in self._children:
            child.close(max(deadline - time.monotonic(), 0))

    def _spawn(self) -> None:
        child = Child(_Runner)
        self._children.append(child)
        self._idle.put(child)

    def _execute(self, trial: SeedTrial) -> SeedTrial:
        child = self._idle.get()
        child.send("execute", trial)
        try:
            child.receive()
            self._idle.put(child)
        except RunFailed as error:
            if not self._stopping:
                trial.fail(f"The process that trained it failed: {error}")
                child.close()
                self._spawn()
        return trial
