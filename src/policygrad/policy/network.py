"""The actor and the critic: small multilayer perceptrons, each stored as one flat vector."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from policygrad.policy.actions import ActionCodec, Choices
from policygrad.policy.distributions import ILLEGAL, Categorical, Gaussian
from policygrad.settings import Settings

Array = Any
Weights = dict[str, Array]
MIN_SPREAD = 1e-4


class Parameters(NamedTuple):
    """A shared trunk counts as the actor's."""

    actor: Array
    critic: Array


@dataclass(frozen=True)
class Network:
    """The shape of both networks. Weights are `[outputs, inputs]`, and layers keep the batch last."""

    inputs: int
    hidden: tuple[int, ...]
    activation: str
    shared_trunk: bool
    head: str
    """`categorical`, `gaussian`, or `q` for action values."""
    choices: tuple[int, ...]
    """How many values each entry of an action takes; 1 for a Gaussian."""
    spread: str = "none"
    fixed_spread: float = 0.0

    @classmethod
    def of(cls, settings: Settings, inputs: int, actions: ActionCodec) -> "Network":
        body = (inputs, settings.hidden, settings.activation, settings.shared_trunk)
        if isinstance(actions, Choices):
            return cls(*body, "q" if settings.algo == "dqn" else "categorical", tuple(actions.counts.tolist()))
        fixed_spread = settings.initial_spread if settings.spread == "fixed" else 0.0
        return cls(*body, "gaussian", (1,) * actions.entries, settings.spread, fixed_spread)

    @cached_property
    def action_shape(self) -> tuple[int, ...]:
        """The shape of one sample's logits or mean, and of its noise."""
        return (len(self.choices),) if self.head == "gaussian" else (len(self.choices), max(self.choices))

    @cached_property
    def shapes(self) -> Parameters:
        widths = [self.inputs, *self.hidden]
        actor = dict(_layer_shapes("actor", widths, math.prod(self.action_shape)))
        if self.spread == "per_state":
            actor["spread.weight"] = (len(self.choices), widths[-1])
        if self.spread in ("shared", "per_state"):
            actor["spread.bias"] = (len(self.choices), 1)
        return Parameters(actor, dict(_layer_shapes("critic", widths[-1:] if self.shared_trunk else widths, 1)))

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for shapes in self.shapes for shape in shapes.values())

    def initial(self, rng: np.random.Generator, spread: float) -> Parameters:
        """Orthogonal layers, with a last one so small that the first policy ignores its input."""
        gains = {"actor.out.weight": 0.01, "spread.weight": 0.01, "critic.out.weight": 0.1}
        weights = {
            name: _orthogonal(rng, shape) * gains.get(name, math.sqrt(2)) if "weight" in name else np.zeros(shape)
            for name, shape in (self.shapes.actor | self.shapes.critic).items()
        }
        if "spread.bias" in weights:
            weights["spread.bias"] += spread + math.log(-math.expm1(-spread))  # the inverse of softplus
        return self.pack({name: array.astype(np.float32) for name, array in weights.items()})

    def unpack(self, parameters: Parameters) -> Weights:
        weights = {}
        for vector, shapes in zip(parameters, self.shapes):
            start = 0
            for name, shape in shapes.items():
                weights[name] = vector[start : (start := start + math.prod(shape))].reshape(shape)
        return weights

    def pack(self, weights: Weights, xp: Any = np) -> Parameters:
        return Parameters(*(xp.concatenate([weights[name].ravel() for name in shapes]) for shapes in self.shapes))

    def trunk(self, weights: Weights, features: Array, xp: Any = np, owner: str = "actor") -> Array:
        """The last hidden layer, `[width, batch]`, for features `[batch, inputs]`."""
        layer = features.T
        for weight, bias in self._hidden_names[owner]:
            layer = xp.dot(weights[weight], layer) + weights[bias]  # NumPy starts `dot` sooner than `@`
            layer = xp.tanh(layer) if self.activation == "tanh" else xp.where(layer > 0, layer, 0)
        return layer

    def distribution(self, weights: Weights, features: Array, masks: Array | None = None, xp: Any = np) -> Any:
        """For a `q` head, the logits are each choice's advantage."""
        trunk = self.trunk(weights, features, xp)
        outputs = xp.dot(weights["actor.out.weight"], trunk) + weights["actor.out.bias"]
        if self.head == "gaussian":
            return Gaussian(outputs, self._spread(weights, trunk, xp), xp)
        logits = outputs.reshape(*self.action_shape, -1)
        if self.head == "q":
            logits = logits - logits.mean(axis=1, keepdims=True)
        legal = self._padding if masks is None else masks.T.reshape(logits.shape)
        return Categorical(logits if legal is None else xp.where(legal, logits, ILLEGAL), xp)

    def critic(self, weights: Weights, features: Array, xp: Any = np) -> Array:
        trunk = self.trunk(weights, features, xp, "actor" if self.shared_trunk else "critic")
        return (weights["critic.out.weight"] @ trunk + weights["critic.out.bias"])[0]

    def value(self, weights: Weights, features: Array, masks: Array | None = None, xp: Any = np) -> Array:
        """The critic's value; for a `q` head, that of the best legal action."""
        value = self.critic(weights, features, xp)
        if self.head == "q":
            return value + self.distribution(weights, features, masks, xp).logits.max(axis=1).sum(axis=0)
        return value

    def _spread(self, weights: Weights, trunk: Array, xp: Any) -> Array:
        if self.spread == "fixed":
            return np.float32(self.fixed_spread)
        raw = weights["spread.bias"] + (weights["spread.weight"] @ trunk if self.spread == "per_state" else 0)
        return xp.logaddexp(raw, 0) + MIN_SPREAD

    @cached_property
    def _hidden_names(self) -> dict[str, list[tuple[str, str]]]:
        layers = range(len(self.hidden))
        return {owner: [(f"{owner}.{i}.weight", f"{owner}.{i}.bias") for i in layers] for owner in Parameters._fields}

    @cached_property
    def _padding(self) -> np.ndarray | None:
        real = np.arange(max(self.choices)) < np.array(self.choices)[:, None]
        return None if real.all() else real[:, :, None]


def _layer_shapes(owner: str, widths: list[int], outputs: int) -> Iterator[tuple[str, tuple[int, int]]]:
    names = [*range(len(widths) - 1), "out"]
    for name, (fan_in, fan_out) in zip(names, itertools.pairwise([*widths, outputs])):
        yield f"{owner}.{name}.weight", (fan_out, fan_in)
        yield f"{owner}.{name}.bias", (fan_out, 1)


def _orthogonal(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q = q * np.sign(np.diag(r))
    return q if shape[0] >= shape[1] else q.T
