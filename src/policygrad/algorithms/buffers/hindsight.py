"""Hindsight replay: a step is sampled as if its goal had been something that the episode went on to achieve."""

import dataclasses
from collections.abc import Callable

import numpy as np

from policygrad.algorithms.buffers.goal_rewards import Relation, measure
from policygrad.algorithms.buffers.replay import Replay, Transitions
from policygrad.arrays import Arrays
from policygrad.rollout import GOES_ON, Rollout, flat
from policygrad.settings import Settings
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.costs import cost_terms
from policygrad.spaces.goals import GoalSpec

RELABELLED_SHARE = 0.8
MEASURED_STEPS = 1024
Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From achieved and desired goals, both `[batch, ...]`, to `[batch]`."""


@dataclasses.dataclass(frozen=True)
class _Ends:
    """What the real steps show of where an episode ends, by their reward for the goal."""

    best_unended: float
    worst_success: float
    """Infinite until an episode has ended with a higher reward than any step that went on."""


class HindsightReplay(Replay):
    """Observations must be stored as they came, with an origin of 0, so that goals can be compared exactly."""

    def __init__(self, settings: Settings, actions: ActionSpec, spec: GoalSpec, reward: Rule) -> None:
        super().__init__(settings, actions.all_legal)
        self._actions, self._reward, self._achieved, self._desired = actions, reward, spec.achieved, spec.desired
        self._measured, self.relation = range(0), Relation()

    def sample(self, rng: np.random.Generator) -> Transitions:
        self._measure_if_due()
        if not self.relation.scale:
            return super().sample(rng)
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

    def _measure_if_due(self) -> None:
        """A few times for each doubling of the steps, and on steps that stay held, so that a resumed run agrees."""
        half = max(1, self._size // 2)
        interval = min(2 ** max(self.held.stop.bit_length() - 4, 0), half)
        stop = self.held.stop // interval * interval
        steps = range(max(stop - half, self.held.start), stop)
        if not steps or steps == self._measured:
            return
        slots, goal_rewards = np.arange(steps.start, steps.stop) % self._size, self._columns["goal_rewards"]
        if not len(slots := slots[~self._columns["skipped"][slots]]):
            return
        alike = goal_rewards[slots] == goal_rewards[slots[-1]]  # so that rare successes are among the latest
        slots = np.concatenate([slots[alike][-MEASURED_STEPS:], slots[~alike][-MEASURED_STEPS:]])
        reached, (rewards, terminated) = self._achieved_by(slots[:1]), self._stored_outcomes(slots)
        at_goal, costs = self._reward(reached, reached)[0], cost_terms(self._rows("actions/", slots), self._actions)
        self._measured, self.relation = steps, measure(rewards, goal_rewards[slots], at_goal, costs, terminated)

    def _outcomes_under(self, goals: np.ndarray, slots: np.ndarray, ends: _Ends) -> tuple[np.ndarray, np.ndarray]:
        """What has nothing to do with the goal stays: a cost of acting, or a crash that ends the episode."""
        (rewards, terminated), (scale, direction) = self._stored_outcomes(slots), self.relation
        old, new = self._columns["goal_rewards"][slots], self._reward(self._achieved_by(slots), goals)
        succeeded, succeeds = direction * old > ends.best_unended, direction * new >= ends.worst_success
        return rewards - scale * old + scale * new, succeeds | (terminated & ~succeeded)

    def _ends(self) -> _Ends:
        written = np.arange(self.held.start, self.held.stop) % self._size if len(self.held) < self._size else ...
        rewards = self.relation.direction * self._columns["goal_rewards"][written]
        best_unended = rewards.max(where=~self._columns["terminated"][written], initial=-np.inf)
        is_real = ~self._columns["skipped"][written]
        successes = is_real & (rewards > (best_unended if np.isfinite(best_unended) else rewards[is_real].min()))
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
        columns["goal_rewards"] = self._reward(achieved, desired).reshape(shape)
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
            ages[0] = np.all([*same, rollout.valid[0]], axis=0) * (self._columns["episode_steps"][slots] + 1)
        for time in range(1, len(ages)):
            ages[time] = np.where(ended[time - 1], 0, ages[time - 1] + 1)
        return ages
