"""Everything that changes during a run, and how it goes into a checkpoint and comes back."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from policygrad.collect.compiled import Copies
from policygrad.errors import BadInput
from policygrad.learn.state import Agent, Learner
from policygrad.metrics.episodes import RECENT_EPISODES, Ledger
from policygrad.runs.checkpoints import Saved


class Arrays(NamedTuple):
    learner: Learner
    copies: Copies | None
    origin: np.ndarray
    """The first observation, in float64. The learner sees differences from it."""
    best: Agent
    candidate: Agent
    """The policy on trial: it is scored by the next episodes to finish, so a collapse never counts as the best."""


@dataclasses.dataclass
class Progress:
    arrays: Arrays
    ledger: Ledger
    steps: int = 0
    updates: int = 0
    lines: int = 0
    """The length of the metrics log."""
    uses_masks: bool = False
    best_return: float | None = None
    trial_episodes: int = 0

    def judge_candidate(self, episodes: int) -> None:
        self.trial_episodes += episodes
        score = self.ledger.recent_return
        if self.trial_episodes < RECENT_EPISODES or score is None:
            return
        if self.best_return is None or score >= self.best_return:
            self.best_return, self.arrays = score, self.arrays._replace(best=self.arrays.candidate)
        self.trial_episodes, self.arrays = 0, self.arrays._replace(candidate=self.arrays.learner.agent)

    def to_saved(self) -> Saved:
        numbers = {name: value for name, value in vars(self).items() if name not in ("arrays", "ledger")}
        return named_leaves(self.arrays, "state"), {**numbers, "ledger": dataclasses.asdict(self.ledger)}

    def restored(self, saved: Saved) -> "Progress":
        """A checkpoint's contents, in the structure of this fresh progress."""
        tensors, header = saved
        numbers = {name: header[name] for name in vars(self) if name not in ("arrays", "ledger")}
        return Progress(from_leaves(self.arrays, tensors, "state"), Ledger(**header["ledger"]), **numbers)


def named_leaves(tree: Any, prefix: str) -> dict[str, np.ndarray]:
    return {prefix + jax.tree_util.keystr(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def from_leaves(like: Any, tensors: dict[str, np.ndarray], prefix: str) -> Any:
    def fill(path: Any, fresh: np.ndarray) -> np.ndarray:
        name = prefix + jax.tree_util.keystr(path)
        if name not in tensors or tensors[name].shape != fresh.shape:
            raise BadInput(
                f"The checkpoint does not fit this run's settings and environment ({name}). If you edited either, "
                "undo that, or begin a new run."
            )
        return tensors[name]

    return jax.tree.map_with_path(fill, like)
