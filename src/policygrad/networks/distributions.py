"""Action distributions, batch first. Sampling takes its noise as an argument, so both back ends draw alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays
from policygrad.inference.noise import CONTINUOUS_NOISE, DISCRETE_NOISE
from policygrad.spaces.actions import CONTINUOUS, DISCRETE

ILLEGAL = -1e30


@dataclass(frozen=True)
class Categorical:
    """Independent choices."""

    logits: Array
    """`[batch, entry, choice]`, and `ILLEGAL` where a choice is."""

    def sample(self, noise: Arrays) -> Array:
        return (self.logits + noise[DISCRETE_NOISE]).argmax(axis=2)

    def given(self, persisting: Arrays) -> "Categorical":
        return Categorical(self.logits + persisting["logit_shift"]) if "logit_shift" in persisting else self

    def log_prob(self, choices: Array) -> jax.Array:
        chosen = np.arange(self.logits.shape[2])[:, None] == choices.T[:, None]
        return jnp.where(chosen, self._log_probs, 0).sum(axis=(0, 1))

    def entropy(self) -> jax.Array:
        return -(jnp.exp(self._log_probs) * self._log_probs).sum(axis=(0, 1))

    def max_entropy(self) -> jax.Array:
        return jnp.log((self.logits > ILLEGAL / 2).sum(axis=2)).sum(axis=1)

    def kl(self, other: "Categorical") -> jax.Array:
        return (jnp.exp(self._log_probs) * (self._log_probs - other._log_probs)).sum(axis=(0, 1))

    @cached_property
    def _log_probs(self) -> jax.Array:
        """`[entry, choice, batch]`: with few choices, a CPU vectorises only a batch that comes last."""
        logits = jnp.moveaxis(self.logits, 0, -1)
        # Given a plain `max`, XLA on a CPU fuses the whole network into one slow reduction.
        largest = jax.lax.reduce(jax.lax.stop_gradient(logits), -jnp.inf, lambda a, b: jax.lax.select(a > b, a, b), [1])
        shifted = logits - largest[:, None]
        return shifted - jnp.log(jnp.exp(shifted).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Gaussian:
    """Independent normals."""

    mean: Array
    """`[batch, entry]`."""
    std: Array
    """The standard deviation. It broadcasts to the mean."""

    def sample(self, noise: Arrays) -> Array:
        return self.mean + self.std * noise[CONTINUOUS_NOISE]

    def given(self, persisting: Arrays) -> "Gaussian":
        if "noise_mean" not in persisting:
            return self
        return Gaussian(self.mean + self.std * persisting["noise_mean"], self.std * persisting["noise_std"])

    def log_prob(self, values: Array) -> jax.Array:
        distance = (values - self.mean) / self.std
        return (-0.5 * distance**2 - jnp.log(self.std) - 0.5 * math.log(2 * math.pi)).sum(axis=1)

    def entropy(self) -> jax.Array:
        each = jnp.log(self.std) + 0.5 * math.log(2 * math.pi * math.e)
        return jnp.broadcast_to(each, self.mean.shape).sum(axis=1)

    def kl(self, other: "Gaussian") -> jax.Array:
        ratio, distance = self.std / other.std, (self.mean - other.mean) / other.std
        return (0.5 * (ratio**2 - 1 + distance**2) - jnp.log(ratio)).sum(axis=1)


@dataclass(frozen=True)
class SquashedGaussian:
    """Independent normals through tanh, so that a sample lies within -1 and 1 and has a gradient."""

    mean: Array
    std: Array

    @property
    def mode(self) -> jax.Array:
        """The sample without noise."""
        return jnp.tanh(self.mean)

    def sample(self, noise: Array) -> jax.Array:
        return jnp.tanh(self.mean + self.std * noise)

    def log_prob_of_sample(self, noise: Array) -> jax.Array:
        """`[batch]`. It starts from the noise, since a sample at a bound no longer says where it came from."""
        raw = self.mean + self.std * noise
        log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # log(1 - tanh^2), which would round to log(0)
        return (-0.5 * noise**2 - jnp.log(self.std) - 0.5 * math.log(2 * math.pi) - log_slope).sum(axis=1)


@dataclass(frozen=True)
class Distribution:
    """Over a whole action: its choices and its ranges, independently. Every result is `[batch]`."""

    parts: dict[str, Any]

    @classmethod
    def of(cls, outputs: Arrays) -> "Distribution":
        """From a head's `logits`, or its `mean` and `std`, or all three."""
        parts: dict[str, Categorical | Gaussian] = {}
        if "logits" in outputs:
            parts[DISCRETE] = Categorical(outputs["logits"])
        if "mean" in outputs:
            parts[CONTINUOUS] = Gaussian(outputs["mean"], outputs["std"])
        return cls(parts)

    def sample(self, noise: Arrays) -> Arrays:
        return {name: part.sample(noise) for name, part in self.parts.items()}

    def given(self, persisting: Arrays) -> "Distribution":
        """The distribution of an action, given the part of the noise that persists over steps.

        That part also shapes the neighbouring actions. The plain density would credit this action with their rewards,
        which can reverse the gradient. This one is unbiased under every estimator.
        """
        return Distribution({name: part.given(persisting) for name, part in self.parts.items()})

    def log_prob(self, actions: Arrays) -> jax.Array:
        return self._total(lambda name, part: part.log_prob(actions[name]))

    def entropy(self) -> jax.Array:
        return self._total(lambda _, part: part.entropy())

    def kl(self, other: "Distribution") -> jax.Array:
        return self._total(lambda name, part: part.kl(other.parts[name]))

    def _total(self, term: Callable[[str, Any], jax.Array]) -> jax.Array:
        first, *rest = (term(name, part) for name, part in self.parts.items())
        return sum(rest, start=first)
