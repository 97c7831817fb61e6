"""A critic of continuous actions, Q(s, a)."""

from dataclasses import dataclass
from functools import cached_property

import jax

from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import VALUE_GAIN
from policygrad.networks.layers import ACTIVATIONS, Features, Linear, Parameter, Part, parameters_of
from policygrad.networks.mlp import MLP


@dataclass(frozen=True)
class BatchNorm(Part):
    """Its `mean` and `variance` are kept with the parameters. No gradient moves them: the algorithm does."""

    name: str
    width: int

    @property
    def parameters(self) -> dict[str, Parameter]:
        constants = {"gain": 1, "offset": 0, "mean": 0, "variance": 1}
        return {f"{self.name}.{kind}": Parameter((self.width,), constant=value) for kind, value in constants.items()}

    def moments(self, x: Array) -> Arrays:
        mean = x.mean(axis=0)
        return {f"{self.name}.mean": mean, f"{self.name}.variance": ((x - mean) ** 2).mean(axis=0)}

    def apply(self, params: Arrays, x: Array) -> Array:
        factor = params[f"{self.name}.gain"] * jax.lax.rsqrt(params[f"{self.name}.variance"] + 1e-5)
        return (x - params[f"{self.name}.mean"]) * factor + params[f"{self.name}.offset"]


@dataclass(frozen=True)
class QNetwork(Part):
    body: MLP
    batch_norm: bool

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(self.body, *self._batch_norms, self._output)

    def apply(self, params: Arrays, features: Features, actions: Array, learning: bool = False) -> tuple[Array, Arrays]:
        """The values `[batch]`. While `learning`, it is normalised by the batch's own moments, and gives those too."""
        features = features.joined(actions)
        moments: Arrays = {}
        for index in range(len(self.body.hidden)):
            sums = self.body.sums(params, features, index)
            if self.batch_norm:
                moments |= self._batch_norms[index].moments(sums) if learning else {}
                sums = self._batch_norms[index].apply(params | moments, sums)
            features = Features(ACTIVATIONS[self.body.activation](sums))
        return self._output.apply(params, features)[:, 0], moments

    def unit_weights(self, params: Arrays) -> Arrays:
        """Each batch-normalised unit's weights, at length 1. Their length changes nothing but the size of a step.

        Left alone they grow, and learning slows as a run goes on.
        """
        scaled: Arrays = {}
        for norm in self._batch_norms:
            names = [name for name in (f"{norm.name}.weight", f"{norm.name}.table") if name in params]
            factor = jax.lax.rsqrt(sum((params[name] ** 2).sum(axis=0) for name in names))
            scaled |= {name: params[name] * factor for name in names}
        return scaled

    @cached_property
    def _batch_norms(self) -> list[BatchNorm]:
        widths = self.body.hidden if self.batch_norm else ()
        return [BatchNorm(f"{self.body.name}.{index}", width) for index, width in enumerate(widths)]

    @property
    def _output(self) -> Linear:
        return Linear(f"{self.body.name}.value", self.body.width, 1, VALUE_GAIN)
