"""Where episodes are played: one copy of the environment at a time, within the budget, by legal moves only."""

import contextlib
import math
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from policygrad.diagnostics.audit import attributes
from policygrad.diagnostics.audit.budget import Budget, OutOfBudget
from policygrad.diagnostics.audit.controls import Controls
from policygrad.diagnostics.audit.episodes import Episode
from policygrad.diagnostics.audit.features import Features, WrongShape
from policygrad.diagnostics.audit.findings import CannotCheck
from policygrad.diagnostics.audit.fingerprints import global_states
from policygrad.diagnostics.audit.subject import Subject
from policygrad.envs.global_rng import seed_globals
from policygrad.envs.step_checks import cause_of
from policygrad.envs.task import close_quietly
from policygrad.envs.watchdog import Watchdog
from policygrad.errors import EnvironmentFault, describe

Steer = Callable[[int, np.ndarray, np.ndarray | None], np.ndarray]
"""From the number of steps taken, the features and the mask, to the action."""
GLOBAL_OFFSET = 7_000_003  # keeps the global generators' streams apart from those that `reset` seeds


class Crash(EnvironmentFault):
    """The environment raised an error or broke its contract, after the episode so far."""

    def __init__(self, name: str, seed: int | None, actions: np.ndarray, error: BaseException) -> None:
        self.seed, self.actions = seed, actions
        frame = traceback.extract_tb(error.__traceback__)[-1]
        is_ours = frame.filename.startswith(__file__.removesuffix("bench.py"))
        self.cause = str(error) if is_ours else f"it raised {describe(error)} ({frame.filename}, line {frame.lineno})"
        if "expected 5, got 4" in str(error) or "unexpected keyword argument 'seed'" in str(error):
            self.cause = "it follows the old Gym API, with no `seed` for reset or no `terminated` and `truncated`"
        self.moment = f"at step {len(actions)} after reset(seed={seed})" if len(actions) else f"at reset(seed={seed})"
        super().__init__(f"{name} failed {self.moment}: {self.cause}.")


class Hang(EnvironmentFault):
    """A step or a reset was interrupted, so the environment and its files may be in any state."""


class Bench:
    def __init__(self, subject: Subject, budget: Budget) -> None:
        self.subject, self.budget = subject, budget
        self._has_second_copy = self._is_fresh = False
        self._make_seconds = 0.0
        self.env = self._make(0)
        self._watchdog = Watchdog(subject.name, subject.timeout)
        try:
            self.features, self.controls = Features(self.env.observation_space), Controls(self.env.action_space)
            self.shared_at_start = attributes.shared_values(self.env)
        except BaseException:
            self.close()
            raise

    @property
    def renewable(self) -> bool:
        return self.subject.copyable and not self.subject.pure

    def renew(self, global_seed: int = 0) -> None:
        """Swap the copy for a fresh one. The old one closes first, as a simulator may allow only one."""
        if self.renewable:
            self.budget.require(self._make_seconds)
            self._close_copy()
            self.env = self._make(global_seed)

    @contextlib.contextmanager
    def second_copy(self) -> Iterator[Any]:
        self.budget.require(self._make_seconds)
        try:
            other = self._make(0)
        except Exception as error:
            raise CannotCheck(f"a second copy cannot be made ({describe(error.__cause__ or error)})") from None
        self._has_second_copy = True
        try:
            yield other
        finally:
            self._has_second_copy = False
            if other is not self.env:
                close_quietly(other)

    def close(self) -> None:
        self._watchdog.close()
        self._close_copy()

    def play(
        self, seed: int | None, plan: np.ndarray, steer: Steer | None = None, global_seed: int | None = None
    ) -> Episode:
        """Reset, then take the plan's actions, or as many as `steer` picks, until they or the episode end.

        The global generators are seeded too, as they are in training.
        """
        if seed is not None:
            seed_globals(GLOBAL_OFFSET + (seed if global_seed is None else global_seed))
        actions: list[np.ndarray] = []
        start = time.monotonic()
        try:
            return self._play(seed, plan, steer, actions)
        except OutOfBudget:
            raise
        except (Exception, SystemExit) as error:
            raise Crash(self.subject.name, seed, np.array(actions), error) from error
        except KeyboardInterrupt as stop:
            raise Hang(f"{self.subject.name} failed in the audit: {cause_of(stop, self._watchdog)}.") from stop
        finally:
            self._watchdog.call = None
            self.budget.took(time.monotonic() - start)

    def replay(self, episode: Episode, steps: int | None = None, **options: Any) -> Episode:
        return self.play(episode.seed, episode.actions[:steps], **options)

    def luck(self, episode: Episode, steps: int) -> dict[str, int]:
        """The states of all generators after this many of the episode's steps."""
        self.replay(episode, steps)
        return attributes.generator_states(self.env) | global_states()

    def _play(self, seed: int | None, plan: np.ndarray, steer: Steer | None, actions: list[np.ndarray]) -> Episode:
        env, controls, read, spend = self.env, self.controls, self.features.read, self.budget.spend
        watchdog = self._watchdog
        spend()
        watchdog.call, watchdog.is_first_reset, self._is_fresh = object(), self._is_fresh, False
        result = env.reset() if seed is None else env.reset(seed=seed)
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict | None)):
            raise ValueError("it follows the old Gym API. reset must return (observation, info)")
        observation, info = result
        read_mask = controls.mask_reader(env)
        rows, rewards, terminated, truncated, success = [read(observation)], [], False, False, None
        for step, action in enumerate(plan):
            spend()
            watchdog.call, watchdog.is_first_reset = object(), self._has_second_copy  # which `steer` may reset
            mask = read_mask(observation, info)
            if steer:
                action = steer(step, rows[-1], mask)
            if mask is not None:
                action = controls.legal(action, mask, step)
            actions.append(action)
            self.budget.env_steps += 1
            observation, reward, terminated, truncated, info = env.step(controls.decode(action))
            rows.append(read(observation))
            rewards.append(reward if type(reward) is float else float(np.asarray(reward).item()))
            if not math.isfinite(rewards[-1]):
                raise ValueError(f"the reward is {rewards[-1]}")
            if isinstance(info, dict) and "is_success" in info:
                success = bool(info["is_success"])
            truncated = truncated or step + 1 == self.subject.limit
            if terminated or truncated:
                break
        taken = np.array(actions).reshape(-1, len(controls.each))
        return Episode(seed, np.array(rows), taken, np.array(rewards), bool(terminated), bool(truncated), success)

    def _close_copy(self) -> None:
        if self.subject.copyable and self.env is not None:
            close_quietly(self.env)
            self.env = None

    def _make(self, global_seed: int) -> Any:
        seed_globals(GLOBAL_OFFSET + global_seed)
        start = time.monotonic()
        env = self.subject.make()
        self._make_seconds, self._is_fresh = time.monotonic() - start, True
        return env


def is_wrong_shape(crash: Crash) -> bool:
    return isinstance(crash.__cause__, WrongShape)
