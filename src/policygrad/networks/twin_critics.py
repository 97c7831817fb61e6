"""An actor with two critics of its continuous actions.

                                          +-> actor's MLP -> Gaussian head -> tanh -> action
observations -> [frame stack] -> encoder -+                                             |
                                          +-> two Q networks <--------------------------+
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp

from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import ActorCritic
from policygrad.networks.distributions import SquashedGaussian
from policygrad.networks.layers import Features, Module, Parameter, Width
from policygrad.networks.mlp import MLP
from policygrad.networks.q_network import QNetwork
from policygrad.settings import Settings
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.observations import ObservationSpec

LOG_TEMPERATURE = "actor.log_temperature"


@dataclasses.dataclass(frozen=True)
class Temperature(Module):
    """The price of entropy. It is kept with the policy, so that a run which starts from this one has it too."""

    initial: float

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {LOG_TEMPERATURE: Parameter((1,), constant=math.log(self.initial))}


@dataclasses.dataclass(frozen=True)
class TwinCritics(ActorCritic):
    critics: tuple[QNetwork, ...]
    temperature: Temperature

    @classmethod
    def build(
        cls,
        settings: Settings,
        observations: ObservationSpec,
        actions: ActionSpec,
        make_encoder: Callable[..., Any] | None = None,
    ) -> Self:
        plain = ActorCritic.build(settings, observations, actions, make_encoder)
        inputs = Width(plain.encoder.width.dense + actions.continuous_size, plain.encoder.width.categories)
        hidden = settings.hidden if settings.critic_hidden is None else settings.critic_hidden
        bodies = [MLP(f"critic.q{twin}", inputs, hidden, settings.activation, settings.layer_norm) for twin in (1, 2)]
        critics = tuple(QNetwork(body, settings.batch_norm) for body in bodies)
        temperature = Temperature(settings.initial_temperature)
        return cls(
            actions,
            plain.encoder,
            None,
            plain.actor,
            None,
            plain.heads,
            plain.normalize_observations,
            critics,
            temperature,
        )

    def policy(self, params: Arrays, features: Features) -> SquashedGaussian:
        (head,) = self.heads
        return SquashedGaussian(**head.apply(params, self.actor.apply(params, features)))

    def q_values(
        self, params: Arrays, features: Features, actions: Array, learning: bool = False
    ) -> tuple[Array, Arrays]:
        """`[twin, batch]`, and the moments that `QNetwork.apply` gives."""
        values, moments = zip(*(critic.apply(params, features, actions, learning) for critic in self.critics))
        return jnp.stack(values), moments[0] | moments[1]

    @property
    def activations(self) -> int:
        return super().activations + 4 * sum(self.critics[0].body.hidden)

    @property
    def _parts(self) -> list[Module]:
        return [self.encoder, self.actor, *self.heads, self.temperature, *self.critics]

    def _is_critics(self, name: str) -> bool:
        """The critics train the encoder, since the actor's gradient is too weak and noisy to teach it anything."""
        return not name.startswith("actor.")
