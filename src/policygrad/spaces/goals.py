"""Goals in Gymnasium-Robotics' form: a Dict observation with an `achieved_goal` and a `desired_goal`."""

from dataclasses import dataclass

import numpy as np

from policygrad.spaces.observations import CategoricalLeaf, Leaf, ObservationSpec


@dataclass(frozen=True)
class GoalSpec:
    achieved: Leaf
    desired: Leaf
    dtype: np.dtype

    @classmethod
    def of(cls, observations: ObservationSpec) -> "GoalSpec | None":
        """None unless the one goal can stand in for the other."""
        leaves = {leaf.path: leaf for leaf in observations.leaves}
        achieved, desired = leaves.get(("achieved_goal",)), leaves.get(("desired_goal",))
        if not achieved or not desired or _form(achieved) != _form(desired):
            return None
        return cls(achieved, desired, achieved.pick(observations.space).dtype)

    def decode(self, goals: np.ndarray) -> np.ndarray:
        """Stored goals `[batch, ...]` as the environment gave them."""
        if isinstance(self.achieved, CategoricalLeaf):
            goals = goals + self.achieved.starts
        return goals.reshape(len(goals), *self.achieved.shape).astype(self.dtype)


def _form(leaf: Leaf) -> tuple[object, ...]:
    values = (leaf.starts.tolist(), leaf.counts.tolist()) if isinstance(leaf, CategoricalLeaf) else None
    return type(leaf), leaf.shape, values
