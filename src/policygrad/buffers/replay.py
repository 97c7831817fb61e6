"""Replay on the host. Single steps are stored raw, so `gamma`, `n_steps` and the normalisers may all move on."""

from typing import NamedTuple

import numpy as np

from policygrad.arrays import Array, Arrays, HostArrays
from policygrad.buffers.base import Buffer
from policygrad.rollout import GOES_ON, Rollout
from policygrad.settings import Settings
from policygrad.spaces.masks import MASK


class Transitions(NamedTuple):
    """`[gradient step, sample, ...]`. The n-step return is `rewards + discounts * value(next_inputs)`."""

    inputs: Arrays
    actions: Arrays
    rewards: Array
    discounts: Array
    next_inputs: Arrays


class Replay(Buffer):
    """A ring of steps, in which a step's successor lies `num_envs` slots on. So an observation is stored once."""

    def __init__(self, settings: Settings, all_legal: np.ndarray) -> None:
        self._settings, self._size, self._all_legal = settings, settings.replay_size, all_legal
        self._columns: HostArrays = {}
        self._finals: dict[int, HostArrays] = {}
        """What a slot's step led to, where an episode or a rollout ended there."""
        self._filled = 0

    def add(self, rollout: Rollout, steps_before: int) -> None:
        final_slots = np.asarray(rollout.final_slot).ravel()
        count = len(final_slots)
        stops = rollout.outcomes_on_host()[1].ravel() | (np.arange(count) >= count - self._settings.num_envs)
        columns = {
            **{f"inputs/{name}": array for name, array in rollout.inputs.items()},
            **{f"actions/{name}": array for name, array in rollout.actions.items()},
            "rewards": rollout.rewards,
            "terminated": rollout.terminated,
        }
        slots = (steps_before + np.arange(count)) % self._size
        for slot in slots[self._columns["stops"][slots]].tolist() if self._columns else ():
            self._finals.pop(slot, None)
        self._write(
            slots, {name: np.asarray(array).reshape(count, *array.shape[2:]) for name, array in columns.items()}
        )
        self._write(slots, {"stops": stops})
        finals = {name: np.asarray(array) for name, array in rollout.final_inputs.items()}
        for slot, final in zip(slots[stops].tolist(), final_slots[stops].tolist()):
            assert final != GOES_ON
            self._finals[slot] = {name: array[final].copy() for name, array in finals.items()}
        self._filled = min(steps_before + count, self._size)

    def sample(self, rng: np.random.Generator) -> Transitions:
        settings, columns = self._settings, self._columns
        shape = settings.gradient_steps, settings.minibatch_size
        first = last = rng.integers(self._filled, size=shape)
        rewards, discounts = columns["rewards"][first], np.full(shape, settings.gamma, np.float32)
        for _ in range(min(settings.n_steps, settings.rollout_steps) - 1):
            goes_on = ~columns["stops"][last]
            last = np.where(goes_on, (last + settings.num_envs) % self._size, last)
            rewards = rewards + goes_on * discounts * columns["rewards"][last]
            discounts = np.where(goes_on, discounts * np.float32(settings.gamma), discounts)
        discounts[columns["terminated"][last]] = 0
        inputs, actions = self._rows("inputs/", first), self._rows("actions/", first)
        return Transitions(dict(inputs), dict(actions), rewards, discounts, dict(self._following(last)))

    def to_tensors(self, steps: int) -> HostArrays:
        filled = min(steps, self._size)
        tensors = {name: column[:filled] for name, column in self._columns.items()}
        finals = [self._finals[slot] for slot in np.flatnonzero(tensors.get("stops", ())).tolist()]
        for name in self._names("inputs/") if finals else ():
            tensors[f"finals/{name}"] = self._stacked(finals, name)
        return tensors

    def restore(self, tensors: HostArrays) -> None:
        if not tensors:
            return
        finals = {name.removeprefix("finals/"): array for name, array in tensors.items() if name.startswith("finals/")}
        columns = {name: array for name, array in tensors.items() if not name.startswith("finals/")}
        self._filled = len(columns["stops"])
        self._write(np.arange(self._filled), columns)
        for row, slot in enumerate(np.flatnonzero(columns["stops"]).tolist()):
            self._finals[slot] = {name: array[row] for name, array in finals.items()}

    def memory_needs(self, input_bytes: int, activation_bytes: int) -> dict[str, int]:
        """A checkpoint takes two more copies of the filled slots while it is written."""
        settings = self._settings
        return {
            "replay_size": 3 * self._size * (input_bytes + 32),
            "gradient_steps": 3 * settings.gradient_steps * settings.minibatch_size * (input_bytes + 32),
            "minibatch_size": 2 * settings.minibatch_size * activation_bytes,
        }

    def _write(self, slots: np.ndarray, columns: HostArrays) -> None:
        for name, rows in columns.items():
            if name not in self._columns:
                self._columns[name] = np.zeros((self._size, *rows.shape[1:]), rows.dtype)
                if name == f"inputs/{MASK}":  # an environment may give its first mask late
                    self._columns[name][:] = self._all_legal
            self._columns[name][slots] = rows
        if "rewards" in columns and f"inputs/{MASK}" in self._columns.keys() - columns.keys():
            self._columns[f"inputs/{MASK}"][slots] = self._all_legal

    def _following(self, slots: np.ndarray) -> HostArrays:
        inputs = self._rows("inputs/", (slots + self._settings.num_envs) % self._size)
        stops = self._columns["stops"][slots]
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
