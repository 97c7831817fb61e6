"""Additions that any algorithm can take. Each changes what an update is given, and knows nothing of the others."""

from typing import Any, Protocol

from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.state import Experience, TrainState
from policygrad.networks.actor_critic import ActorCritic, Agent


class Part(Protocol):
    def own_state(self, agent: Agent) -> dict[str, Any]:
        """Its entries in `TrainState.own`."""

    def before_update(
        self, network: ActorCritic, state: TrainState, experience: Experience, hyper: Hyperparams
    ) -> tuple[TrainState, Experience, Hyperparams]: ...
