"""All randomness is drawn on the host, from the seed and the update's number. So a checkpoint needs no generator."""

import numpy as np

from policygrad.settings import Settings

WEIGHTS, UPDATE, RESETS, IMITATION = range(4)


def generator(settings: Settings, purpose: int, update: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(purpose, update)))


def reset_seeds(settings: Settings, update: int) -> list[int]:
    """For Python environments whose episodes begin anew at this update."""
    return generator(settings, RESETS, update).integers(2**31, size=settings.num_envs).tolist()
