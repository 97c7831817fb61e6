"""Action heads: from features to the parameters of a distribution. An action with both kinds of entry has both."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays
from policygrad.networks.distributions import ILLEGAL
from policygrad.networks.layers import Features, Linear, Module, Parameter, Width, parameters_of
from policygrad.spaces.actions import ActionSpec

MIN_STD = 1e-4
# So small that the first policy ignores its input.
HEAD_GAIN = 0.01


class ActionHead(Module):
    def apply(self, params: Arrays, features: Features) -> Arrays:
        """What `Distribution.of` takes."""
        raise NotImplementedError


@dataclass(frozen=True)
class CategoricalHead(ActionHead):
    inputs: Width
    actions: ActionSpec

    @property
    def parameters(self) -> dict[str, Parameter]:
        return self._layer.parameters

    def apply(self, params: Arrays, features: Features) -> Arrays:
        return {"logits": self._layer.apply(params, features).reshape(-1, *self.actions.all_legal.shape)}

    @property
    def _layer(self) -> Linear:
        return Linear("actor.logits", self.inputs, self.actions.all_legal.size, HEAD_GAIN)


@dataclass(frozen=True)
class GaussianHead(ActionHead):
    """Softplus keeps a learned standard deviation positive."""

    inputs: Width
    entries: int
    std_kind: str
    """`shared`, `per_state` or `fixed`."""
    initial_std: float

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(self._mean, *([] if self.std_kind == "fixed" else [self._raw_std]))

    def apply(self, params: Arrays, features: Features) -> Arrays:
        mean = self._mean.apply(params, features)
        if self.std_kind == "fixed":
            return {"mean": mean, "std": np.full(self.entries, self.initial_std, np.float32)}
        raw = self._raw_std.apply(params, features if self.std_kind == "per_state" else Features(None))
        return {"mean": mean, "std": jnp.logaddexp(raw, 0) + MIN_STD}

    @property
    def _mean(self) -> Linear:
        return Linear("actor.mean", self.inputs, self.entries, HEAD_GAIN)

    @property
    def _raw_std(self) -> Linear:
        inverse_softplus = self.initial_std + math.log(-math.expm1(-self.initial_std))
        inputs = self.inputs if self.std_kind == "per_state" else Width(0)
        return Linear("actor.spread", inputs, self.entries, HEAD_GAIN, inverse_softplus)


def masked(logits: Array, mask: Array | None, actions: ActionSpec) -> Array:
    """Without a mask, only the padding of entries with fewer choices is illegal."""
    if mask is None and actions.all_legal.all():
        return logits
    return jnp.where(actions.all_legal if mask is None else mask, logits, ILLEGAL)
