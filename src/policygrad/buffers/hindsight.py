"""Hindsight replay: a step is sampled as if its goal had been something that the episode went on to achieve."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from policygrad.arrays import Arrays
from policygrad.buffers.replay import Replay, Transitions
from policygrad.rollout import GOES_ON, Rollout, flat
from policygrad.settings import Settings
from policygrad.spaces.goals import GoalSpec

RELABELLED_SHARE = 0.8
Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From achieved and desired goals, both `[batch, ...]`, to `[batch]`."""


class GoalRules(NamedTuple):
    spec: GoalSpec
    reward: Rule
    terminated: Rule | None
    """None where the environment does not say. It is then inferred from the real steps."""


@dataclasses.dataclass(frozen=True)
class _Ends:
    """What the real steps show of where an episode ends, by their reward for the goal."""

    best_unended: float
    worst_success: float
    """Infinite until an episode has ended with a higher reward than any step that went on."""


class HindsightReplay(Replay):
    """Observations must be stored as they came, with an origin of 0, so that goals can be compared exactly."""

    def __init__(self, settings: Settings, all_legal: np.ndarray, rules: GoalRules) -> None:
        super().__init__(settings, all_legal)
        self._rules, self._achieved, self._desired = rules, rules.spec.achieved, rules.spec.desired

    def sample(self, rng: np.random.Generator) -> Transitions:
        steps = self._draw_steps(rng)
        relabelled = slice(round(RELABELLED_SHARE * steps.shape[1]))
        chosen = steps[:, relabelled].ravel()
        later = chosen + self._settings.num_envs * rng.integers(self._steps_left(chosen) + 1)
        goals, ends = self._achieved_by(later % self._size), self._ends()

        def outcomes(slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rewards, terminated = self._stored_outcomes(slots)
            new = self._outcomes_under(goals, slots[:, relabelled].ravel(), ends)
            rewards[:, relabelled], terminated[:, relabelled] = (part.reshape(len(slots), -1) for part in new)
            return rewards, terminated

        transitions = self._transitions(steps % self._size, outcomes)
        for inputs in (transitions.inputs, transitions.next_inputs):
            desired = np.asarray(inputs[self._desired.group])[:, relabelled, self._desired.columns]
            desired[:] = goals.reshape(desired.shape)
        return transitions

    def _outcomes_under(self, goals: np.ndarray, slots: np.ndarray, ends: _Ends) -> tuple[np.ndarray, np.ndarray]:
        """What has nothing to do with the goal stays: a cost of acting, or a crash that ends the episode."""
        rewards, terminated = self._stored_outcomes(slots)
        achieved, old_rewards = self._achieved_by(slots), self._columns["goal_rewards"][slots]
        new_rewards = self._rules.reward(achieved, goals)
        if self._rules.terminated:
            succeeded, succeeds = self._columns["goal_ends"][slots], self._rules.terminated(achieved, goals) != 0
        else:
            succeeded, succeeds = old_rewards > ends.best_unended, new_rewards >= ends.worst_success
        return rewards - old_rewards + new_rewards, succeeds | (terminated & ~succeeded)

    def _ends(self) -> _Ends:
        written = np.arange(self.held.start, self.held.stop) % self._size if len(self.held) < self._size else ...
        rewards, terminated = self._columns["goal_rewards"][written], self._columns["terminated"][written]
        best_unended = rewards.max(where=~terminated, initial=-np.inf)
        successes = rewards > (best_unended if np.isfinite(best_unended) else rewards.min())
        return _Ends(best_unended, rewards.min(where=successes, initial=np.inf))

    def _steps_left(self, steps: np.ndarray) -> np.ndarray:
        """How many later steps of the same episode are held, by bisection."""
        ages, stride = self._columns["episode_steps"], self._settings.num_envs
        left, age = np.zeros_like(steps), ages[steps % self._size]
        for power in reversed(range((len(self.held) // stride).bit_length())):
            further = left + 2**power
            later = steps + stride * further
            left = np.where((later < self.held.stop) & (ages[later % self._size] == age + further), further, left)
        return left

    def _achieved_by(self, slots: np.ndarray) -> np.ndarray:
        group = self._achieved.group
        return self._following(slots, only=group)[group][:, self._achieved.columns]

    def _columns_of(self, rollout: Rollout, steps_before: int) -> Arrays:
        group, shape = self._achieved.group, rollout.rewards.shape
        stopped = np.asarray(rollout.final_slot) != GOES_ON
        led_to = np.roll(np.asarray(rollout.inputs[group]), -1, axis=0)
        led_to[stopped] = np.asarray(rollout.final_inputs[group])[np.asarray(rollout.final_slot)[stopped]]
        achieved = np.asarray(flat(led_to))[:, self._achieved.columns]
        desired = np.asarray(flat(rollout.inputs[self._desired.group]))[:, self._desired.columns]
        columns = super()._columns_of(rollout, steps_before)
        columns["goal_rewards"] = self._rules.reward(achieved, desired).reshape(shape)
        if self._rules.terminated:
            columns["goal_ends"] = self._rules.terminated(achieved, desired).reshape(shape) != 0
        return columns | {"episode_steps": self._episode_steps(rollout, steps_before)}

    def _episode_steps(self, rollout: Rollout, steps_before: int) -> np.ndarray:
        """`[time, env]`: how many steps of its episode came before each."""
        ages, ended = np.zeros(rollout.rewards.shape, np.int32), np.asarray(rollout.ended)
        previous = np.arange(steps_before - self._settings.num_envs, steps_before)
        if int(previous[0]) in self.held:
            # An episode also ends where the environments were restarted, so look at whether it really goes on.
            slots = previous % self._size
            led_to = self._following(slots)
            same = [(led_to[name] == x[0]).reshape(len(slots), -1).all(axis=1) for name, x in rollout.inputs.items()]
            ages[0] = np.all(same, axis=0) * (self._columns["episode_steps"][slots] + 1)
        for time in range(1, len(ages)):
            ages[time] = np.where(ended[time - 1], 0, ages[time - 1] + 1)
        return ages
