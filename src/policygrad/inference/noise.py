"""Exploration noise. A policy takes it as an input, so a run's randomness is only its seed, and none means greedy."""

import math
from typing import NamedTuple

import numpy as np

from policygrad.arrays import HostArrays, Shape
from policygrad.spaces.actions import ActionSpec

DISCRETE_NOISE, CONTINUOUS_NOISE = "noise.choices", "noise.ranges"
OVERRULING = 1e20
# Of correlated noise's variance, at most. The rest is fresh at each step, and it is what the gradient is learned from.
SLOW_SHARE = 0.7


class Noise(NamedTuple):
    """Arrays `[time, env, ...]`."""

    draws: HostArrays
    """What is added to the logits, and to the Gaussian's mean in units of its spread."""
    given: HostArrays
    """For correlated noise: its part that persists over steps. See `Distribution.given`."""

    @property
    def steps(self) -> int:
        return next(iter(self.draws.values())).shape[0]

    @property
    def num_envs(self) -> int:
        return next(iter(self.draws.values())).shape[1]


def noise_shapes(actions: ActionSpec) -> dict[str, Shape]:
    shapes = {DISCRETE_NOISE: actions.all_legal.shape, CONTINUOUS_NOISE: (actions.continuous_size,)}
    return {name: shape for name, shape in shapes.items() if shape[0]}


def no_noise(actions: ActionSpec, *batch: int) -> HostArrays:
    return {name: np.zeros((*batch, *shape), np.float32) for name, shape in noise_shapes(actions).items()}


def draw_noise(
    rng: np.random.Generator,
    actions: ActionSpec,
    steps: int,
    num_envs: int,
    epsilon: float | None = None,
    correlation: float = 0.0,
) -> Noise:
    """With an `epsilon`, choices are greedy but for that share of random ones."""
    noise = Noise({}, {})
    if actions.counts:
        uniform = rng.random((steps, num_envs, *actions.all_legal.shape), np.float32)
        if epsilon is not None:
            explores = rng.random((steps, num_envs, 1, 1)) < epsilon
            noise.draws[DISCRETE_NOISE] = _persisting(rng, OVERRULING * (1 - uniform) * explores, correlation)
        else:
            noise.draws[DISCRETE_NOISE] = -np.log(-np.log(np.maximum(uniform, 1e-20)))  # Gumbel: its argmax is a draw
            if correlation:
                noise.given["logit_shift"] = _favourites(rng, actions, steps, num_envs, correlation)
                noise.draws[DISCRETE_NOISE] += noise.given["logit_shift"]
    if actions.continuous_size:
        normal = noise.draws[CONTINUOUS_NOISE] = rng.standard_normal(
            (steps, num_envs, actions.continuous_size), np.float32
        )
        if correlation:
            share = SLOW_SHARE * correlation
            slow = math.sqrt(share) * _autoregressive(rng, normal.shape, correlation)
            noise.given["noise_mean"], noise.given["noise_std"] = slow, np.full_like(slow, math.sqrt(1 - share))
            noise.draws[CONTINUOUS_NOISE] = slow + math.sqrt(1 - share) * normal
    return noise


def _persisting(rng: np.random.Generator, draws: np.ndarray, chance: float) -> np.ndarray:
    """Each step keeps the draw of the step before with this chance."""
    if chance:
        for t, keep in enumerate(rng.random((len(draws) - 1, draws.shape[1])) < chance, start=1):
            draws[t, keep] = draws[t - 1, keep]
    return draws


def _favourites(
    rng: np.random.Generator, actions: ActionSpec, steps: int, num_envs: int, correlation: float
) -> np.ndarray:
    """A bonus on the logit of one choice, which stays the favourite for a while. A sure policy overrules it."""
    counts = np.array(actions.counts)
    favourite = _persisting(rng, rng.integers(counts, size=(steps, num_envs, len(counts))), correlation)
    # A uniform policy then takes the favourite with the chance `correlation`, and otherwise any choice.
    bonus = np.log1p(counts * correlation / (1 - correlation))
    return ((favourite[..., None] == np.arange(actions.widest)) * bonus[:, None]).astype(np.float32)


def _autoregressive(rng: np.random.Generator, shape: Shape, correlation: float) -> np.ndarray:
    """Each step is a standard normal."""
    normal = rng.standard_normal(shape, np.float32)
    for t in range(1, len(normal)):
        normal[t] = correlation * normal[t - 1] + math.sqrt(1 - correlation**2) * normal[t]
    return normal
