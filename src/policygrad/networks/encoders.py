"""Encoders turn observations into features, which the actor and the critic share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector.utils import batch_space

from policygrad import runtime
from policygrad.arrays import Array, Arrays, HostArrays
from policygrad.errors import BadInput, describe
from policygrad.networks import cnn, module_state
from policygrad.networks.convolutions import with_fast_convolutions
from policygrad.networks.layers import Features, Module, OneHot, Parameter, Width, parameters_of
from policygrad.networks.normalizer import Normalizer, category_offsets
from policygrad.spaces import tree
from policygrad.spaces.observations import CATEGORIES, VECTOR, ImageLeaf, ObservationSpec

Normalizers = dict[str, Normalizer]


class Encoder(Module):
    """With `frames` above 1, every array of the observations has that many stacked after the batch axis."""

    spec: ObservationSpec
    frames: int

    @property
    def width(self) -> Width:
        raise NotImplementedError

    @property
    def activations(self) -> int:
        """About how many numbers one observation becomes on its way, to estimate memory."""
        raise NotImplementedError

    def apply(self, params: Arrays, normalizers: Normalizers, observations: Arrays) -> Features:
        raise NotImplementedError


@dataclass(frozen=True)
class StandardEncoder(Encoder):
    """Numbers pass through, categories are left for the next layer to look up, and each image has a CNN."""

    spec: ObservationSpec
    frames: int = 1

    @property
    def width(self) -> Width:
        dense = self.frames * self.spec.vector_size + sum(network.outputs for network in self._cnns)
        return Width(dense, self.frames * sum(self.spec.category_counts))

    @property
    def activations(self) -> int:
        return self.width.dense + sum(network.activations for network in self._cnns)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(*self._cnns)

    def apply(self, params: Arrays, normalizers: Normalizers, observations: Arrays) -> Features:
        features = Features(None)
        if self.spec.vector_size:
            features = Features(
                normalizers[VECTOR](observations[VECTOR]).reshape(-1, self.frames * self.spec.vector_size)
            )
        for image, network in zip(self.spec.images, self._cnns):
            pixels = _channels_last(observations[image.group], image)
            pixels = pixels.reshape(-1, network.height, network.width, network.channels)
            features = features.joined(network.apply(params, pixels, normalizers[image.group]))
        if not self.spec.category_counts:
            return features
        counts = self.frames * self.spec.category_counts
        indices = observations[CATEGORIES].reshape(-1, len(counts)) + category_offsets(counts)
        off, on = (jnp.tile(normalizers[CATEGORIES](value), self.frames) for value in (0.0, 1.0))
        return features._replace(categories=OneHot(indices, off, on))

    @cached_property
    def _cnns(self) -> list[cnn.CNN]:
        return [cnn.CNN(leaf.group, leaf.height, leaf.width, self.frames * leaf.channels) for leaf in self.spec.images]


class UserEncoder(Encoder):
    """The user's module: a callable pytree from one observation to a vector. Its parameters are trained."""

    def __init__(self, make: Callable[..., Any], name: str, spec: ObservationSpec, frames: int = 1) -> None:
        self.spec, self.frames, self._make, self._name = spec, frames, make, name
        runtime.platform()  # before the user's code starts JAX in another way
        self._space = spec.space if frames == 1 else batch_space(spec.space, frames)
        self._leaves, self._structure = self._flattened(0)
        self._shapes = {name: leaf.shape for name, leaf in self._leaves.items() if _is_real(leaf)}
        observation = tree.build(spec.space, (self._placeholder(leaf) for leaf in spec.leaves))
        try:
            trial = module_state.try_once(self._structure, self._leaves, observation)
        except Exception as error:
            raise BadInput(
                f"The network {name} fails on one observation of {self._space}: {describe(error)}. It takes no batch "
                "axis, key or state, so it can have no dropout or BatchNorm."
            ) from error
        if trial.changed:
            part = trial.changed[0].removeprefix("torso").lstrip(".")
            raise BadInput(
                f"The network {name} changes its {part} when it is called. It sees one observation at a time, and can "
                "keep no state. In place of BatchNorm, use LayerNorm."
            )
        output, self._constants = trial.output, trial.constants
        if len(getattr(output, "shape", ())) != 1:
            raise BadInput(f"The network {name} must return one vector of features, not {output}. Flatten it.")
        self._width = Width(output.shape[0])

    @property
    def width(self) -> Width:
        return self._width

    @property
    def activations(self) -> int:
        return 4 * self.frames * sum(leaf.size for leaf in self.spec.leaves)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {name: Parameter(shape) for name, shape in self._shapes.items()}

    def init(self, rng: np.random.Generator) -> HostArrays:
        leaves, _ = self._flattened(int(rng.integers(2**31)))
        return {name: np.asarray(leaves[name], np.float32) for name in self._shapes}

    def apply(self, params: Arrays, normalizers: Normalizers, observations: Arrays) -> Features:
        rows = {name: observations[name].reshape(-1, *like.shape) for name, like in self.spec.empty().items()}
        if self.spec.vector_size:
            rows[VECTOR] = normalizers[VECTOR](rows[VECTOR])
        for image in self.spec.images:
            shape = [1 if axis in image.axes else length for axis, length in enumerate(image.shape)]
            normalizer = Normalizer(*(part.reshape(shape) for part in normalizers[image.group]))
            rows[image.group] = normalizer(rows[image.group].astype(jnp.float32))
        leaves = (part.reshape(-1, *self._stacked(part.shape[1:])) for part in self.spec.split(rows))
        arrays = self._leaves | {name: self._as_made(name, params[name]) for name in self._shapes}
        module = jax.vmap(lambda observation: jax.tree.unflatten(self._structure, arrays.values())(observation))
        return Features(with_fast_convolutions(module, tree.build(self.spec.space, leaves)).astype(jnp.float32))

    def _as_made(self, name: str, weight: Array) -> Array:
        """Every real array is stored in float32. The module gets its own type back, and a constant no gradient."""
        dtype = self._leaves[name].dtype
        weight = weight.astype(dtype) if dtype.itemsize < 4 else weight
        return jax.lax.stop_gradient(weight) if name in self._constants else weight

    def _flattened(self, seed: int) -> tuple[dict[str, Any], Any]:
        try:
            with runtime.precisely():
                module = self._make(jax.random.key(seed), self._space)
        except Exception as error:
            raise BadInput(f"{self._name}(key, observation_space) raised {describe(error)}. Mend it first.") from error
        leaves, structure = jax.tree.flatten_with_path(module)
        if not callable(module) or (jax.tree_util.treedef_is_leaf(structure) and hasattr(module, "__dict__")):
            raise BadInput(
                f"{self._name} returned a {type(module).__name__}, whose weights JAX cannot see. Return a callable "
                "pytree, such as an Equinox module."
            )
        return {f"torso{jax.tree_util.keystr(path)}": leaf for path, leaf in leaves}, structure

    def _stacked(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape if self.frames == 1 else (self.frames, *shape)

    def _placeholder(self, leaf: Any) -> np.ndarray:
        return np.ones(self._stacked(leaf.shape), np.int32 if leaf.group == CATEGORIES else np.float32)


def _is_real(leaf: Any) -> bool:
    return (
        isinstance(leaf, jax.Array | np.ndarray)
        and jnp.issubdtype(leaf.dtype, jnp.floating)
        and math.prod(leaf.shape) > 0
    )


def _channels_last(images: Array, image: ImageLeaf) -> jax.Array:
    """Height and width come right after the batch, before any stacked frames."""
    return jnp.moveaxis(images, [axis - len(image.shape) for axis in image.axes], [1, 2])
