"""Action distributions. Their parameters keep the batch last, which a CPU vectorises best; actions keep it first.

Sampling takes its noise as an argument, so both back ends draw the same way and a run's randomness is only its seed.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

Array = Any
ILLEGAL = -1e30
OVERRULING = 1e20


class Categorical:
    """Independent choices. `logits` is `[entries, choices, batch]`, and very negative where a choice is illegal."""

    def __init__(self, logits: Array, xp: Any) -> None:
        self.logits, self.xp = logits, xp

    @cached_property
    def log_chances(self) -> Array:
        shifted = _minus_largest(self.logits, self.xp)
        return shifted - self.xp.log(self.xp.exp(shifted).sum(axis=1, keepdims=True))

    def mode(self) -> Array:
        return self.logits.argmax(axis=1).T

    def sample(self, noise: Array) -> Array:
        return (self.logits + noise).argmax(axis=1).T

    def chosen(self, actions: Array) -> Array:
        return self.xp.arange(self.logits.shape[1])[:, None] == actions.T[:, None]

    def log_prob(self, actions: Array) -> Array:
        return self.xp.where(self.chosen(actions), self.log_chances, 0).sum(axis=(0, 1))

    def score(self, actions: Array) -> Array:
        """The gradient of `log_prob` with respect to the network's outputs."""
        return (self.chosen(actions) - self.xp.exp(self.log_chances)).reshape(-1, len(actions))

    def entropy(self) -> Array:
        return -(self.xp.exp(self.log_chances) * self.log_chances).sum(axis=(0, 1))

    def max_entropy(self) -> Array:
        return self.xp.log((self.logits > ILLEGAL / 2).sum(axis=1)).sum(axis=0)

    def kl(self, other: "Categorical") -> Array:
        return (self.xp.exp(self.log_chances) * (self.log_chances - other.log_chances)).sum(axis=(0, 1))


class Gaussian:
    """Independent normals. `mean` is `[entries, batch]`, and `spread` broadcasts to it."""

    def __init__(self, mean: Array, spread: Array, xp: Any) -> None:
        self.mean, self.spread, self.xp = mean, spread, xp

    def mode(self) -> Array:
        return self.mean.T

    def sample(self, noise: Array) -> Array:
        return (self.mean + self.spread * noise).T

    def log_prob(self, actions: Array) -> Array:
        distance = (actions.T - self.mean) / self.spread
        return (-0.5 * distance**2 - self.xp.log(self.spread) - 0.5 * math.log(2 * math.pi)).sum(axis=0)

    def score(self, actions: Array) -> Array:
        """The gradient of `log_prob` with respect to the mean."""
        return (actions.T - self.mean) / self.spread**2

    def entropy(self) -> Array:
        each = self.xp.log(self.spread) + 0.5 * math.log(2 * math.pi * math.e)
        return self.xp.broadcast_to(each, self.mean.shape).sum(axis=0)

    def kl(self, other: "Gaussian") -> Array:
        ratio = self.spread / other.spread
        return (0.5 * (ratio**2 - 1 + ((self.mean - other.mean) / other.spread) ** 2) - self.xp.log(ratio)).sum(axis=0)


def draw_noise(
    rng: np.random.Generator, head: str, shape: tuple[int, ...], epsilon: float = 0.0, correlation: float = 0.0
) -> np.ndarray:
    """Noise for `sample`, with time first and the batch last."""
    if head == "gaussian":
        noise = rng.standard_normal(shape, np.float32)
        if correlation:  # each step stays a standard normal
            for t in range(1, len(noise)):
                noise[t] = correlation * noise[t - 1] + math.sqrt(1 - correlation**2) * noise[t]
        return noise
    uniform = rng.random(shape, np.float32)
    if head == "q":  # epsilon-greedy: now and then, noise so large that it alone decides
        noise = OVERRULING * (1 - uniform) * (rng.random((shape[0], 1, 1, shape[-1])) < epsilon)
    else:
        noise = -np.log(-np.log(np.maximum(uniform, 1e-20)))  # Gumbel: the argmax is a categorical draw
    if correlation:  # each step keeps the last one's draw with this chance
        for t, keep in enumerate(rng.random((len(noise) - 1, shape[-1])) < correlation, start=1):
            noise[t] = np.where(keep, noise[t - 1], noise[t])
    return noise


def _minus_largest(logits: Array, xp: Any) -> Array:
    if xp is np:
        return logits - logits.max(axis=1, keepdims=True)
    from jax import lax

    # Given a plain `max`, XLA on a CPU fuses the whole network into one slow reduction.
    largest = lax.reduce(lax.stop_gradient(logits), -xp.inf, lambda a, b: lax.select(a > b, a, b), [1])
    return logits - largest[:, None]
