"""Each copy of an environment gets the process's global random generators to itself.

Many environments draw from `numpy.random`, `random` or PyTorch instead of `self.np_random`. If their copies shared one
stream, the results would depend on which copies share a process, and so on the number of workers.
"""

import contextlib
import copy
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from policygrad.envs.copying import layers

NO_GLOBAL_RNG = ("gymnasium.envs.", "gymnasium.wrappers.common")


class Library(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    seed: Callable[[int], Any]


def libraries() -> dict[str, Library]:
    """The global generators besides NumPy's."""
    found = {"random": Library(random.getstate, random.setstate, random.seed)}
    if torch := sys.modules.get("torch"):
        generator = torch.default_generator

        def set_state(state: bytes) -> None:
            generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))

        found["torch"] = Library(lambda: generator.get_state().numpy().tobytes(), set_state, generator.manual_seed)
    return found


def seed_globals(seed: int) -> None:
    np.random.seed(seed % 2**32)
    for library in libraries().values():
        library.seed(seed)


@contextlib.contextmanager
def globals_kept() -> Iterator[None]:
    numpy_state, states = np.random.get_state(), [(library, library.get_state()) for library in libraries().values()]
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        for library, state in states:
            library.set_state(state)


class Generators:
    """NumPy's is swapped by reference, in under a microsecond.

    The others are copied, at several microseconds a step. So that is kept up only for those that the environment's
    modules import, or that it is seen to use in its first steps.
    """

    WATCHED_STEPS = 32

    def __init__(self, num_envs: int, first_seed: int) -> None:
        self._libraries, self._used, self._steps = libraries(), set[str](), 0
        self._numpy: list[Any] = [None] * num_envs
        self._states: list[dict[str, Any]] = [{} for _ in range(num_envs)]
        self._holder: int | None = None
        self.needs_turns = True
        """Whether each copy needs the generators handed to it before a step. Gymnasium's own tasks do not."""
        with self:
            for index in range(num_envs):
                self.seed(index, first_seed + index)

    def __enter__(self) -> None:
        self._users_numpy = get_bit_generator()
        if self._libraries:
            self._users_states = {name: library.get_state() for name, library in self._libraries.items()}

    def __exit__(self, *_: object) -> None:
        set_bit_generator(self._users_numpy)
        if self._libraries:
            self._put_away()
            for name, library in self._libraries.items():
                library.set_state(self._users_states[name])

    def hand_to(self, index: int) -> None:
        set_bit_generator(self._numpy[index])
        if self._libraries:
            self._put_away()
            for name, library in self._libraries.items():
                library.set_state(self._states[index][name])
            self._holder = index

    def seed(self, index: int, seed: int) -> None:
        self._put_away()
        self._numpy[index] = np.random.MT19937(seed)
        for name, library in self._libraries.items():
            library.seed(seed)
            self._states[index][name] = library.get_state()

    def expect_from(self, env: Any) -> None:
        """Note what the modules of the environment and its wrappers import."""
        for name in libraries().keys() - self._libraries.keys():  # which making the environment has imported
            library = self._libraries[name] = libraries()[name]
            for states in self._states:
                states[name] = library.get_state()  # until the first reset seeds it
        wrappers = layers(env)
        self.needs_turns = not all(type(layer).__module__.startswith(NO_GLOBAL_RNG) for layer in wrappers)
        methods = [method for layer in wrappers for kind in type(layer).__mro__ for method in vars(kind).values()]
        namespaces = {id(names): names for method in methods if (names := getattr(method, "__globals__", None))}
        for value in (value for names in namespaces.values() for value in list(names.values())):
            if value is random or (
                type(value).__name__.endswith("method") and isinstance(value.__self__, random.Random)
            ):
                self._used.add("random")
            elif value is sys.modules.get("torch", random):
                self._used.add("torch")

    def count_step(self) -> None:
        self._steps += 1
        if self._steps == self.WATCHED_STEPS:
            self._libraries = {name: library for name, library in self._libraries.items() if name in self._used}

    def _put_away(self) -> None:
        if self._holder is None:
            return
        states, self._holder = self._states[self._holder], None
        for name, library in self._libraries.items():
            state = library.get_state()
            if name not in self._used and state != states[name]:
                self._used.add(name)
            states[name] = state


def seed_own_generators(env: Any, seed: int) -> None:
    """For an environment that samples its spaces, which its class may share, or whose `reset` ignores the seed."""
    core = getattr(env, "unwrapped", env)
    with contextlib.suppress(AttributeError):  # any of them may be a read-only property
        core.np_random = np.random.default_rng(seed)
    for offset, name in enumerate(("observation_space", "action_space"), start=1):
        with contextlib.suppress(AttributeError, TypeError):
            if name not in vars(core):
                setattr(core, name, copy.deepcopy(getattr(core, name)))
            getattr(core, name).seed(seed + offset * 2**32)
