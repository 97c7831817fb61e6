"""Fingerprints of random generators, which show whether one has been drawn from."""

import random
from typing import Any

import numpy as np

from policygrad.envs.global_rng import libraries

KINDS = (np.random.Generator, np.random.RandomState, random.Random)


def state_of(generator: Any) -> int:
    """A fingerprint, which changes with every draw."""
    if isinstance(generator, random.Random):
        return 0 if isinstance(generator, random.SystemRandom) else hash(generator.getstate()[1])
    is_legacy = not isinstance(generator, np.random.Generator)
    return _fingerprint(generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state)


def is_unused(generator: Any) -> bool:
    """Whether it is known that nothing has been drawn since it was seeded."""
    if not isinstance(generator, np.random.Generator):
        return False
    bits: Any = generator.bit_generator
    return _fingerprint(type(bits)(bits.seed_seq).state) == state_of(generator)


def global_states() -> dict[str, int]:
    others = {name: _fingerprint(library.get_state()) for name, library in libraries().items()}
    return {"np.random": state_of(np.random)} | others


def _fingerprint(state: Any) -> int:
    if isinstance(state, dict):
        return hash(tuple(map(_fingerprint, state.values())))
    if isinstance(state, tuple):  # Python's ends with a cached normal draw, or with None
        return hash(state[1])
    return hash(state.tobytes() if isinstance(state, np.ndarray) else state)
