"""Copies of one environment, stepped in child processes, for slow simulators."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.envs.serial import SerialVectorEnv
from policygrad.envs.task import Task
from policygrad.envs.vector import TimeStep
from policygrad.errors import EnvironmentFault
from policygrad.processes import Child, ChildLost
from policygrad.spaces.masks import MASK, all_legal

START_SECONDS = 60
# A worker names the line at which it hangs. This long after that, it is taken to be past answering.
GRACE_SECONDS = 3


class SubprocessVectorEnv:
    def __init__(self, task: Task, num_envs: int, timeout: float, workers: int) -> None:
        self.task, self.num_envs, self._timeout, self._steps = task, num_envs, timeout, 0
        edges = [num_envs * worker // workers for worker in range(workers + 1)]
        self._shares = [range(*pair) for pair in itertools.pairwise(edges)]
        self._children = [
            Child(functools.partial(SerialVectorEnv, task, len(share), timeout, share.start)) for share in self._shares
        ]
        self._extra_seconds = START_SECONDS

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        return self._ask("reset", [(seeds[share.start : share.stop],) for share in self._shares])

    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        self._steps += 1
        requests = [
            (actions[share.start : share.stop], [index - share.start for index in active if index in share])
            for share in self._shares
        ]
        return self._ask("step", requests)

    def close(self) -> None:
        for child in self._children:
            child.close()

    def _ask(self, method: str, requests: Sequence[tuple[Any, ...]]) -> TimeStep:
        for child, arguments in zip(self._children, requests):
            child.send(method, *arguments)
        replies = [self._receive(worker) for worker in range(len(self._children))]
        self._extra_seconds = GRACE_SECONDS
        ends = [
            end._replace(env=share.start + end.env) for reply, share in zip(replies, self._shares) for end in reply.ends
        ]
        return TimeStep(self._joined(replies), np.concatenate([reply.rewards for reply in replies]), ends)

    def _receive(self, worker: int) -> TimeStep:
        child, share = self._children[worker], self._shares[worker]
        try:
            return child.receive(2 * self._timeout * len(share) + self._extra_seconds)  # a step and a reset each
        except ChildLost as loss:
            cure = "If it is only slow, raise worker_timeout" if "hung" in str(loss) else "Try it with workers 0"
            raise EnvironmentFault(
                f"{self.task.name} failed at step {self._steps}: worker {worker} (process {child.pid}, copies "
                f"{share.start} to {share.stop - 1}) {loss}. {cure}."
            ) from None

    def _joined(self, replies: Sequence[TimeStep]) -> HostArrays:
        parts = [reply.observations for reply in replies]
        if any(MASK in part for part in parts):
            for part, share in zip(parts, self._shares):
                part.setdefault(MASK, all_legal(self.task.actions, len(share)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
