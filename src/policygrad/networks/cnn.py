"""A small convolutional network, sized for a laptop's CPU.

A large image is first cut into square patches, so that at most about 12 x 12 places remain, and each patch is
embedded. One 3 x 3 convolution follows, and its whole map goes to a dense layer with no pooling. Each channel's
position passes them by, so that nearby places count as alike from the start.

The layers are products over patches, which XLA differentiates faster on a CPU than its convolutions.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays
from policygrad.networks.layers import Features, Linear, Module, Parameter, Width, parameters_of, relu
from policygrad.networks.normalizer import Normalizer

MOST_PLACES = 12 * 12
WINDOW, FILTERS, FEATURES = 3, 16, 128


@dataclass(frozen=True)
class CNN(Module):
    name: str
    height: int
    width: int
    channels: int

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(*([self._embedding] if self._patch > 1 else []), self._convolution, self._dense)

    @property
    def outputs(self) -> int:
        return FEATURES + 2 * self._depth

    @property
    def activations(self) -> int:
        """About how many numbers one image becomes on its way."""
        return self.height * self.width * self.channels + math.prod(self._places) * self._convolution.inputs.dense

    def apply(self, params: Arrays, images: Array, normalizer: Normalizer) -> jax.Array:
        """Raw `[batch, height, width, channel]` to `[batch, outputs]`."""
        patches = self._patches(images).astype(jnp.float32)
        pixels = patches.shape[-1] // len(normalizer.center)
        normalizer = Normalizer(*(jnp.tile(part, pixels) for part in normalizer))
        if self._patch == 1:
            grid = normalizer(patches)
        else:  # scaling the few weights costs a third less than scaling every pixel
            weight, bias = f"{self._embedding.name}.weight", f"{self._embedding.name}.bias"
            scaled = params[weight] * normalizer.scale[:, None]
            grid = _at_each_place(
                self._embedding, {weight: scaled, bias: params[bias] - normalizer.center @ scaled}, patches
            )
        whereabouts = self._whereabouts(grid)
        rows, columns = self._places
        shifted = [
            grid[:, y : y + rows, x : x + columns] for y in range(self._window[0]) for x in range(self._window[1])
        ]
        grid = _at_each_place(self._convolution, params, jnp.concatenate(shifted, axis=-1))
        dense = relu(self._dense.apply(params, Features(grid.reshape(-1, rows * columns * FILTERS))))
        return jnp.concatenate([dense, whereabouts], axis=1)

    def _whereabouts(self, grid: Array) -> Array:
        """Each channel's first moments: for a lone thing, its row and column. An even background adds nothing."""
        places = math.prod(self._grid)
        coordinates = np.stack(np.meshgrid(*(np.linspace(-1, 1, length) for length in self._grid), indexing="ij"))
        weights = (coordinates.reshape(2, places).T * 2 / math.sqrt(places)).astype(np.float32)
        channels_first = grid.reshape(-1, places, self._depth).transpose(0, 2, 1)
        return (channels_first.reshape(-1, places) @ weights).reshape(-1, 2 * self._depth)

    def _patches(self, images: Array) -> Array:
        """`[batch, row, column, pixel x channel]`."""
        (rows, columns), side = self._grid, self._patch
        if side == 1:
            return images
        if (rows * side, columns * side) != (self.height, self.width):
            images = jnp.pad(images, [(0, 0), (0, rows * side - self.height), (0, columns * side - self.width), (0, 0)])
        lines = images.reshape(-1, rows, side, columns, side * self.channels)
        return lines.transpose(0, 1, 3, 2, 4).reshape(-1, rows, columns, side * side * self.channels)

    @cached_property
    def _patch(self) -> int:
        side = 1
        while math.ceil(self.height / side) * math.ceil(self.width / side) > MOST_PLACES:
            side *= 2
        return side

    @property
    def _grid(self) -> tuple[int, int]:
        return math.ceil(self.height / self._patch), math.ceil(self.width / self._patch)

    @property
    def _depth(self) -> int:
        return FILTERS if self._patch > 1 else self.channels

    @property
    def _window(self) -> list[int]:
        return [min(WINDOW, length) for length in self._grid]

    @property
    def _places(self) -> list[int]:
        return [length - window + 1 for length, window in zip(self._grid, self._window)]

    @property
    def _embedding(self) -> Linear:
        return Linear(f"{self.name}.patch", Width(self._patch**2 * self.channels), FILTERS)

    @property
    def _convolution(self) -> Linear:
        return Linear(f"{self.name}.convolution", Width(math.prod(self._window) * self._depth), FILTERS)

    @property
    def _dense(self) -> Linear:
        return Linear(f"{self.name}.dense", Width(math.prod(self._places) * FILTERS), FEATURES)


def _at_each_place(layer: Linear, params: Arrays, grid: Array) -> jax.Array:
    sums = layer.apply(params, Features(grid.reshape(-1, grid.shape[-1])))
    return relu(sums).reshape(-1, *grid.shape[1:3], layer.outputs)
