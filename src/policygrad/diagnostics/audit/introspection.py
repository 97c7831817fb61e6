"""Reads an environment's attributes and random generators, to name what lies behind a fault. It changes nothing."""

import enum
import inspect
import itertools
import random
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from policygrad.envs.global_rng import libraries

DEPTH, WIDTH, MOST = 3, 64, 3000
ENGINES = ("Box2D", "mujoco", "dm_control", "pybullet", "pymunk")
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
Values = dict[str, Any]


def own_values(env: Any) -> Values:
    """Plain copies of what this copy and its wrappers hold, by name."""
    return _values(_own(env))


def shared_values(env: Any) -> Values:
    """Plain copies of what all copies can reach: class attributes, globals and default arguments."""
    return _values(_shared(env))


def held_generators(env: Any) -> dict[str, Any]:
    found = _walk_all(itertools.chain(_own(env), _shared(env)))
    return {name.replace("_np_random", "np_random"): it for name, it in found if isinstance(it, GENERATORS)}


def generator_states(env: Any) -> dict[str, int]:
    return {name: state_of(generator) for name, generator in held_generators(env).items()}


def all_generator_states(env: Any) -> dict[str, int]:
    """With those of the global generators."""
    others = {name: _fingerprint(library.get_state()) for name, library in libraries().items()}
    return generator_states(env) | {"np.random": state_of(np.random)} | others


def state_of(generator: Any) -> int:
    """A fingerprint, which changes with every draw."""
    if isinstance(generator, random.Random):
        return 0 if isinstance(generator, random.SystemRandom) else _fingerprint(generator.getstate())
    is_legacy = not isinstance(generator, np.random.Generator)
    return _fingerprint(generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state)


def is_unused(generator: Any) -> bool:
    """Whether it is known that nothing has been drawn since it was seeded."""
    if not isinstance(generator, np.random.Generator):
        return False
    bits: Any = generator.bit_generator
    return _fingerprint(type(bits)(bits.seed_seq).state) == state_of(generator)


def holds_an_engine(env: Any) -> bool:
    """Whether it keeps an object of a physics engine, whose state cannot be read from Python."""
    return any(type(value).__module__.startswith(ENGINES) for _, value in _own(env))


def changed(first: Values, second: Values) -> list[str]:
    """The least nested names come first."""
    names = [name for name in first | second if repr(first.get(name)) != repr(second.get(name))]
    return sorted(names, key=lambda name: name.count(".") + name.count("[") + name.count("("))


def _fingerprint(state: Any) -> int:
    if isinstance(state, dict):
        return hash(tuple(map(_fingerprint, state.values())))
    if isinstance(state, tuple):  # Python's ends with a cached normal draw, or with None
        return hash(state[1])
    return hash(state.tobytes() if isinstance(state, np.ndarray) else state)


def _own(env: Any) -> Iterator[tuple[str, Any]]:
    for layer in _layers(env):
        defaults = {name: value for name, value in vars(type(layer)).items() if isinstance(value, int | float)}
        held = defaults | getattr(layer, "__dict__", {})
        yield from ((name, value) for name, value in held.items() if name != "env")


def _shared(env: Any) -> Iterator[tuple[str, Any]]:
    for kind in (kind for layer in _layers(env) for kind in type(layer).__mro__):
        if kind.__module__.partition(".")[0] in ("builtins", "typing", "abc", "gymnasium"):
            continue
        for name, member in vars(kind).items():
            if inspect.isfunction(member):
                used = [word for word in member.__code__.co_names if word in member.__globals__]
                yield from ((word, member.__globals__[word]) for word in used if not word.startswith("__"))
                yield f"{kind.__name__}.{name}.__defaults__", member.__defaults__
            elif not name.startswith(("__", "_abc")):
                yield f"{kind.__name__}.{name}", member


def _layers(env: Any) -> list[Any]:
    return [*_layers(env.env), env] if isinstance(env, gym.Wrapper) else [env]


def _values(roots: Iterable[tuple[str, Any]]) -> Values:
    return {name: value for name, value in _walk_all(roots) if not isinstance(value, GENERATORS)}


def _walk_all(roots: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, value in list(roots):
        yield from itertools.islice(_walk(name, value, DEPTH), MOST)


def _walk(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (int, float, str, *GENERATORS)) and not isinstance(value, np.generic):
        yield name, value
    elif isinstance(value, enum.Enum):
        yield name, value.name
    elif isinstance(value, np.ndarray | np.generic):
        yield from _numbers(name, np.asarray(value))
    elif depth == 0 or callable(value) or inspect.ismodule(value) or isinstance(value, gym.Space | gym.Env):
        return
    elif isinstance(value, list | tuple | deque | dict | set):
        yield f"len({name})", len(value)
        items = value.items() if isinstance(value, dict) else () if isinstance(value, set) else enumerate(value)
        for key, item in itertools.islice(items, WIDTH):
            yield from _walk(f"{name}[{key!r}]", item, depth - 1)
    elif not isinstance(value, gym.envs.registration.EnvSpec):
        for key, item in list(getattr(value, "__dict__", {}).items()):
            yield from _walk(f"{name}.{key}", item, depth - 1)


def _numbers(name: str, array: np.ndarray) -> Iterator[tuple[str, Any]]:
    if array.dtype.kind not in "biuf":
        return
    if array.size <= WIDTH:
        yield from ((name + (str(list(at)) if at else ""), array[at].item()) for at in np.ndindex(array.shape))
    elif array.nbytes < 2**20:
        yield name, f"an array with checksum {zlib.crc32(array.tobytes()):x}"
