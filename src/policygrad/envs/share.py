"""A helper process with a share of the copies, and the quick channel to it.

A step may take a tenth of a millisecond. So both ends spin briefly before they sleep, and arrays travel as bare bytes.
"""

import contextlib
import os
import pickle
import select
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from policygrad.arrays import HostArrays
from policygrad.envs.serial import SerialVectorEnv
from policygrad.envs.vector import TimeStep
from policygrad.errors import EnvironmentFault, PolicygradError
from policygrad.processes import GRACE_SECONDS, Child
from policygrad.spaces.masks import MASK

SPIN_SECONDS = 0.001
# Fewer steps say too little about a helper's speed.
TIMED_STEPS = 16
Call = tuple[Sequence[Any], Sequence[int] | None]
"""A step's actions and active copies, or a reset's seeds and None."""


class Replayed(NamedTuple):
    """Where some calls have led a share."""

    observations: HostArrays
    reward_totals: np.ndarray
    seconds_per_step: float

    def matches(self, other: "Replayed") -> bool:
        mine, theirs = self.observations, other.observations
        names = [name for name in mine if name != MASK or name in theirs]
        same = all(np.array_equal(mine[name], theirs[name]) for name in names)
        return same and np.array_equal(self.reward_totals, other.reward_totals)


def part_of(call: Call, copies: range) -> Call:
    values, active = call
    own = None if active is None else [index - copies.start for index in active if index in copies]
    return values[copies.start : copies.stop], own


def perform(envs: SerialVectorEnv, call: Call) -> TimeStep:
    """In this process, also where a subclass would hand the call on."""
    values, active = call
    return SerialVectorEnv.reset(envs, values) if active is None else SerialVectorEnv.step(envs, values, active)


class Helper:
    def __init__(self, name: str, make: Callable[[], SerialVectorEnv], copies: range, timeout: float) -> None:
        self.copies, self.rows = copies, slice(copies.start, copies.stop)
        self._name, self._patience = name, 2 * timeout * len(copies) + GRACE_SECONDS  # a step and a reset each
        (their_input, output), (input_, their_output) = os.pipe(), os.pipe()
        self._channel = _Channel(input_, output)
        with contextlib.closing(_Channel(their_input, their_output)):
            self._child = Child(lambda: _serve, inherited=[their_input, their_output])
        try:
            self._child.send("__call__", make, their_input, their_output)
        except Exception:
            self.close(abruptly=True)
            raise

    def replay(self, calls: Sequence[Call]) -> None:
        self._channel.send(("replay", [part_of(call, self.copies) for call in calls]))

    def send(self, call: Call) -> None:
        values, active = part_of(call, self.copies)
        self._channel.send(("call", (_bare(values), active)))

    def has_answered(self) -> bool:
        return self._channel.is_ready(0)

    def replayed(self) -> Replayed:
        return self._answer(0)

    def receive(self, step: int) -> TimeStep:
        observations, rewards, ends = self._answer(step)
        return TimeStep({name: _dressed(array) for name, array in observations.items()}, _dressed(rewards), ends)

    def close(self, abruptly: bool) -> None:
        self._channel.close()
        self._child.close(0 if abruptly else GRACE_SECONDS)

    def _answer(self, step: int) -> Any:
        try:
            if self._channel.is_ready(self._patience):
                answer = self._channel.receive()
                if isinstance(answer, PolicygradError):
                    raise answer
                return answer
            what = "hung. If it is only slow, raise worker_timeout"
        except (EOFError, OSError, pickle.UnpicklingError):
            what = "died. Try it with workers 0"
        raise EnvironmentFault(
            f"{self._name} failed at step {step}: the worker (process {self._child.pid}) with copies "
            f"{self.copies.start} to {self.copies.stop - 1} {what}."
        )


def _serve(make: Callable[[], SerialVectorEnv], input_: int, output: int) -> None:
    """The helper's side. Whatever ends it closes the channel, which is how the trainer learns of that."""
    with contextlib.closing(_Channel(input_, output)) as channel, contextlib.closing(make()) as envs:
        server = _Server(envs)
        channel.send(None)
        with threadpool_limits(1, "blas"), contextlib.suppress(EOFError):
            while channel.is_ready(None):
                method, given = channel.receive()
                try:
                    channel.send(getattr(server, method)(given))
                except PolicygradError as error:
                    channel.send(error)


class _Server:
    def __init__(self, envs: SerialVectorEnv) -> None:
        self._envs, self._reward_totals = envs, np.zeros(envs.num_envs)

    def call(self, call: Call) -> tuple[Any, ...]:
        observations, rewards, ends = perform(self._envs, (_dressed(call[0]), call[1]))
        return {name: _bare(array) for name, array in observations.items()}, _bare(rewards), ends

    def replay(self, calls: Sequence[Call]) -> Replayed:
        seconds = []
        for call in calls:
            started = time.perf_counter()
            last = perform(self._envs, call)
            seconds.append(time.perf_counter() - started)
            self._reward_totals += last.rewards
        pace = statistics.fmean(seconds[1:]) if len(calls) > TIMED_STEPS else 0
        return Replayed(last.observations, self._reward_totals, pace)


class _Channel:
    """Its ends take turns, so a buffer never holds a second message that `is_ready` would miss."""

    def __init__(self, input_: int, output: int) -> None:
        self._input, self._output, self._poller = os.fdopen(input_, "rb"), os.fdopen(output, "wb"), select.poll()
        os.set_inheritable(output, False)  # a simulator that outlives its helper must not keep the channel open
        self._poller.register(input_, select.POLLIN)

    def send(self, message: Any) -> None:
        try:
            self._output.write(pickle.dumps(message))
            self._output.flush()
        except BrokenPipeError:  # the next answer reports a dead process
            pass

    def close(self) -> None:
        self._input.close()
        with contextlib.suppress(BrokenPipeError):
            self._output.close()

    def is_ready(self, timeout: float | None) -> bool:
        spin_until = time.perf_counter() + (0 if timeout == 0 else SPIN_SECONDS)
        while time.perf_counter() < spin_until:
            if self._poller.poll(0):
                return True
            os.sched_yield()
        return bool(self._poller.poll(None if timeout is None else min(1000 * timeout, 2**31 - 1)))

    def receive(self) -> Any:
        return pickle.load(self._input)


def _bare(values: Any) -> Any:
    """Pickling an array takes five times as long as pickling this tuple."""
    return (values.shape, values.dtype.str, bytearray(values.tobytes())) if type(values) is np.ndarray else list(values)


def _dressed(bare: Any) -> Any:
    return np.ndarray(*bare) if type(bare) is tuple else bare
