"""A critic of continuous actions, Q(s, a)."""

from dataclasses import dataclass
from functools import cached_property

from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import VALUE_GAIN
from policygrad.networks.batch_norm import BatchNorm
from policygrad.networks.layers import ACTIVATIONS, Features, Linear, Module, Parameter, parameters_of
from policygrad.networks.mlp import MLP


@dataclass(frozen=True)
class QNetwork(Module):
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
            if self.batch_norm and learning:
                sums, own_moments = self._batch_norms[index].by_own_moments(params, sums)
                moments |= own_moments
            elif self.batch_norm:
                sums = self._batch_norms[index].apply(params, sums)
            features = Features(ACTIVATIONS[self.body.activation](sums))
        return self._output.apply(params, features)[:, 0], moments

    @cached_property
    def _batch_norms(self) -> list[BatchNorm]:
        widths = self.body.hidden if self.batch_norm else ()
        return [BatchNorm(f"{self.body.name}.{index}", width) for index, width in enumerate(widths)]

    @property
    def _output(self) -> Linear:
        return Linear(f"{self.body.name}.value", self.body.width, 1, VALUE_GAIN)
