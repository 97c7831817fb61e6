"""Everything that changes during a run, and the keys under which a checkpoint holds it."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.state import TrainState
from policygrad.arrays import Arrays, HostArrays
from policygrad.errors import BadInput
from policygrad.inference.policy import Saved, named_under
from policygrad.metrics.episodes import EpisodeTracker, Tally
from policygrad.settings import Decision
from policygrad.spaces.masks import MASK
from policygrad.to_policy.convert import agent_from, named_weights
from policygrad.training.scoring.best_policy import Best, EvaluationSchedule


class UpdateRecord(NamedTuple):
    steps: int
    metrics: dict[str, float | None]
    episodes: Tally


class Attempt(NamedTuple):
    """One or more sound updates that have not been kept yet, and where they lead."""

    records: list[UpdateRecord]
    state: TrainState
    env_state: Any
    examples: Arrays


@dataclasses.dataclass
class Progress:
    state: TrainState
    env_state: Any
    """The runner's. Python environments keep their own, and have None."""
    examples: Arrays
    """Some raw observations of the latest rollout."""
    episodes: EpisodeTracker = dataclasses.field(default_factory=EpisodeTracker)
    best: Best | None = None
    schedule: EvaluationSchedule = dataclasses.field(default_factory=EvaluationSchedule)
    steps: int = 0
    updates: int = 0
    lines: int = 0
    """The length of the metrics log."""
    uses_masks: bool = False
    demonstrated: int = 0
    """How many of the steps a controller played, for the policy to clone."""
    scoring_steps: int = 0
    """Those of closing evaluations, and of a controller's rehearsals."""
    decided: list[Decision] = dataclasses.field(default_factory=list)
    """The choices that were made while it trained."""

    def advance(self, attempt: Attempt) -> list[dict[str, Any]]:
        """Take the updates over, and give a line of metrics for each."""
        records, self.state, self.env_state, self.examples = attempt
        self.uses_masks |= MASK in self.examples
        rows = []
        for record in records:
            episodes = self.episodes.add(self.updates, record.episodes)
            self.updates, self.steps = self.updates + 1, self.steps + record.steps
            rows.append({"update": self.updates, "steps": self.steps, **episodes, **record.metrics})
        return rows

    def to_saved(self) -> Saved:
        """What a checkpoint holds besides its policy, which has the agent itself, and the replay."""
        tensors: HostArrays = {_key(path): np.asarray(x) for path, x in jax.tree.leaves_with_path(self._arrays())}
        if self.best:
            tensors |= {f"best/{name}": array for name, array in named_weights(self.best.agent).items()}
        header = {
            "updates": self.updates,
            "lines": self.lines,
            "demonstrated": self.demonstrated,
            "scoring_steps": self.scoring_steps,
            "decided": self.decided,
            "episodes": dataclasses.asdict(self.episodes),
            "schedule": self.schedule._asdict(),
            "best": self.best and {"steps": self.best.steps, "score": self.best.score, "terms": self.best.terms},
        }
        return tensors, header

    def restored(self, saved: Saved, algorithm: Algorithm) -> "Progress":
        """A checkpoint's contents, in the structure of this fresh progress."""
        (tensors, header), agent = saved, self.state.agent
        # A part that was turned on when resuming starts afresh.
        optional = {f"own/{name}" for part in algorithm.parts for name in part.own_state(agent)}

        def take(key: str, like: Any) -> Any:
            if key in optional - tensors.keys():
                return like
            if key not in tensors or tensors[key].shape != like.shape:
                raise BadInput(
                    f"The checkpoint does not fit this run's settings, code and environment ({key}). If you edited "
                    "any of them, undo that, or begin a new run."
                )
            return tensors[key].astype(like.dtype)

        agent = agent_from(algorithm, {name: take(name, like) for name, like in named_weights(agent).items()})
        arrays = jax.tree.map_with_path(lambda path, like: take(_key(path), like), self._arrays())
        return Progress(
            TrainState(agent, arrays["optimizer"], arrays["running_returns"], arrays["own"]),
            arrays["envs"],
            dict(named_under("example/", tensors)),
            EpisodeTracker.from_data(header["episodes"]),
            header["best"] and Best(agent_from(algorithm, named_under("best/", tensors)), **header["best"]),
            EvaluationSchedule(**header["schedule"]),
            header["steps"],
            header["updates"],
            header["lines"],
            header["policy"]["uses_masks"],
            header.get("demonstrated", 0),
            header.get("scoring_steps", 0),
            [Decision(*each) for each in header.get("decided", ())],
        )

    def _arrays(self) -> dict[str, Any]:
        _, optimizer, running_returns, own = self.state
        return {"optimizer": optimizer, "running_returns": running_returns, "own": own, "envs": self.env_state}


def _key(path: jax.tree_util.KeyPath) -> str:
    """Such as `own/target/actor.0.weight`. The paths within an environment's state are the user's names."""
    plain = jax.tree_util.keystr(path, simple=True, separator="/")
    return f"env/state{jax.tree_util.keystr(path[3:])}" if plain.startswith("envs/env/states") else plain
