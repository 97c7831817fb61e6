"""Copies of a slow environment that move to helper processes by themselves, while the run goes on.

A helper makes copies of its own and replays every reset and step so far. It takes over only once it has caught up with
the same results. So when that happens, or whether, changes nothing but the speed.
"""

import contextlib
import copy
import functools
import itertools
import statistics
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from policygrad.envs.serial import SerialVectorEnv
from policygrad.envs.share import Call, Helper, Replayed, part_of, perform
from policygrad.envs.task import Task
from policygrad.envs.vector import TimeStep
from policygrad.errors import PolicygradError
from policygrad.spaces.masks import MASK, all_legal

# Each process needs this much to do at a step, to be worth its messages.
SHARE_SECONDS = 150e-6
# The copies are timed for this long, so that a brief run starts no process.
TRIAL_STEPS, TRIAL_SECONDS = 16, 0.1
# A helper that is this much slower than the trainer was has no core to itself.
CROWDED = 1.8
LAST_CALLS, MOST_CALLS = 4, 100_000


class HelpedVectorEnv(SerialVectorEnv):
    def __init__(self, task: Task, num_envs: int, timeout: float, cores: int) -> None:
        self._helpers: list[Helper] = []
        self._one_blas_thread = contextlib.ExitStack()
        super().__init__(task, num_envs, timeout)
        self._timeout, self._cores = timeout, cores
        self._history: list[Call] | None = []
        """The calls that the helpers have yet to replay."""
        self._seconds: list[float] = []
        self._reward_totals = np.zeros(num_envs)
        self._expected: list[Replayed] = []

    @property
    def is_settled(self) -> bool:
        """Whether the helpers have taken over, or never will."""
        return self._history is None

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        return self._call((list(seeds), None))

    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        if self.is_settled and not self._helpers:
            return super().step(actions, active)
        return self._call((actions, active))

    def close(self) -> None:
        super().close()  # first, so that a file which a copy writes as it closes is that of the one that played on
        for helper in self._helpers:
            helper.close(abruptly=not self.is_settled)
        self._one_blas_thread.close()

    def _call(self, call: Call) -> TimeStep:
        if self._history is None:
            return self._together(call)
        self._history.append(copy.deepcopy(call))  # an environment may change its action
        started = time.perf_counter()
        result = perform(self, call)
        self._reward_totals += result.rewards
        if self._helpers:
            self._catch_up(self._history)
        elif call[1] is not None:
            self._seconds.append(time.perf_counter() - started)
            self._start_if_slow()
        return result

    def _together(self, call: Call) -> TimeStep:
        for helper in self._helpers:
            helper.send(call)
        own = range(self._helpers[0].copies.start if self._helpers else self.num_envs)
        ends = list(perform(self, part_of(call, own)).ends)
        for helper in self._helpers:
            (observations, rewards, their_ends), rows = helper.receive(self._steps[0]), helper.rows
            if MASK in observations and MASK not in self._observations:
                self._observations[MASK] = all_legal(self.task.actions, self.num_envs)
            for name, array in observations.items():
                self._observations[name][rows] = array
            self._rewards[rows] = rewards
            ends += [end._replace(env=rows.start + end.env) for end in their_ends]
        return TimeStep(self._observations, self._rewards, ends)

    def _start_if_slow(self) -> None:
        if len(self._seconds) < TRIAL_STEPS:
            return
        shares = min(self._cores, self.num_envs, int(statistics.median(self._seconds[-TRIAL_STEPS:]) / SHARE_SECONDS))
        if shares < 2:
            self._history = None
        elif sum(self._seconds) > TRIAL_SECONDS:
            # The trainer's own share is among the largest, since it waits for no message.
            edges = [-(-self.num_envs * share // shares) for share in range(shares + 1)]
            try:
                for copies in itertools.starmap(range, itertools.pairwise(edges[1:])):
                    make = functools.partial(SerialVectorEnv, self.task, len(copies), self._timeout, copies.start)
                    self._helpers.append(Helper(self.task.name, make, copies, self._timeout))
                self._one_blas_thread.enter_context(threadpool_limits(1, "blas"))  # idle ones spin on the other cores
            except Exception:  # what cannot travel to another process stays here
                self._do_without()

    def _catch_up(self, history: list[Call]) -> None:
        try:
            is_sound = len(history) < MOST_CALLS and self._replay_when_ready(history)
        except PolicygradError:  # a simulator may allow no more copies
            is_sound = False
        if not is_sound:
            self._do_without()

    def _replay_when_ready(self, history: list[Call]) -> bool:
        """The helpers replay in the background, in ever shorter rounds. The last round is waited for."""
        if not all(helper.has_answered() for helper in self._helpers):
            return True
        if not self._agree():
            return False
        self._expected = [self._as_it_stands(helper.rows) for helper in self._helpers]
        for helper in self._helpers:
            helper.replay(history)
        self._history = [] if len(history) > LAST_CALLS else None
        return not self.is_settled or self._agree()

    def _agree(self) -> bool:
        """Whether the helpers came to where the trainer was, at a fair speed. Their first answer only says hello."""
        answers, usual = [helper.replayed() for helper in self._helpers], statistics.median(self._seconds)
        return all(
            answer.matches(expected) and answer.seconds_per_step <= CROWDED * usual * len(helper.copies) / self.num_envs
            for helper, answer, expected in zip(self._helpers, answers, self._expected)
        )

    def _as_it_stands(self, rows: slice) -> Replayed:
        observations = {name: array[rows].copy() for name, array in self._observations.items()}
        return Replayed(observations, self._reward_totals[rows].copy(), 0)

    def _do_without(self) -> None:
        for helper in self._helpers:
            helper.close(abruptly=True)
        self._one_blas_thread.close()
        self._helpers, self._history = [], None
