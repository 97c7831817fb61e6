"""Plays episodes on one copy of the environment at a time, within the budget, by legal moves only."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from policygrad.diagnostics.audit import introspection
from policygrad.diagnostics.audit.budget import AuditBudget, OutOfBudget
from policygrad.diagnostics.audit.columns import ActionColumns, ObservationColumns
from policygrad.diagnostics.audit.env_factory import EnvFactory
from policygrad.diagnostics.audit.episodes import Episode
from policygrad.diagnostics.audit.findings import CannotCheck
from policygrad.envs.global_rng import seed_globals
from policygrad.envs.step_checks import cause_of, check_reset, checked_reward
from policygrad.envs.task import close_quietly
from policygrad.envs.watchdog import Watchdog
from policygrad.errors import EnvironmentFault, describe

ChooseAction = Callable[[int, np.ndarray, np.ndarray | None], np.ndarray]
"""From the number of steps taken, the features and the mask, to the action."""
GLOBAL_OFFSET = 7_000_003  # keeps the global generators' streams apart from those that `reset` seeds


class Crash(EnvironmentFault):
    """The environment raised an error or broke its contract, after the episode so far."""

    def __init__(self, name: str, seed: int | None, actions: np.ndarray, cause: str) -> None:
        self.seed, self.actions, self.cause = seed, actions, cause
        self.moment = f"at step {len(actions)} after reset(seed={seed})" if len(actions) else f"at reset(seed={seed})"
        super().__init__(f"{name} failed {self.moment}: {self.cause}.")


class Hang(EnvironmentFault):
    """A step or a reset was interrupted, so the environment and its files may be in any state."""


class EpisodePlayer:
    def __init__(self, factory: EnvFactory, budget: AuditBudget) -> None:
        self.factory, self.budget = factory, budget
        self._has_second_copy = self._is_fresh = False
        self._make_seconds = 0.0
        self.env = self._make(0)
        self._watchdog = Watchdog(factory.name, factory.timeout)
        try:
            self.features = ObservationColumns(self.env.observation_space)
            self.action_columns = ActionColumns(self.env.action_space)
            self.shared_at_start = introspection.shared_values(self.env)
        except BaseException:
            self.close()
            raise

    @property
    def renewable(self) -> bool:
        return self.factory.copyable and not self.factory.pure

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
        self, seed: int | None, plan: np.ndarray, choose: ChooseAction | None = None, global_seed: int | None = None
    ) -> Episode:
        """Reset, then take the plan's actions, or as many as `choose` picks, until they or the episode end.

        The global generators are seeded too, as they are in training.
        """
        if seed is not None:
            seed_globals(GLOBAL_OFFSET + (seed if global_seed is None else global_seed))
        actions: list[np.ndarray] = []
        start = time.monotonic()
        try:
            return self._play(seed, plan, choose, actions)
        except OutOfBudget:
            raise
        except (Exception, SystemExit) as error:
            raise Crash(self.factory.name, seed, np.array(actions), cause_of(error, self._watchdog)) from error
        except KeyboardInterrupt as stop:
            raise Hang(f"{self.factory.name} failed in the audit: {cause_of(stop, self._watchdog)}.") from stop
        finally:
            self._watchdog.call = None
            self.budget.took(time.monotonic() - start)

    def replay(self, episode: Episode, steps: int | None = None, **options: Any) -> Episode:
        return self.play(episode.seed, episode.actions[:steps], **options)

    def rng_states_after(self, episode: Episode, steps: int) -> dict[str, int]:
        """The states of all generators after this many of the episode's steps."""
        self.replay(episode, steps)
        return introspection.all_generator_states(self.env)

    def values_after(self, episode: Episode, steps: int) -> introspection.Values:
        """The copy's attributes after this many of the episode's steps."""
        self.replay(episode, steps)
        return introspection.own_values(self.env)

    def _play(
        self, seed: int | None, plan: np.ndarray, choose: ChooseAction | None, actions: list[np.ndarray]
    ) -> Episode:
        env, columns, read, spend = self.env, self.action_columns, self.features.read, self.budget.spend
        watchdog = self._watchdog
        spend()
        watchdog.call, watchdog.is_first_reset, self._is_fresh = object(), self._is_fresh, False
        result = env.reset() if seed is None else env.reset(seed=seed)
        check_reset(result)
        observation, info = result
        read_mask = columns.mask_reader(env)
        rows, rewards, terminated, truncated, success = [read(observation)], [], False, False, None
        for step, action in enumerate(plan):
            spend()
            watchdog.call, watchdog.is_first_reset = object(), self._has_second_copy  # which `choose` may reset
            mask = read_mask(observation, info)
            if choose:
                action = choose(step, rows[-1], mask)
            if mask is not None:
                action = columns.legal(action, mask, step)
            actions.append(action)
            self.budget.env_steps += 1
            observation, reward, terminated, truncated, info = env.step(columns.decode(action))
            rows.append(read(observation))
            rewards.append(reward if type(reward) is float and math.isfinite(reward) else checked_reward(reward))
            if isinstance(info, dict) and "is_success" in info:
                success = bool(info["is_success"])
            truncated = truncated or step + 1 == self.factory.limit
            if terminated or truncated:
                break
        taken = np.array(actions).reshape(-1, len(columns.each))
        return Episode(seed, np.array(rows), taken, np.array(rewards), bool(terminated), bool(truncated), success)

    def _close_copy(self) -> None:
        if self.factory.copyable and self.env is not None:
            close_quietly(self.env)
            self.env = None

    def _make(self, global_seed: int) -> Any:
        seed_globals(GLOBAL_OFFSET + global_seed)
        start = time.monotonic()
        env = self.factory.make()
        self._make_seconds, self._is_fresh = time.monotonic() - start, True
        return env
