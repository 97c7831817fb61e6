"""Exploration noise. A policy takes it as an input, so a run's randomness is only its seed, and none means greedy."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from policygrad.arrays import Array, HostArrays, Shape
from policygrad.estimators import reward_to_go
from policygrad.spaces.actions import ActionSpec

DISCRETE_NOISE, CONTINUOUS_NOISE = "noise.choices", "noise.ranges"
OVERRULING = 1e20
# Of correlated noise's variance, at most. The rest is fresh at each step, and it is what the gradient is learned from.
SLOW_SHARE = 0.7


class Generator(Protocol):
    """NumPy's, or one with the same methods that draws on the device."""

    def random(self, size: Shape, dtype: Any) -> Any: ...

    def standard_normal(self, size: Shape, dtype: Any) -> Any: ...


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
    rng: Generator,
    actions: ActionSpec,
    steps: int,
    num_envs: int,
    epsilon: Array | float | None = None,
    correlation: float = 0.0,
) -> Noise:
    """With an `epsilon`, choices are greedy but for that share of random ones."""
    noise = Noise({}, {})
    if actions.counts:
        uniform = rng.random((steps, num_envs, *actions.all_legal.shape), np.float32)
        xp = uniform.__array_namespace__()
        if epsilon is not None:
            explores = rng.random((steps, num_envs, 1, 1), np.float32) < epsilon
            noise.draws[DISCRETE_NOISE] = _persisting(rng, OVERRULING * (1 - uniform) * explores, correlation)
        else:
            noise.draws[DISCRETE_NOISE] = -xp.log(-xp.log(xp.maximum(uniform, 1e-20)))  # Gumbel: its argmax is a draw
            if correlation:
                noise.given["logit_shift"] = _favourites(rng, actions, steps, num_envs, correlation)
                noise.draws[DISCRETE_NOISE] += noise.given["logit_shift"]
    if actions.continuous_size:
        shape = steps, num_envs, actions.continuous_size
        normal = noise.draws[CONTINUOUS_NOISE] = rng.standard_normal(shape, np.float32)
        if correlation:
            share = SLOW_SHARE * correlation
            slow = math.sqrt(share) * _autoregressive(rng, shape, correlation)
            noise.given["noise_mean"], noise.given["noise_std"] = slow, 0 * slow + math.sqrt(1 - share)
            noise.draws[CONTINUOUS_NOISE] = slow + math.sqrt(1 - share) * normal
    return noise


def _persisting(rng: Generator, draws: Any, chance: float) -> Any:
    """Each step keeps the draw of the step before with this chance."""
    if not chance:
        return draws
    xp, (steps, num_envs) = draws.__array_namespace__(), draws.shape[:2]
    redrawn_at = xp.where(rng.random((steps, num_envs), np.float32) < chance, 0, np.arange(steps)[:, None])
    return draws[xp.maximum.accumulate(redrawn_at, axis=0), np.arange(num_envs)]


def _favourites(rng: Generator, actions: ActionSpec, steps: int, num_envs: int, correlation: float) -> Any:
    """A bonus on the logit of one choice, which stays the favourite for a while. A sure policy overrules it."""
    counts = np.array(actions.counts)
    favourite = (rng.random((steps, num_envs, len(counts)), np.float32) * counts).astype(np.int32)
    # A uniform policy then takes the favourite with the chance `correlation`, and otherwise any choice.
    bonus = np.log1p(counts * correlation / (1 - correlation)).astype(np.float32)
    return (_persisting(rng, favourite, correlation)[..., None] == np.arange(actions.widest)) * bonus[:, None]


def _autoregressive(rng: Generator, shape: Shape, correlation: float) -> Any:
    """Each step is a standard normal. Run backwards, such a process is a discounted sum of innovations."""
    normal, sizes = rng.standard_normal(shape, np.float32), np.full((shape[0], 1, 1), 1 - correlation**2, np.float32)
    sizes[-1], never_ends = 1, normal.__array_namespace__().zeros(shape, bool)
    return reward_to_go(np.sqrt(sizes) * normal, never_ends, never_ends, correlation)
