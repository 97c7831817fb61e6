"""A pool whose copies are stepped in child processes, for slow simulators."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from policygrad.envs.pool import Frame, Pool
from policygrad.envs.task import Task
from policygrad.errors import EnvironmentFault
from policygrad.policy.actions import Choices
from policygrad.processes import Child, ChildLost
from policygrad.settings import Settings

START_SECONDS = 60


class WorkerPool:
    def __init__(self, task: Task, size: int, workers: int, timeout: float) -> None:
        self.task, self.size, self._timeout, self._steps = task, size, timeout, 0
        edges = [size * worker // workers for worker in range(workers + 1)]
        self._shares = [range(*pair) for pair in itertools.pairwise(edges)]
        self._children = [Child(functools.partial(Pool, task, len(share), share.start)) for share in self._shares]
        self._start_seconds = START_SECONDS

    def reset(self, seeds: Sequence[int]) -> Frame:
        return self._ask("reset", [(seeds[share.start : share.stop],) for share in self._shares])

    def step(self, actions: np.ndarray, active: Sequence[int]) -> Frame:
        self._steps += 1
        requests = [
            (actions[share.start : share.stop], [index - share.start for index in active if index in share])
            for share in self._shares
        ]
        return self._ask("step", requests)

    def close(self) -> None:
        for child in self._children:
            child.close()

    def _ask(self, method: str, requests: Sequence[tuple[Any, ...]]) -> Frame:
        for child, arguments in zip(self._children, requests):
            child.send(method, *arguments)
        frames = []
        for number, (child, share) in enumerate(zip(self._children, self._shares)):
            try:
                frames.append(child.receive(self._timeout * len(share) + self._start_seconds))
            except ChildLost as loss:
                cure = "If it is only slow, raise worker_timeout" if "hung" in str(loss) else "Try it with workers 0"
                raise EnvironmentFault(
                    f"{self.task.name} failed at step {self._steps}: worker {number} (process {child.pid}, copies "
                    f"{share.start} to {share.stop - 1}) {loss}. {cure}."
                ) from None
        self._start_seconds = 0
        table = np.concatenate([frame.table for frame in frames])
        if all(frame.masks is None for frame in frames):
            return Frame(table, None)
        assert isinstance(self.task.actions, Choices)
        free = self.task.actions.all_legal
        masks = [np.tile(free, (len(frame.table), 2, 1)) if frame.masks is None else frame.masks for frame in frames]
        return Frame(table, np.concatenate(masks))


AnyPool = Pool | WorkerPool


@contextlib.contextmanager
def open_pool(task: Task, size: int, settings: Settings) -> Iterator[AnyPool]:
    size = size if task.copyable else 1
    workers = min(settings.workers, size)
    pool = WorkerPool(task, size, workers, settings.worker_timeout) if workers else Pool(task, size)
    with contextlib.closing(pool):
        yield pool
