"""The two ways to get from one learner state to the next. Each gives the same records back."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from policygrad.collect.compiled import CompiledCollector, Copies
from policygrad.collect.stepped import Collector
from policygrad.envs.task import Task
from policygrad.envs.workers import AnyPool
from policygrad.errors import EnvironmentFault, PolicygradError, describe
from policygrad.learn.state import Learner, Recipe
from policygrad.learn.update import Report
from policygrad.policy.policy import Policy
from policygrad.rollout import Rollout
from policygrad.settings import Settings
from policygrad.training import programs
from policygrad.training.draws import RESETS, Draws, generator


class Outcome(NamedTuple):
    learner: Learner
    copies: Copies | None
    rollout: Rollout
    report: Report


class Compiled:
    """Rollout and update in one XLA program."""

    def __init__(self, task: Task, settings: Settings, recipe: Recipe) -> None:
        env, self._task, self._settings = task.compiled(), task, settings
        self.collector = CompiledCollector(env, task.limit, recipe.algo == "reinforce", task.observations, task.actions)
        self.program = programs.Program(programs.collect_and_learn, recipe, self.collector)

    def initial_copies(self) -> Copies:
        with self._tracing():
            return self.collector.initial(self._settings.num_envs)

    def advance(self, learner: Learner, copies: Copies | None, knobs: np.ndarray, draws: Draws) -> Outcome:
        with self._tracing():
            return Outcome(*self.program(learner, copies, knobs, draws))

    def check(self, rollout: Rollout, steps_before: int, finite: bool) -> None:
        """A compiled environment cannot raise, so its faults are looked for afterwards."""
        faults = {}
        if rollout.action_masks is not None:
            masks = np.asarray(rollout.action_masks)
            choices = masks.reshape(*masks.shape[:2], self._task.actions.entries, -1)
            faults["the action mask leaves no legal action"] = ~choices.any(axis=-1).all(axis=-1)
        if not finite:
            both = np.concatenate([rollout.observations, rollout.next_observations], axis=-1)
            faults["the observation is not finite"] = ~np.isfinite(both).all(axis=-1)
            faults["the reward is not finite"] = ~np.isfinite(rollout.rewards)
        if found := [(tuple(np.argwhere(where)[0]), cause) for cause, where in faults.items() if where.any()]:
            (time, copy), cause = min(found)
            step = steps_before // self._settings.num_envs + time + 1
            raise EnvironmentFault(f"{self._task.name} failed at step {step} (copy {copy}): {cause}.")

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[None]:
        try:
            yield
        except PolicygradError as error:
            raise EnvironmentFault(f"{self._task.name} cannot be compiled: {error}.") from None
        except Exception as error:
            raise EnvironmentFault(f"{self._task.name} cannot be compiled: {describe(error)}") from error


class Stepped:
    """Python environments; only the update is compiled."""

    def __init__(self, pool: AnyPool, settings: Settings, recipe: Recipe, update: int) -> None:
        seeds = generator(settings, RESETS, update).integers(2**31, size=settings.num_envs).tolist()
        self.collector, self._whole_episodes = Collector(pool, seeds), recipe.algo == "reinforce"
        self.program = programs.Program(programs.learn, recipe)

    def advance(self, learner: Learner, policy: Policy, origin: np.ndarray, knobs: np.ndarray, draws: Draws) -> Outcome:
        rollout = self.collector.collect(policy, draws.noise, self._whole_episodes)
        if len(rollout.rewards) < len(draws.noise):
            rollout = padded(rollout, len(draws.noise))
        narrow = single_precision(rollout, origin)
        variant = len(rollout.rewards), rollout.action_masks is None
        learner, report = self.program(learner, narrow, knobs, draws.minibatches, variant=variant)
        return Outcome(learner, None, rollout, report)


def single_precision(rollout: Rollout, origin: Any) -> Rollout:
    """Observations are measured from an `origin` first, so that a small change on a large reading survives."""
    return rollout._replace(
        observations=(rollout.observations - origin).astype(np.float32),
        next_observations=(rollout.next_observations - origin).astype(np.float32),
        actions=rollout.actions.astype(np.float32 if rollout.actions.dtype.kind == "f" else np.int32),
        rewards=rollout.rewards.astype(np.float32),
    )


def padded(rollout: Rollout, longest: float = np.inf) -> Rollout:
    """Finished episodes, padded to one of a few lengths, since each new length compiles anew."""
    length = 64
    while length < len(rollout.rewards):
        length *= 4
    times = np.arange(int(min(length, longest)))
    real = (times < len(rollout.rewards))[:, None]
    rollout = Rollout(*(None if part is None else part.take(times, axis=0, mode="clip") for part in rollout))
    return rollout._replace(
        rewards=rollout.rewards * real, terminated=rollout.terminated | ~real, valid=rollout.valid & real
    )
