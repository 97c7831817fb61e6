"""The one record of experience, which both back ends collect and every algorithm reads."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from policygrad.arrays import Array, Arrays

GOES_ON = -1


class Rollout(NamedTuple):
    """Steps of several environments. All arrays but `final_inputs` start with the axes `[time, env]`."""

    inputs: Arrays
    """What the policy saw: observations in their own types and not yet normalised, its memory, and any action mask."""
    actions: Arrays
    """As the policy drew them: indices of choices, and Gaussian samples before scaling and clipping."""
    extras: Arrays
    """What else `Algorithm.act` gave, such as the distribution that the actions came from."""
    rewards: Array
    terminated: Array
    truncated: Array
    valid: Array
    """False for padding after a whole episode, and for a step that a vector environment spends on a reset. Such a
    step has no reward, counts as terminated, and is not learned from."""
    final_inputs: Arrays
    """`[slot, ...]`: what steps led to at the end of an episode, before the reset, and at the end of the window."""
    final_slot: Array
    """Each step's slot there, or `GOES_ON` where it led to the next step's inputs."""

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated

    def outcomes_on_host(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In NumPy: the rewards, the real steps that ended an episode, and the real steps."""
        valid = np.asarray(self.valid)
        return np.asarray(self.rewards), (np.asarray(self.terminated) | np.asarray(self.truncated)) & valid, valid

    def following(self, per_step: Array, per_slot: Array, xp: ModuleType = np) -> Array:
        """A number for what each step led to, from that number for `inputs` and for `final_inputs`."""
        return xp.where(self.final_slot == GOES_ON, xp.roll(per_step, -1, axis=0), per_slot[self.final_slot])


def flat(array: Array) -> Array:
    """`[time, env, ...]` as `[sample, ...]`."""
    return array.reshape(-1, *array.shape[2:])


def all_flat(arrays: Arrays) -> Arrays:
    return {name: flat(array) for name, array in arrays.items()}
