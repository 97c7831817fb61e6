"""Everything that changes during a run, and the keys under which a checkpoint holds it."""

import dataclasses
from typing import Any

import jax
import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.state import AdamState, TrainState
from policygrad.arrays import Array, HostArrays
from policygrad.collect.acting import agent_from, named_weights
from policygrad.collect.compiled import CompiledState
from policygrad.errors import BadInput
from policygrad.inference.policy import Saved, named_under
from policygrad.metrics.episodes import EpisodeTracker
from policygrad.networks.actor_critic import FlatParams
from policygrad.settings import Decision
from policygrad.training.scoring.best_policy import Best, Schedule


@dataclasses.dataclass
class Progress:
    state: TrainState
    runner_state: CompiledState | None
    episodes: EpisodeTracker
    examples: HostArrays
    """Some raw observations of the latest rollout."""
    best: Best | None = None
    schedule: Schedule = dataclasses.field(default_factory=Schedule)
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

    def to_saved(self, algorithm: Algorithm) -> Saved:
        """What a checkpoint holds besides its policy, which has the agent itself, and the buffer."""
        optimizer = self.state.optimizer
        entries = {"adam/count": optimizer.steps, "adam/mean": optimizer.mean, "adam/square": optimizer.square}
        entries |= {"running_returns": self.state.running_returns}
        entries |= {f"own/{name}": value for name, value in self.state.own.items()}
        tensors: HostArrays = {}
        for key, value in entries.items():
            if isinstance(value, FlatParams):
                named = algorithm.network.unpack(FlatParams(*map(np.asarray, value)))
                tensors |= {f"{key}/{name}": np.asarray(array) for name, array in named.items()}
            else:
                tensors[key] = np.asarray(value)
        if self.runner_state:
            tensors |= {key: np.asarray(leaf) for key, leaf in _runner_leaves(self.runner_state).items()}
        if self.best:
            tensors |= {f"best/{name}": array for name, array in named_weights(algorithm, self.best.agent).items()}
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
        tensors, header = saved

        def take(key: str, like: Any) -> Any:
            if isinstance(like, FlatParams):
                named = algorithm.network.unpack(like)
                return algorithm.network.pack({name: take(f"{key}/{name}", part) for name, part in named.items()})
            if key not in tensors or tensors[key].shape != like.shape:
                raise BadInput(
                    f"The checkpoint does not fit this run's settings, network and environment ({key}). If you edited "
                    "any of them, undo that, or begin a new run."
                )
            return tensors[key].astype(like.dtype)

        fresh, weights = self.state, named_weights(algorithm, self.state.agent)
        state = TrainState(
            agent_from(algorithm, {name: take(name, like) for name, like in weights.items()}),
            AdamState(*map(take, ("adam/count", "adam/mean", "adam/square"), fresh.optimizer)),
            take("running_returns", fresh.running_returns),
            {name: take(f"own/{name}", like) for name, like in fresh.own.items()},
        )
        runner_state = None
        if self.runner_state:
            leaves = [take(key, like) for key, like in _runner_leaves(self.runner_state).items()]
            runner_state = jax.tree.unflatten(jax.tree.structure(self.runner_state), leaves)
        return Progress(
            state,
            runner_state,
            EpisodeTracker.from_data(header["episodes"]),
            named_under("example/", tensors),
            header["best"] and Best(agent_from(algorithm, named_under("best/", tensors)), **header["best"]),
            Schedule(**header["schedule"]),
            header["steps"],
            header["updates"],
            header["lines"],
            header["policy"]["uses_masks"],
            header.get("demonstrated", 0),
            header.get("scoring_steps", 0),
            [Decision(*each) for each in header.get("decided", ())],
        )


def _runner_leaves(state: CompiledState) -> dict[str, Array]:
    """In the order of the tree's leaves. The paths within an environment's state are the user's own names."""
    states = {f"env/state{jax.tree_util.keystr(path)}": x for path, x in jax.tree.leaves_with_path(state.env.states)}
    memory = {f"env/{name}": state.memory[name] for name in sorted(state.memory)}
    return states | {"env/episode_steps": state.env.episode_steps} | memory
