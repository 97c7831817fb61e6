"""Replay on the host. Single steps are stored raw, so `gamma`, `n_steps` and the normalisers may all move on."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from policygrad.arrays import Array, Arrays, HostArrays
from policygrad.rollout import GOES_ON, Rollout
from policygrad.settings import Settings
from policygrad.spaces.masks import MASK

# At most every second step is a reset, so after this many draws none is left among the samples.
REDRAWS = 64
Outcomes = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""For some slots: their rewards, and whether they terminated."""


class Transitions(NamedTuple):
    """`[gradient step, sample, ...]`. The n-step return is `rewards + discounts * value(next_inputs)`."""

    inputs: Arrays
    actions: Arrays
    rewards: Array
    discounts: Array
    next_inputs: Arrays


class Replay:
    """A ring of steps, in which a step's successor lies `num_envs` slots on. So an observation is stored once."""

    def __init__(self, settings: Settings, all_legal: np.ndarray) -> None:
        self._settings, self._size, self._all_legal = settings, settings.replay_size, all_legal
        self._columns: HostArrays = {}
        self._finals: dict[int, HostArrays] = {}
        """What a slot's step led to, where an episode or a rollout ended there."""
        self.held = range(0)
        """The numbers of the steps that it keeps, counted from the start of the run."""
        self.step_bytes = 0

    def add(self, rollout: Rollout, steps_before: int) -> None:
        """An interrupted update is done again, so adding the same steps twice equals adding them once."""
        if rollout.rewards.shape[1] < self._settings.num_envs:
            rollout = _side_by_side(rollout, self._settings.num_envs)
        final_slots = np.asarray(rollout.final_slot).ravel()
        count = len(final_slots)
        stops = rollout.outcomes_on_host()[1].ravel() | (np.arange(count) >= count - self._settings.num_envs)
        assert GOES_ON not in final_slots[stops]
        columns = self._columns_of(rollout, steps_before)
        tensors = {name: np.asarray(array).reshape(count, *array.shape[2:]) for name, array in columns.items()}
        finals = {f"finals/{name}": np.asarray(x)[final_slots[stops]] for name, x in rollout.final_inputs.items()}
        self.restore(tensors | finals | {"stops": stops}, steps_before + count)

    def sample(self, rng: np.random.Generator) -> Transitions:
        return self._transitions(self._draw_steps(rng) % self._size, self._stored_outcomes)

    def to_tensors(self, steps: range) -> HostArrays:
        """Some of the steps that it holds. Once added, a step never changes."""
        if not steps:
            return {}
        slots = np.arange(steps.start, steps.stop) % self._size
        tensors = {name: column[slots] for name, column in self._columns.items()}
        finals = [self._finals[slot] for slot in slots[tensors["stops"]].tolist()]
        for name in self._names("inputs/") if finals else ():
            tensors[f"finals/{name}"] = self._stacked(finals, name)
        return tensors

    def restore(self, tensors: HostArrays, end: int) -> None:
        """Take back what `to_tensors` gave for the steps just before `end`. The oldest come first."""
        if not tensors:
            return
        finals = {name.removeprefix("finals/"): array for name, array in tensors.items() if name.startswith("finals/")}
        start = end - len(tensors["stops"])
        slots = np.arange(start, end) % self._size
        for slot in slots[self._columns["stops"][slots]].tolist() if self._columns else ():
            self._finals.pop(slot, None)
        columns = {name: array for name, array in tensors.items() if not name.startswith("finals/")}
        self._write(slots, {"skipped": np.zeros(len(slots), bool)} | columns)  # format 3 stored no reset steps
        for row, slot in enumerate(slots[tensors["stops"]].tolist()):
            self._finals[slot] = {name: array[row].copy() for name, array in finals.items()}
        follows_on = self.held.start <= start <= self.held.stop
        self.held = range(max(self.held.start if follows_on else start, end - self._size), end)
        self.step_bytes = sum(column[:1].nbytes for column in self._columns.values())

    def _columns_of(self, rollout: Rollout, steps_before: int) -> Arrays:
        return {
            **{f"inputs/{name}": array for name, array in rollout.inputs.items()},
            **{f"actions/{name}": array for name, array in rollout.actions.items()},
            "rewards": rollout.rewards.astype(np.float32),
            "terminated": rollout.terminated,
            "skipped": ~rollout.valid,
        }

    def _draw_steps(self, rng: np.random.Generator) -> np.ndarray:
        shape = self._settings.gradient_steps, self._settings.minibatch_size
        steps = self.held.start + rng.integers(len(self.held), size=shape)
        for _ in range(REDRAWS):
            if not (skipped := self._columns["skipped"][steps % self._size]).any():
                break
            steps[skipped] = self.held.start + rng.integers(len(self.held), size=skipped.sum())
        return steps

    def _stored_outcomes(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._columns["rewards"][slots], self._columns["terminated"][slots]

    def _transitions(self, first: np.ndarray, outcomes: Outcomes) -> Transitions:
        """The returns stop at the end of an episode or a rollout."""
        settings, gamma = self._settings, np.float32(self._settings.gamma)
        last, (rewards, terminated), discounts = first, outcomes(first), np.full(first.shape, gamma)
        for _ in range(min(settings.n_steps, settings.rollout_steps) - 1):
            goes_on = ~(self._columns["stops"][last] | terminated)
            last = np.where(goes_on, (last + settings.num_envs) % self._size, last)
            later_rewards, terminated = outcomes(last)
            rewards = rewards + goes_on * discounts * later_rewards
            discounts = np.where(goes_on, discounts * gamma, discounts)
        discounts[terminated] = 0
        inputs, actions = self._rows("inputs/", first), self._rows("actions/", first)
        return Transitions(dict(inputs), dict(actions), rewards, discounts, dict(self._following(last)))

    def _write(self, slots: np.ndarray, columns: HostArrays) -> None:
        for name, rows in columns.items():
            if name not in self._columns:
                self._columns[name] = np.zeros((self._size, *rows.shape[1:]), rows.dtype)
                if name == f"inputs/{MASK}":  # an environment may give its first mask late
                    self._columns[name][:] = self._all_legal
            self._columns[name][slots] = rows
        if f"inputs/{MASK}" in self._columns.keys() - columns.keys():
            self._columns[f"inputs/{MASK}"][slots] = self._all_legal

    def _following(self, slots: np.ndarray, only: str | None = None) -> HostArrays:
        """What the steps in these slots led to: all of the inputs, or `only` one of their arrays."""
        successors, stops = (slots + self._settings.num_envs) % self._size, self._columns["stops"][slots]
        names = [only] if only else self._names("inputs/")
        inputs = {name: self._columns[f"inputs/{name}"].take(successors, axis=0) for name in names}
        if finals := [self._finals[slot] for slot in slots[stops].tolist()]:
            for name, array in inputs.items():
                array[stops] = self._stacked(finals, name)
        return inputs

    def _stacked(self, finals: list[HostArrays], name: str) -> np.ndarray:
        return np.array([final.get(name, self._all_legal) for final in finals])

    def _names(self, prefix: str) -> list[str]:
        return [name.removeprefix(prefix) for name in self._columns if name.startswith(prefix)]

    def _rows(self, prefix: str, slots: np.ndarray) -> HostArrays:
        return {name: self._columns[prefix + name].take(slots, axis=0) for name in self._names(prefix)}


def _side_by_side(rollout: Rollout, num_envs: int) -> Rollout:
    """One copy's steps, such as demonstrations, cut into a piece for each of `num_envs`."""
    steps, slots = len(rollout.rewards), len(next(iter(rollout.final_inputs.values())))
    times = np.arange(steps).reshape(num_envs, -1).T
    finals = jax.tree.map(lambda a, b: np.concatenate([a, b[times[0, 1:], 0]]), rollout.final_inputs, rollout.inputs)
    pieces = jax.tree.map(lambda array: array[times, 0], rollout._replace(final_inputs={}))
    last = pieces.final_slot[-1]
    last[:] = np.where(last == GOES_ON, slots + np.arange(num_envs), last)
    return pieces._replace(final_inputs=finals)
