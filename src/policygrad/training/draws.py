"""All of an update's randomness, drawn on the host from the seed and the update's number.

So a checkpoint needs no generator state, both back ends shuffle alike, and XLA never has to sort.
"""

import math
from typing import NamedTuple

import numpy as np

from policygrad.policy.distributions import draw_noise
from policygrad.policy.network import Network
from policygrad.settings import Settings

WEIGHTS, UPDATE, RESETS = range(3)


class Draws(NamedTuple):
    noise: np.ndarray
    minibatches: np.ndarray | None
    env_seeds: np.ndarray | None


def generator(settings: Settings, purpose: int, update: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(purpose, update)))


def draw(settings: Settings, network: Network, update: int, steps: int, compiled: bool) -> Draws:
    rng, time, copies = generator(settings, UPDATE, update), settings.rollout_steps, settings.num_envs
    shape = (time, *network.action_shape, copies)
    noise = draw_noise(rng, network.head, shape, epsilon(settings, steps), settings.noise_correlation)
    env_seeds = rng.bit_generator.random_raw((time + 1, copies, 2)).view(np.uint32) if compiled else None
    env_seeds = None if env_seeds is None else env_seeds.reshape(time + 1, copies, 2, 2)
    return Draws(noise, _minibatches(rng, settings, steps), env_seeds)


def epsilon(settings: Settings, steps: int) -> float:
    remaining = max(0, 1 - steps / (settings.exploration_fraction * settings.steps))
    return settings.epsilon + (1 - settings.epsilon) * remaining if settings.algo == "dqn" else 0.0


def _minibatches(rng: np.random.Generator, settings: Settings, steps: int) -> np.ndarray | None:
    batch, size = settings.batch_size, settings.minibatch_size
    if settings.algo == "dqn":
        stored = min(steps + batch, settings.replay_size)
        return rng.integers(stored, size=(settings.gradient_steps, size), dtype=np.int32)
    if settings.algo not in ("ppo", "trpo"):
        return None
    orders = np.array([rng.permutation(batch) for _ in range(settings.epochs)], np.int32)
    filler = orders[:, : math.ceil(batch / size) * size - batch]  # an uneven last minibatch wraps round
    return np.concatenate([orders, filler], axis=1).reshape(-1, size)
