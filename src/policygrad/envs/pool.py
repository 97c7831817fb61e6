"""Copies of one environment, stepped together in this process, with every result checked and copied."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from policygrad.envs.task import Task, close_quietly
from policygrad.errors import BadInput, EnvironmentFault, describe
from policygrad.policy.actions import Choices

LARGEST = 1e18  # its square still fits in a float32
OLD_API = (
    "it follows the old Gym API. reset(seed=, options=) must return (observation, info), and step must return "
    "(observation, reward, terminated, truncated, info)"
)


class Frame(NamedTuple):
    """The pool after a step or a reset, one row per copy. The pool reuses the arrays."""

    table: np.ndarray
    """The observation that the step led to, the one to act on next, the reward, terminated and truncated."""
    masks: np.ndarray | None
    """`[copy, 2, choice]`: the legal actions at those two observations. None until the environment gives a mask."""

    @property
    def arrivals(self) -> np.ndarray:
        return self.table[..., : self.table.shape[-1] // 2 - 1]

    @property
    def observations(self) -> np.ndarray:
        return self.table[..., self.table.shape[-1] // 2 - 1 : -3]

    @property
    def legal(self) -> np.ndarray | None:
        return None if self.masks is None else self.masks[..., 1, :]

    @property
    def rewards(self) -> np.ndarray:
        return self.table[..., -3]

    @property
    def terminated(self) -> np.ndarray:
        return self.table[..., -2] != 0

    @property
    def truncated(self) -> np.ndarray:
        return self.table[..., -1] != 0


class Pool:
    def __init__(self, task: Task, size: int, first: int = 0) -> None:
        """`first` is the number of the first copy, where a pool is one share of a larger one."""
        self.task, self.size, self._first = task, size, first
        self._global_random = random.getstate(), np.random.get_state()
        _seed_globals(first)
        self.envs = [task.make() for _ in range(size)]
        if len({id(getattr(env, "unwrapped", env)) for env in self.envs}) < size:
            raise BadInput(f"{task.name} returns the same environment every time. Make a new one in each call.")
        self._frame = Frame(np.zeros((size, 2 * task.observations.size + 3)), None)
        self._arrivals, self._observations = self._frame.arrivals, self._frame.observations
        self._rows, self._numbers = list(self._frame.table), self._frame.table.ravel()
        self._steps, self._ages = [0] * size, [0] * size
        self._scalar_actions = isinstance(task.actions.space, spaces.Discrete)

    def reset(self, seeds: Sequence[int]) -> Frame:
        """Reset the first `len(seeds)` copies."""
        if seeds:
            _seed_globals(seeds[0])
        for index, seed in enumerate(seeds):
            self._reset(index, seed)
        return self._checked()

    def step(self, actions: np.ndarray, active: Sequence[int]) -> Frame:
        """Step the active copies, and reset those whose episode ends."""
        write, limit, ended = self.task.observations.write, self.task.imposed_limit, []
        envs, rows, steps, ages, scalar = self.envs, self._rows, self._steps, self._ages, self._scalar_actions
        for index in active:
            steps[index] += 1
            ages[index] += 1
            row = rows[index]
            try:
                result = envs[index].step(actions[index] if scalar else actions[index, ...])
                if result is None:
                    raise BadInput("step returned None, not (observation, reward, terminated, truncated, info)")
                observation, reward, terminated, truncated, info = result
                write(observation, row)
                row[-3] = reward if type(reward) is float else _number(reward)
                if terminated or truncated or ages[index] == limit:
                    row[-2:] = bool(terminated), bool(truncated) or ages[index] == limit
                    ended.append(index)
                else:
                    row[-2] = row[-1] = 0.0
                if info or self._frame.masks is not None:
                    self._read_mask(index, info, slice(None), must_act=index not in ended[-1:])
            except (Exception, SystemExit) as error:
                raise self._fault(index, error) from error
        self._observations[:] = self._arrivals if len(active) == self.size else self._moved(active)
        for index in ended:
            self._reset(index, None)
        return self._checked()

    def close(self) -> None:
        for env in self.envs if self.task.copyable else []:
            close_quietly(env)
        random.setstate(self._global_random[0])
        np.random.set_state(self._global_random[1])

    def _moved(self, active: Sequence[int]) -> np.ndarray:
        moved = np.zeros((self.size, 1), bool)
        moved[list(active)] = True
        return np.where(moved, self._arrivals, self._observations)

    def _reset(self, index: int, seed: int | None) -> None:
        self._ages[index] = 0
        try:
            result = self.envs[index].reset() if seed is None else self.envs[index].reset(seed=seed)
            if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict | None)):
                raise BadInput(OLD_API)
            self.task.observations.write(result[0], self._observations[index])
            self._read_mask(index, result[1], 1, must_act=True)
        except (Exception, SystemExit) as error:
            raise self._fault(index, error, "at the reset after") from error

    def _read_mask(self, index: int, info: Any, slots: int | slice, must_act: bool) -> None:
        mask = info.get("action_mask") if isinstance(info, dict) else None
        actions = self.task.actions
        if (mask is None and self._frame.masks is None) or not isinstance(actions, Choices):
            return
        masks = self._frame.masks
        if masks is None:
            masks = np.tile(actions.all_legal, (self.size, 2, 1))
            self._frame = Frame(self._frame.table, masks)
        legal = actions.all_legal if mask is None else actions.legal(mask)
        if not actions.leaves_a_choice(legal):
            if must_act:
                raise BadInput("the action mask leaves no legal action, yet the episode goes on")
            legal = actions.all_legal
        masks[index, slots] = legal

    def _checked(self) -> Frame:
        if self._numbers.dot(self._numbers) < LARGEST**2:  # one product checks every number; NaN fails it too
            return self._frame
        table = self._frame.table
        index, column = divmod(int(np.argmax(np.where(np.isnan(table), np.inf, abs(table)))), table.shape[1])
        codec, what = self.task.observations, "reward"
        if column < 2 * codec.size:
            what = next(leaf.label for leaf in codec.leaves if column % codec.size < leaf.columns.stop)
        problem = f"the {what} holds {table[index, column]:g}, and must be finite and below {LARGEST:g}"
        at_reset = codec.size <= column < 2 * codec.size
        raise self._fault(index, BadInput(problem), "at the reset after" if at_reset else "at")

    def _fault(self, index: int, error: BaseException, when: str = "at") -> EnvironmentFault:
        if "expected 5, got 4" in str(error) or "unexpected keyword argument 'seed'" in str(error):
            error = BadInput(OLD_API)
        cause = str(error) if isinstance(error, BadInput) else f"it raised {describe(error)}{_place(error)}"
        moment = f"{when} step {self._steps[index]}" if self._steps[index] else "at its first reset"
        return EnvironmentFault(f"{self.task.name} failed {moment} (copy {self._first + index}): {cause}.")


def _number(reward: Any) -> float:
    try:
        if isinstance(reward, str):
            raise TypeError
        return float(reward.item() if hasattr(reward, "item") else np.asarray(reward).item())
    except (TypeError, ValueError, RuntimeError):
        raise BadInput(f"the reward is {reward!r:.60}, not one number") from None


def _place(error: BaseException) -> str:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return f" ({trace.tb_frame.f_code.co_filename}, line {trace.tb_lineno})" if trace else ""


def _seed_globals(seed: int) -> None:
    """Many environments draw from the global generators instead of `self.np_random`."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
