"""After a teacher's actions have been cloned, ease into the algorithm, so that its first updates do not undo that."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.state import Experience, TrainState
from policygrad.networks.actor_critic import ActorCritic, Agent

# The weight of the teacher falls by a factor of e in this many times the demonstrated steps.
ANCHOR_LIFETIME = 1.5


@dataclass(frozen=True)
class Imitation:
    """A policy gradient's steps grow from nothing, while the critic gets used to the clone.

    Action values stay too rough to choose by for much longer. So an algorithm that `follows_values` is given the clone
    as a teacher to stay near.
    """

    follows_values: bool

    def own_state(self, agent: Agent) -> dict[str, Any]:
        return {"clone": agent.params} if self.follows_values else {}

    def before_update(
        self, network: ActorCritic, state: TrainState, experience: Experience, hyper: Hyperparams
    ) -> tuple[TrainState, Experience, Hyperparams]:
        since = hyper["step"] / hyper["demonstrated"] - 1
        if self.follows_values:
            teacher = state.agent._replace(params=state.own["clone"])
            return state, experience._replace(teacher=teacher), hyper | {"anchor": jnp.exp(-since / ANCHOR_LIFETIME)}
        return state, experience, hyper | {name: hyper[name] * jnp.minimum(since, 1) for name in ("actor_lr", "max_kl")}
