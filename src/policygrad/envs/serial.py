"""Copies of one environment, stepped in turn in this process, with every result checked and copied."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.envs.figures import figures_of
from policygrad.envs.generators import Generators, seed_own_generators
from policygrad.envs.task import Task, close_quietly
from policygrad.envs.vector import EpisodeEnd, TimeStep
from policygrad.envs.watchdog import Watchdog
from policygrad.errors import BadInput, EnvironmentFault, describe
from policygrad.spaces import masks
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import NUMBERS

LARGEST = 1e18  # its square still fits in a float32
OLD_API = (
    "it follows the old Gym API. reset(seed=, options=) must return (observation, info), and step must return "
    "(observation, reward, terminated, truncated, info)"
)


class NoSecondCopy(BadInput):
    """The environment can be made, but not as often as asked."""


class SerialVectorEnv:
    def __init__(self, task: Task, num_envs: int, timeout: float, first: int = 0) -> None:
        """`first` is the number of the first copy, where these are one worker's share."""
        self.task, self.num_envs, self._timeout, self._first = task, num_envs, timeout, first
        self.envs: list[Any] = []
        self._generators, self._watchdog = Generators(num_envs, first), Watchdog(task.name, timeout)
        try:
            self._make_copies()
        except BaseException:
            self.close()
            raise
        self._observations, self._rewards = task.observations.empty(num_envs), np.zeros(num_envs)
        self._numbers = self._observations.get(NUMBERS, np.zeros(0)).ravel()
        self._writers = [task.observations.writer(self._observations, index) for index in range(num_envs)]
        self._mask_finders = [masks.mask_finder(env, task.actions) for env in self.envs]
        self._steps = [0] * num_envs

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        with self._generators:
            for index, seed in enumerate(seeds):
                self._generators.seed(index, seed)
                seed_own_generators(self.envs[index], seed)
                self._reset(index, seed)
        return TimeStep(self._observations, self._rewards, ())

    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        ends, generators, watchdog, rewards = [], self._generators, self._watchdog, self._rewards
        envs, writers, steps, takes_turns = self.envs, self._writers, self._steps, generators.needs_turns
        expects_masks = MASK in self._observations or self._mask_finders[0]
        with generators:
            generators.hand_to(0)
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
                    rewards[index] = (
                        reward if type(reward) is float and -LARGEST < reward < LARGEST else _reward(reward)
                    )
                    if (info or expects_masks) and not terminated:
                        self._read_mask(index, observation, info, must_act=not truncated)
                    if terminated or truncated:
                        final_obs = self._row(index)
                        ends.append(EpisodeEnd(index, bool(terminated), bool(truncated), final_obs, figures_of(info)))
            except BaseException as error:
                raise self._fault(index, error) from error
            finally:
                watchdog.call = None
            self._check_numbers("at")
            for end in ends:
                self._reset(end.env, None)
        generators.count_step()
        return TimeStep(self._observations, rewards, ends)

    def close(self) -> None:
        self._watchdog.close()
        for env in self.envs if self.task.copyable else []:
            close_quietly(env)

    def _make_copies(self) -> None:
        with self._generators:
            for index in range(self.num_envs):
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
        self._watchdog.call = object()
        try:
            result = self.envs[index].reset() if seed is None else self.envs[index].reset(seed=seed)
            if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict | None)):
                raise BadInput(OLD_API)
            self._writers[index](result[0])
            self._read_mask(index, result[0], result[1], must_act=True)
        except BaseException as error:
            raise self._fault(index, error, "at the reset after") from error
        finally:
            self._watchdog.call = None
        self._check_numbers("at the reset after")

    def _row(self, index: int) -> HostArrays:
        return {name: array[index].copy() for name, array in self._observations.items()}

    def _read_mask(self, index: int, observation: Any, info: Any, must_act: bool) -> None:
        mask, actions = masks.find_mask(observation, info, self._mask_finders[index]), self.task.actions
        if MASK not in self._observations:
            if mask is None or not actions.counts:
                return
            self._observations[MASK] = np.tile(actions.all_legal, (self.num_envs, 1, 1))
        legal = actions.all_legal if mask is None else masks.legal_choices(mask, actions)
        if not masks.leaves_a_choice(legal):
            if must_act:
                raise BadInput("the action mask leaves no legal action, yet the episode goes on")
            legal = actions.all_legal
        self._observations[MASK][index] = legal

    def _check_numbers(self, when: str) -> None:
        if self._numbers.dot(self._numbers) < LARGEST**2:  # one product checks them all; NaN fails it too
            return
        numbers = self._observations[NUMBERS]
        index, column = np.unravel_index(np.argmax(np.where(np.isnan(numbers), np.inf, abs(numbers))), numbers.shape)
        leaf = next(
            leaf for leaf in self.task.observations.leaves if leaf.group == NUMBERS and column < leaf.columns.stop
        )
        raise self._fault(int(index), _too_large(leaf.label, numbers[index, column]), when)

    def _fault(self, index: int, error: BaseException, when: str = "at") -> BaseException:
        if isinstance(error, KeyboardInterrupt):
            if not self._watchdog.hung_at:
                raise error
            error = BadInput(
                f"it hung, and after {self._timeout:g} s still waits at {self._watchdog.hung_at}. If it is only slow, "
                "raise worker_timeout"
            )
        if "expected 5, got 4" in str(error) or "unexpected keyword argument 'seed'" in str(error):
            error = BadInput(OLD_API)
        cause = str(error) if isinstance(error, BadInput) else f"it raised {describe(error)}{_place(error)}"
        moment = f"{when} step {self._steps[index]}" if self._steps[index] else "at its first reset"
        return EnvironmentFault(f"{self.task.name} failed {moment} (copy {self._first + index}): {cause}.")


def _reward(reward: Any) -> float:
    try:
        if isinstance(reward, str):
            raise TypeError
        number = float(reward.item() if hasattr(reward, "item") else np.asarray(reward).item())
    except (TypeError, ValueError, RuntimeError):
        raise BadInput(f"the reward is {reward!r:.60}, not one number") from None
    if not abs(number) < LARGEST:
        raise _too_large("reward", number)
    return number


def _too_large(what: str, value: float) -> BadInput:
    return BadInput(f"the {what} holds {value:g}, and must be finite and below {LARGEST:g}")


def _place(error: BaseException) -> str:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return f" ({trace.tb_frame.f_code.co_filename}, line {trace.tb_lineno})" if trace else ""
