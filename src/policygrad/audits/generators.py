"""Random number generators: the global ones, and how to read the state of any."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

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
    states = {"np.random": state_of(np.random), "random": hash(random.getstate()[1])}
    if torch := sys.modules.get("torch"):
        states["torch"] = hash(torch.get_rng_state().numpy().tobytes())
    return states


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@contextlib.contextmanager
def globals_kept() -> Iterator[None]:
    torch = sys.modules.get("torch")
    python_state, numpy_state, torch_state = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if torch:
            torch.set_rng_state(torch_state)


def _fingerprint(state: Any) -> int:
    if isinstance(state, dict):
        return hash(tuple(map(_fingerprint, state.values())))
    return hash(state.tobytes() if isinstance(state, np.ndarray) else state)
