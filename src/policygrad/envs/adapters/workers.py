"""Copies of one environment, stepped in child processes, for slow simulators."""

import contextlib
import functools
import itertools
import pickle
import signal
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from policygrad import runtime
from policygrad.arrays import HostArrays
from policygrad.envs.adapters.serial import SerialVectorEnv
from policygrad.envs.task import Task
from policygrad.envs.vector import TimeStep
from policygrad.envs.watchdog import FIRST_RESET_FACTOR
from policygrad.errors import EnvironmentFault, PolicygradError
from policygrad.processes import GRACE_SECONDS, Child, ChildHung, ChildLost
from policygrad.spaces.masks import MASK, all_legal

# A core that sleeps between two steps is slow to wake, so a worker with a core of its own polls for this long.
SPIN_SECONDS = 0.002


class SubprocessVectorEnv:
    steps_together = False

    def __init__(self, task: Task, num_envs: int, timeout: float, workers: int) -> None:
        self.task, self.num_envs, self._timeout, self._steps = task, num_envs, timeout, 0
        edges = [num_envs * worker // workers for worker in range(workers + 1)]
        spin_seconds = SPIN_SECONDS if workers <= runtime.cores() else 0
        self._copies: dict[Child, range] = {}
        self._busy: set[Child] = set()
        try:
            for copies in itertools.starmap(range, itertools.pairwise(edges)):
                self._copies[Child(functools.partial(_Worker, task, copies, timeout), spin_seconds)] = copies
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        for child, copies in self._copies.items():
            self._send(child, "reset", list(seeds[copies.start : copies.stop]))
        return self._gather()

    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        self._steps += 1
        for child, copies in self._copies.items():
            own_active = [index - copies.start for index in active if index in copies]
            self._send(child, "step", _packed(actions[copies.start : copies.stop]), own_active)
        return self._gather()

    def close(self) -> None:
        """Every copy's `close` runs to its end, since it may have a licence to hand back."""
        with contextlib.ExitStack() as stack:
            for child in self._copies:
                stack.callback(child.close)
                if child in self._busy:  # Ctrl-C, which interrupts a step there as it would in this process
                    child.terminate()
                child.hang_up()
            for child, copies in self._copies.items():
                child.join(self._timeout * len(copies) + GRACE_SECONDS)

    def _send(self, child: Child, method: str, *arguments: Any) -> None:
        self._busy.add(child)
        child.send(method, *arguments, dumps=pickle.dumps)

    def _gather(self) -> TimeStep:
        """All answers come in before a fault is raised, so that no sound copy is stopped half way through a step."""
        replies = [self._receive(number, child) for number, child in enumerate(self._copies)]
        for fault in (reply for reply in replies if isinstance(reply, PolicygradError)):
            raise fault
        parts, rewards, ends = zip(*replies)
        return TimeStep(self._joined(parts), np.concatenate(list(map(_unpacked, rewards))), [*itertools.chain(*ends)])

    def _receive(self, number: int, child: Child) -> Any:
        # A worker names the line at which it hangs. Past this, which allows a step and a reset each, it cannot answer.
        copies = self._copies[child]
        patience = (2 if self._steps else FIRST_RESET_FACTOR + 1) * self._timeout * len(copies) + GRACE_SECONDS
        try:
            reply = child.receive(patience)
        except ChildLost as loss:
            has_hung = isinstance(loss, ChildHung)
            cure = "If it is only slow, raise worker_timeout" if has_hung else "Try it with workers 0"
            reply = EnvironmentFault(
                f"{self.task.name} failed at step {self._steps}: worker {number} (process {child.pid}, copies "
                f"{copies.start} to {copies.stop - 1}) {loss}. {cure}.",
                at_first_step=self._steps <= 1,
            )
        except PolicygradError as error:
            reply = error
        self._busy.remove(child)
        return reply

    def _joined(self, packed: Sequence[dict[str, Any]]) -> HostArrays:
        parts = [{name: _unpacked(array) for name, array in part.items()} for part in packed]
        if any(MASK in part for part in parts):
            for part, copies in zip(parts, self._copies.values()):
                part.setdefault(MASK, all_legal(self.task.actions, len(copies)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _Worker:
    """One child's share of the copies. A request to stop interrupts a step or a reset, and never a `close`."""

    def __init__(self, task: Task, copies: range, timeout: float) -> None:
        self._first, self._is_stepping = copies.start, False
        signal.signal(signal.SIGTERM, self._interrupt)
        self._envs = SerialVectorEnv(task, len(copies), timeout, copies.start)
        threadpool_limits(1, "blas")  # idle BLAS threads would spin on the other workers' cores

    def reset(self, seeds: list[int]) -> Any:
        return self._reply(self._envs.reset, seeds)

    def step(self, actions: Any, active: list[int]) -> Any:
        return self._reply(self._envs.step, _unpacked(actions), active)

    def close(self) -> None:
        self._envs.close()

    def _reply(self, method: Callable[..., TimeStep], *arguments: Any) -> Any:
        try:
            self._is_stepping = True
            observations, rewards, ends = method(*arguments)
        finally:
            self._is_stepping = False
        ends = [end._replace(env=self._first + end.env) for end in ends]
        return {name: _packed(array) for name, array in observations.items()}, _packed(rewards), ends

    def _interrupt(self, *_: object) -> None:
        if self._is_stepping:
            raise KeyboardInterrupt


def _packed(values: Any) -> Any:
    """Pickling an array takes five times as long as pickling this tuple."""
    return (values.shape, values.dtype.str, bytearray(values.tobytes())) if type(values) is np.ndarray else list(values)


def _unpacked(packed: Any) -> Any:
    return np.ndarray(*packed) if type(packed) is tuple else packed
