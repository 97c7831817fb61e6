"""Copies of one environment, stepped in turn in this process, with every result checked and copied."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.envs import step_checks
from policygrad.envs.global_rng import Generators, seed_own_generators
from policygrad.envs.info import info_metrics_of
from policygrad.envs.step_checks import LARGEST, NoSecondCopy
from policygrad.envs.task import Task, close_quietly
from policygrad.envs.vector import EpisodeEnd, TimeStep
from policygrad.envs.watchdog import Watchdog
from policygrad.errors import BadInput, EnvironmentFault, describe
from policygrad.provenance.file_access import watched
from policygrad.spaces import masks
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import VECTOR

PLAIN_NUMBERS = frozenset([float, int, np.float64, np.float32, np.int64])
UNTOUCHED = contextlib.nullcontext()


class SerialVectorEnv:
    steps_together = False

    def __init__(self, task: Task, num_envs: int, timeout: float, first: int = 0, lent: Sequence[Any] = ()) -> None:
        """`first` is the number of the first copy, where these are one worker's share.

        With `lent` copies, none is made and none is closed.
        """
        self.task, self.num_envs, self._first = task, num_envs, first
        self.envs, self._closes = list(lent), task.copyable and not lent
        self._generators, self._watchdog = Generators(num_envs, first), Watchdog(task.name, timeout)
        try:
            self._make_envs()
        except BaseException:
            self.close()
            raise
        self._observations, self._rewards = task.observations.empty(num_envs), np.zeros(num_envs)
        self._numbers = self._observations.get(VECTOR, np.zeros(0)).ravel()
        self._writers = [task.observations.writer(self._observations, index) for index in range(num_envs)]
        self._mask_finders = [masks.mask_finder(env, task.actions) for env in self.envs]
        self._mask_rows: list[np.ndarray] = []
        """Each copy's place among the masks, once a task with one Discrete action has given any."""
        self._steps = [0] * num_envs

    @watched
    def reset(self, seeds: Sequence[int]) -> TimeStep:
        with self._generators:
            for index, seed in enumerate(seeds):
                self._generators.seed(index, seed)
                seed_own_generators(self.envs[index], seed)
                self._reset(index, seed)
        return TimeStep(self._observations, self._rewards, ())

    @watched
    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        ends, generators, watchdog, rewards = [], self._generators, self._watchdog, self._rewards
        envs, writers, steps, takes_turns = self.envs, self._writers, self._steps, generators.needs_turns
        expects_masks = MASK in self._observations or self._mask_finders[0]
        with generators if takes_turns else UNTOUCHED:
            try:
                for index in active:
                    steps[index] += 1
                    if takes_turns:
                        generators.hand_to(index)
                    watchdog.call = object()
                    result = envs[index].step(actions[index])
                    if result is None:
                        raise BadInput("step returned None, not (observation, reward, terminated, truncated, info)")
                    observation, reward, terminated, truncated, info = result
                    writers[index](observation)
                    is_plain = type(reward) in PLAIN_NUMBERS and -LARGEST < reward < LARGEST
                    rewards[index] = reward if is_plain else step_checks.checked_reward(reward)
                    if (expects_masks or (isinstance(info, dict) and MASK in info)) and not terminated:
                        self._read_mask(index, observation, info, not truncated)
                    if terminated or truncated:
                        final_obs = self._row(index)
                        ends.append(
                            EpisodeEnd(index, bool(terminated), bool(truncated), final_obs, info_metrics_of(info))
                        )
            except BaseException as error:
                raise self._fault(index, error) from error
            finally:
                watchdog.call = None
        self._check_numbers("at")
        if ends:
            with generators:
                for end in ends:
                    self._reset(end.env, None)
        generators.count_step()
        return TimeStep(self._observations, rewards, ends)

    def close(self) -> None:
        self._watchdog.close()
        with self.task.reads:
            for env in self.envs if self._closes else []:
                close_quietly(env)
        self.task.reads.settle()

    def _make_envs(self) -> None:
        with self._generators:
            for index in range(len(self.envs), self.num_envs):
                self._generators.hand_to(index)
                try:
                    self.envs.append(self.task.make())
                except BadInput as error:
                    if not self.envs:
                        raise
                    raise NoSecondCopy(
                        f"{self.task.name} can be made {index} time{'s' * (index > 1)}, but not again: "
                        f"{describe(error.__cause__ or error)}. Use --num-envs {index}."
                    ) from error
        self._generators.expect_from(self.envs[0])
        if len({id(getattr(env, "unwrapped", env)) for env in self.envs}) < self.num_envs:
            raise BadInput(f"{self.task.name} returns the same environment every time. Make a new one in each call.")

    def _reset(self, index: int, seed: int | None) -> None:
        self._generators.hand_to(index)
        self._watchdog.call, self._watchdog.is_first_reset = object(), not self._steps[index]
        try:
            result = self.envs[index].reset() if seed is None else self.envs[index].reset(seed=seed)
            step_checks.check_reset(result)
            self._writers[index](result[0])
            self._read_mask(index, result[0], result[1], must_act=True)
        except BaseException as error:
            raise self._fault(index, error, "at the reset after") from error
        finally:
            self._watchdog.call, self._watchdog.is_first_reset = None, False
        self._check_numbers("at the reset after")

    def _row(self, index: int) -> HostArrays:
        return {name: array[index].copy() for name, array in self._observations.items()}

    def _read_mask(self, index: int, observation: Any, info: Any, must_act: bool) -> None:
        mask = masks.find_mask(observation, info, self._mask_finders[index])
        if self._mask_rows and masks.copied_as_it_is(mask, self._mask_rows[index]):
            return
        step_checks.write_mask(self._observations, index, mask, self.task.actions, must_act)
        if not self._mask_rows and MASK in self._observations and self.task.actions.is_one_choice:
            self._mask_rows = list(self._observations[MASK][:, 0])

    def _check_numbers(self, when: str) -> None:
        if not self._numbers.dot(self._numbers) < LARGEST**2:  # one product checks them all; NaN fails it too
            raise self._fault(*step_checks.worst_number(self.task.observations, self._observations[VECTOR]), when)

    def _fault(self, index: int, error: BaseException, when: str = "at") -> BaseException:
        cause = step_checks.cause_of(error, self._watchdog)
        moment = f"{when} step {self._steps[index]}" if self._steps[index] else "at its first reset"
        return EnvironmentFault(
            f"{self.task.name} failed {moment} (copy {self._first + index}): {cause}.",
            at_first_step=self._steps[index] <= (1 if when == "at" else 0),
        )
