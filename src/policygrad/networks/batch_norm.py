"""Batch normalisation, for SAC's critics."""

from dataclasses import dataclass

import jax

from policygrad.arrays import Array, Arrays
from policygrad.networks.layers import Module, Parameter

EPSILON = 1e-5


@dataclass(frozen=True)
class BatchNorm(Module):
    """Its `mean` and `variance` are kept with the parameters. No gradient moves them: the algorithm does."""

    name: str
    width: int

    @property
    def parameters(self) -> dict[str, Parameter]:
        constants = {"gain": 1, "offset": 0, "mean": 0, "variance": 1}
        return {f"{self.name}.{kind}": Parameter((self.width,), constant=value) for kind, value in constants.items()}

    def apply(self, params: Arrays, x: Array) -> Array:
        return _normalised(x, *(params[name] for name in self.parameters))

    def by_own_moments(self, params: Arrays, x: Array) -> tuple[Array, Arrays]:
        """Also gives those moments."""
        gain, offset, mean, variance = self.parameters
        held = jax.lax.stop_gradient(x)
        moments = {mean: held.mean(axis=0), variance: ((held - held.mean(axis=0)) ** 2).mean(axis=0)}
        return _normalised_by_own(x, params[gain], params[offset], *moments.values()), moments


def _normalised(x: Array, gain: Array, offset: Array, mean: Array, variance: Array) -> Array:
    return (x - mean) * (gain * jax.lax.rsqrt(variance + EPSILON)) + offset


def _backward(arguments: tuple[Array, ...], change: Array) -> tuple[Array | None, ...]:
    """The gradient through the moments as well. In closed form, it takes half the passes over the batch."""
    x, gain, _, mean, variance = arguments
    scale = jax.lax.rsqrt(variance + EPSILON)
    standard = (x - mean) * scale
    of_offset, of_gain = change.sum(axis=0), (change * standard).sum(axis=0)
    return gain * scale * (change - of_offset / len(x) - standard * (of_gain / len(x))), of_gain, of_offset, None, None


_normalised_by_own = jax.custom_vjp(_normalised)
_normalised_by_own.defvjp(lambda *arguments: (_normalised(*arguments), arguments), _backward)
