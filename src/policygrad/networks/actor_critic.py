"""The whole network, and its one forward pass.

observations -> [frame stack] -> encoder -> [GRU] -+-> actor's MLP  -> action heads
                                                   +-> critic's MLP -> value
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from policygrad.arrays import Array, Arrays, HostArrays
from policygrad.networks.distributions import Distribution
from policygrad.networks.encoders import Encoder, Normalizers, StandardEncoder, UserEncoder
from policygrad.networks.heads import ActionHead, CategoricalHead, GaussianHead, masked
from policygrad.networks.layers import Features, Linear, Module, Parameter, parameters_of
from policygrad.networks.memory import GRU, FrameStack
from policygrad.networks.mlp import MLP
from policygrad.networks.normalizer import RETURNS, Normalizer, Statistics, empty_statistics
from policygrad.settings import Settings
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import ObservationSpec

VALUE_GAIN = 0.1


class Agent(NamedTuple):
    """All that a forward pass needs."""

    params: Arrays
    """By name, such as `actor.0.weight`."""
    statistics: Statistics
    """Those of the normalisers."""


class Outputs(NamedTuple):
    heads: Arrays
    """The distribution's parameters, with illegal choices masked."""
    value: Array
    memory: Arrays
    """For the next step, but for the action that will be drawn."""
    raw_heads: Arrays
    """Before the mask."""
    actor_features: Features

    @property
    def distribution(self) -> Distribution:
        return Distribution.of(self.heads)


@dataclass(frozen=True)
class ActorCritic:
    actions: ActionSpec
    encoder: Encoder
    gru: GRU | None
    actor: MLP
    critic: MLP | None
    """None where it shares the actor's layers."""
    heads: tuple[ActionHead, ...]
    normalize_observations: bool

    @classmethod
    def build(
        cls,
        settings: Settings,
        observations: ObservationSpec,
        actions: ActionSpec,
        make_encoder: Callable[..., Any] | None = None,
    ) -> "ActorCritic":
        """`make_encoder` is the user's function, where `settings.network` names one."""
        encoder: Encoder = StandardEncoder(observations, settings.frames)
        if make_encoder:
            encoder = UserEncoder(make_encoder, settings.network, observations, settings.frames)
        gru = GRU(encoder.width, actions, settings.memory_size) if settings.memory == "gru" else None
        shared, layers = (gru or encoder).width, (settings.activation, settings.layer_norm)
        actor = MLP("actor", shared, settings.hidden, *layers)
        critic_hidden = settings.hidden if settings.critic_hidden is None else settings.critic_hidden
        critic = None if settings.shared_trunk else MLP("critic", shared, critic_hidden, *layers)
        heads: list[ActionHead] = [CategoricalHead(actor.width, actions)] if actions.counts else []
        if actions.continuous_size:
            heads.append(GaussianHead(actor.width, actions.continuous_size, settings.spread, settings.initial_spread))
        return cls(actions, encoder, gru, actor, critic, tuple(heads), settings.normalize_observations)

    @property
    def observations(self) -> ObservationSpec:
        return self.encoder.spec

    def apply(self, agent: Agent, inputs: Arrays, length: int = 1) -> Outputs:
        """`inputs` are observations, memory and any mask, `[batch, ...]`.

        With a `length`, the batch is that many steps of several sequences, time first, and the GRU runs along them.
        """
        params, (features, memory) = agent.params, self.features(agent, inputs, length)
        actor_features = self.actor.apply(params, features)
        raw_heads = {name: x for head in self.heads for name, x in head.apply(params, actor_features).items()}
        heads = dict(raw_heads)
        if "logits" in heads:
            heads["logits"] = masked(heads["logits"], inputs.get(MASK), self.actions)

        critic_features = self.critic.apply(params, features) if self.critic else actor_features
        value = self._value_layer.apply(params, critic_features)[:, 0]
        return Outputs(heads, value, memory, raw_heads, actor_features)

    def features(self, agent: Agent, inputs: Arrays, length: int = 1) -> tuple[Features, Arrays]:
        """What the actor and the critic both start from, and the next memory."""
        observations, memory = self._stack.apply(inputs) if self._stack else (inputs, {})
        features = self.encoder.apply(agent.params, self._normalizers(agent.statistics), observations)
        return self.gru.apply(agent.params, features, inputs, length) if self.gru else (features, memory)

    def initial_memory(self) -> HostArrays:
        """For one episode, with no batch axis."""
        holder = self.gru or self._stack
        return dict(sorted(holder.initial_state().items())) if holder else {}

    def next_memory(self, outputs: Outputs, actions: Arrays) -> Arrays:
        return outputs.memory | (self.gru.remember(actions) if self.gru else {})

    def init(self, rng: np.random.Generator) -> Agent:
        params = {name: np.asarray(x, np.float32) for part in self._parts for name, x in part.init(rng).items()}
        return Agent(dict(params), empty_statistics(self.observations))

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(*self._parts)

    @property
    def size(self) -> int:
        return sum(math.prod(parameter.shape) for parameter in self.parameters.values())

    @property
    def activations(self) -> int:
        """About how many numbers one sample becomes on its way."""
        hidden = sum(self.actor.hidden) + (sum(self.critic.hidden) if self.critic else 0)
        return self.encoder.activations + hidden + self.actions.outputs + (10 * self.gru.size if self.gru else 0)

    def by_group(self, params: Arrays) -> dict[str, Arrays]:
        """The `actor`'s and the `critic`'s, which have a learning rate each. What they share is the actor's."""
        groups: dict[str, Arrays] = {"actor": {}, "critic": {}}
        for name, array in params.items():
            groups["critic" if self._is_critics(name) else "actor"][name] = array
        return groups

    def _is_critics(self, name: str) -> bool:
        return name.startswith("critic.")

    def _normalizers(self, statistics: Statistics) -> Normalizers:
        features = {name: stats for name, stats in statistics.items() if name != RETURNS}
        if self.normalize_observations:
            return {name: Normalizer.of(stats) for name, stats in features.items()}
        byte_images = [leaf.group for leaf in self.observations.images if leaf.dtype == np.uint8]
        return {
            name: Normalizer.fixed(len(stats.mean), 1 / 255 if name in byte_images else 1)
            for name, stats in features.items()
        }

    @cached_property
    def _stack(self) -> FrameStack | None:
        return FrameStack(self.observations, self.encoder.frames) if self.encoder.frames > 1 else None

    @property
    def _value_layer(self) -> Linear:
        return Linear("critic.value", (self.critic or self.actor).width, 1, VALUE_GAIN)

    @property
    def _parts(self) -> list[Module]:
        parts = self.encoder, self.gru, self.actor, *self.heads, self.critic, self._value_layer
        return [part for part in parts if part]
