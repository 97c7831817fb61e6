"""What encoders and heads are made of. Parameters have explicit names, which are also their keys in a stored run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays, HostArrays, Shape

RELU_GAIN = math.sqrt(2)


@jax.custom_jvp
def relu(x: Array) -> jax.Array:
    return jnp.maximum(x, 0)


# The result is kept for the next layer anyway. From its input, XLA would work the slope out again, and slowly.
relu.defjvps(lambda change, result, _: change * jnp.sign(result))
ACTIVATIONS: dict[str, Callable[[Array], jax.Array]] = {
    "tanh": jnp.tanh,
    "relu": relu,
    "leaky_relu": jax.nn.leaky_relu,
    "elu": jax.nn.elu,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
}


class Parameter(NamedTuple):
    """An orthogonal matrix times `gain`, or else `constant` throughout."""

    shape: Shape
    gain: float = 0.0
    constant: float = 0.0

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        if not self.gain:
            return np.full(self.shape, self.constant, np.float32)
        rows, columns = self.shape
        q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
        orthogonal = q * np.sign(np.diag(r))
        return (self.gain * (orthogonal if rows >= columns else orthogonal.T)).astype(np.float32)


class Module:
    """A piece of a network. It declares its parameters, so their number is known before any is made."""

    @property
    def parameters(self) -> dict[str, Parameter]:
        raise NotImplementedError

    def init(self, rng: np.random.Generator) -> HostArrays:
        return {name: parameter.draw(rng) for name, parameter in self.parameters.items()}


class OneHot(NamedTuple):
    """Standardised one-hot vectors that are never written out: `off` everywhere, but `on` at the `indices`."""

    indices: Array
    """`[batch, entry]`, among the values of all entries."""
    off: Array
    on: Array

    def times(self, table: Array) -> jax.Array:
        """The product with `table[value, output]`, as a lookup."""
        lifts = jnp.asarray((self.on - self.off)[:, None] * table)
        return self.off @ table + lifts.at[self.indices].get(mode="promise_in_bounds", wrap_negative_indices=False).sum(
            1
        )


class Features(NamedTuple):
    """A layer's input. Either part may be missing."""

    dense: Array | None
    categories: OneHot | None = None

    def joined(self, more: Array) -> "Features":
        return self._replace(dense=more if self.dense is None else jnp.concatenate([self.dense, more], axis=1))

    def followed_by(self, more: "Features") -> "Features":
        """Two batches as one."""
        dense, categories = self
        if dense is not None and more.dense is not None:
            dense = jnp.concatenate([dense, more.dense])
        if categories is not None and more.categories is not None:
            categories = categories._replace(indices=jnp.concatenate([categories.indices, more.categories.indices]))
        return Features(dense, categories)

    def written_out(self) -> Array:
        parts = [] if self.dense is None else [self.dense]
        if self.categories is not None:
            parts.append(self.categories.times(jnp.eye(len(self.categories.on))))
        return jnp.concatenate(parts, axis=1)


class Width(NamedTuple):
    """Of some `Features`."""

    dense: int
    categories: int = 0


@dataclass(frozen=True)
class Linear(Module):
    name: str
    inputs: Width
    outputs: int
    gain: float = RELU_GAIN
    bias: float = 0.0

    @property
    def parameters(self) -> dict[str, Parameter]:
        matrices = {
            f"{self.name}.{kind}": Parameter((rows, self.outputs), self.gain * math.sqrt(rows / sum(self.inputs)))
            for kind, rows in zip(("weight", "table"), self.inputs)
            if rows
        }
        return matrices | {f"{self.name}.bias": Parameter((self.outputs,), constant=self.bias)}

    def apply(self, params: Arrays, features: Features) -> Array:
        """`[batch, outputs]`."""
        total = params[f"{self.name}.bias"]
        if features.dense is not None:
            total = features.dense @ params[f"{self.name}.weight"] + total
        if features.categories is not None:
            total = features.categories.times(params[f"{self.name}.table"]) + total
        return total


@dataclass(frozen=True)
class LayerNorm(Module):
    name: str
    width: int

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {
            f"{self.name}.scale": Parameter((self.width,), constant=1),
            f"{self.name}.shift": Parameter((self.width,)),
        }

    def apply(self, params: Arrays, x: Array) -> Array:
        centred = x - x.mean(axis=1, keepdims=True)
        standard = centred * jax.lax.rsqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5)
        return standard * params[f"{self.name}.scale"] + params[f"{self.name}.shift"]


def parameters_of(*parts: Module) -> dict[str, Parameter]:
    return {name: parameter for part in parts for name, parameter in part.parameters.items()}
