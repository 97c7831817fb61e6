"""The multilayer perceptron."""

from dataclasses import dataclass
from functools import cached_property

from policygrad.arrays import Array, Arrays
from policygrad.networks.layers import ACTIVATIONS, Features, LayerNorm, Linear, Module, Parameter, Width, parameters_of


@dataclass(frozen=True)
class MLP(Module):
    name: str
    inputs: Width
    hidden: tuple[int, ...]
    activation: str
    layer_norm: bool = False

    @property
    def width(self) -> Width:
        return Width(self.hidden[-1]) if self.hidden else self.inputs

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(*self._layers, *self._norms)

    def apply(self, params: Arrays, features: Features) -> Features:
        for index in range(len(self.hidden)):
            features = Features(ACTIVATIONS[self.activation](self.sums(params, features, index)))
        return features

    def sums(self, params: Arrays, features: Features, index: int) -> Array:
        """One layer, up to its activation."""
        sums = self._layers[index].apply(params, features)
        return self._norms[index].apply(params, sums) if self.layer_norm else sums

    @cached_property
    def _layers(self) -> list[Linear]:
        inputs = [self.inputs, *map(Width, self.hidden)]
        return [Linear(f"{self.name}.{index}", inputs[index], width) for index, width in enumerate(self.hidden)]

    @cached_property
    def _norms(self) -> list[LayerNorm]:
        return [LayerNorm(layer.name, layer.outputs) for layer in self._layers if self.layer_norm]
