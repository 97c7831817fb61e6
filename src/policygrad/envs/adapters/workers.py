"""Copies of one environment, stepped in child processes, for slow simulators."""

import contextlib
import functools
import itertools
import pickle
import signal
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from policygrad import runtime
from policygrad.arrays import HostArrays
from policygrad.channels import Channel
from policygrad.envs.adapters.serial import SerialVectorEnv
from policygrad.envs.task import Task
from policygrad.envs.vector import TimeStep
from policygrad.envs.watchdog import FIRST_RESET_FACTOR
from policygrad.errors import EnvironmentFault, PolicygradError
from policygrad.processes import GRACE_SECONDS, Child, ChildLost
from policygrad.spaces.masks import MASK, all_legal

# A core that sleeps between two steps is slow to wake, so a worker with a core of its own polls for this long.
SPIN_SECONDS = 0.002


class SubprocessVectorEnv:
    def __init__(self, task: Task, num_envs: int, timeout: float, workers: int) -> None:
        self.task, self.num_envs, self._timeout, self._steps = task, num_envs, timeout, 0
        edges = [num_envs * worker // workers for worker in range(workers + 1)]
        spin_seconds = SPIN_SECONDS if workers <= runtime.cores() else 0
        self._workers: list[_Worker] = []
        try:
            for copies in itertools.starmap(range, itertools.pairwise(edges)):
                make = functools.partial(SerialVectorEnv, task, len(copies), timeout, copies.start)
                self._workers.append(_Worker(make, copies, spin_seconds))
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        for worker in self._workers:
            worker.send(list(seeds[worker.copies.start : worker.copies.stop]), None)
        return self._gather()

    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        self._steps += 1
        for worker in self._workers:
            copies = worker.copies
            worker.send(_packed(actions[copies.start : copies.stop]), [i - copies.start for i in active if i in copies])
        return self._gather()

    def close(self) -> None:
        """Every copy's `close` runs to its end, since it may have a licence to hand back."""
        with contextlib.ExitStack() as stack:
            for worker in self._workers:
                stack.callback(worker.child.close)
                worker.begin_closing()
            for worker in self._workers:
                worker.wait_until_closed(self._timeout * len(worker.copies) + GRACE_SECONDS)

    def _gather(self) -> TimeStep:
        """All answers come in before a fault is raised, so that no sound copy is stopped half way through a step."""
        replies = [self._receive(number, worker) for number, worker in enumerate(self._workers)]
        for fault in (reply for reply in replies if isinstance(reply, PolicygradError)):
            raise fault
        parts, rewards, ends = zip(*replies)
        ends_here = [
            end._replace(env=worker.copies.start + end.env) for worker, own in zip(self._workers, ends) for end in own
        ]
        return TimeStep(self._joined(parts), np.concatenate(list(map(_unpacked, rewards))), ends_here)

    def _receive(self, number: int, worker: "_Worker") -> Any:
        # A worker names the line at which it hangs. Past this, which allows a step and a reset each, it cannot answer.
        patience = (2 if self._steps else FIRST_RESET_FACTOR + 1) * self._timeout * len(worker.copies) + GRACE_SECONDS
        try:
            return worker.receive(patience)
        except ChildLost as loss:
            cure = "If it is only slow, raise worker_timeout" if worker.has_hung else "Try it with workers 0"
            return EnvironmentFault(
                f"{self.task.name} failed at step {self._steps}: worker {number} (process {worker.child.pid}, copies "
                f"{worker.copies.start} to {worker.copies.stop - 1}) {loss}. {cure}."
            )
        except PolicygradError as error:
            return error

    def _joined(self, packed: Sequence[dict[str, Any]]) -> HostArrays:
        parts = [{name: _unpacked(array) for name, array in part.items()} for part in packed]
        if any(MASK in part for part in parts):
            for part, worker in zip(parts, self._workers):
                part.setdefault(MASK, all_legal(self.task.actions, len(worker.copies)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _Worker:
    """The trainer's end of one process. The child's one call lasts until the channel closes."""

    def __init__(self, make: Callable[[], SerialVectorEnv], copies: range, spin_seconds: float) -> None:
        self.copies, self.has_hung, self._is_busy, self._has_ended = copies, False, False, False
        pickled = cloudpickle.dumps(make)  # unpickled once the channel is open, so that a failure closes it
        self._channel, theirs = Channel.pair()
        with contextlib.closing(theirs):
            self.child = Child(lambda: _serve, theirs.inherited)
            self.child.send("__call__", pickled, theirs.for_process(self.child.pid), spin_seconds)

    def send(self, values: Any, active: list[int] | None) -> None:
        """A step's actions and active copies, or a reset's seeds and None."""
        self._is_busy = True
        self._channel.send((values, active))

    def receive(self, patience: float) -> Any:
        if not self._channel.wait(patience):
            self.has_hung = self._has_ended = True
            raise ChildLost(f"hung: no answer in {patience:g} s")
        try:
            reply = self._channel.receive()
        except EOFError:
            self._has_ended = True
            self.child.receive()  # which raises the cause
            raise ChildLost("ended") from None
        self._is_busy = False
        return reply

    def begin_closing(self) -> None:
        if self._is_busy:  # Ctrl-C, which interrupts a step here as it would in the trainer's own process
            self.child.terminate()
        self._channel.close()

    def wait_until_closed(self, patience: float) -> None:
        if not self._has_ended:
            with contextlib.suppress(PolicygradError):
                self.child.receive(patience)


def _serve(pickled_maker: bytes, address: Any, spin_seconds: float) -> None:
    is_stepping = False

    def interrupt(*_: object) -> None:
        if is_stepping:
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    with contextlib.closing(Channel.at(address)) as channel, contextlib.closing(pickle.loads(pickled_maker)()) as envs:
        threadpool_limits(1, "blas")  # idle BLAS threads would spin on the other workers' cores
        with contextlib.suppress(EOFError):
            while channel.wait(None, spin_seconds):
                values, active = channel.receive()
                try:
                    is_stepping = True
                    step = envs.reset(values) if active is None else envs.step(_unpacked(values), active)
                    observations = {name: _packed(array) for name, array in step.observations.items()}
                    reply: Any = observations, _packed(step.rewards), step.ends
                except PolicygradError as error:
                    reply = error
                finally:
                    is_stepping = False
                channel.send(reply)


def _packed(values: Any) -> Any:
    """Pickling an array takes five times as long as pickling this tuple."""
    return (values.shape, values.dtype.str, bytearray(values.tobytes())) if type(values) is np.ndarray else list(values)


def _unpacked(packed: Any) -> Any:
    return np.ndarray(*packed) if type(packed) is tuple else packed
