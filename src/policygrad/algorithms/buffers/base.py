"""The interface of a buffer."""

from typing import Any

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.rollout import Rollout


class Buffer:
    """As it stands, it keeps nothing and samples nothing, which suits an update on the whole rollout."""

    held = range(0)
    """The numbers of the steps that it keeps, counted from the start of the run."""
    step_bytes = 0
    """About what each of them takes."""

    def add(self, rollout: Rollout, steps_before: int) -> None:
        """An interrupted update is done again, so adding the same steps twice must equal adding them once."""

    def sample(self, rng: np.random.Generator) -> Any:
        """Arrays for all the gradient steps of one update, with those steps as the first axis."""
        return None

    def to_tensors(self, steps: range) -> HostArrays:
        """Some of the steps that it holds. Once added, a step never changes."""
        return {}

    def restore(self, tensors: HostArrays, end: int) -> None:
        """Take back what `to_tensors` gave for the steps just before `end`. The oldest come first."""

    def memory_needs(self, input_bytes: int, activation_bytes: int) -> dict[str, int]:
        """Bytes, by the setting that decides them, where one step's inputs and activations take so many."""
        return {}
