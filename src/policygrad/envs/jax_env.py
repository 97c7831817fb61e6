"""The protocol of a pure-JAX environment, and its Gymnasium face."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np

from policygrad.arrays import Array

State = Any


class JaxEnv(ABC):
    """An environment that compiles into the training program. Its methods are pure, and handle one environment.

    A state is any tree of arrays with fixed shapes. policygrad batches, resets and counts steps itself.
    """

    observation_space: gym.Space
    action_space: gym.Space
    max_episode_steps: int | None = None

    @abstractmethod
    def reset(self, key: Array) -> State: ...

    @abstractmethod
    def step(self, state: State, action: Array, key: Array) -> tuple[State, Array | float, Array | bool]:
        """The next state, the reward, and whether the episode terminated."""

    @abstractmethod
    def observe(self, state: State) -> Any: ...

    def action_mask(self, state: State) -> Array | None:
        """One flag per choice, where some may be illegal."""
        return None


def key_from(seed: Array) -> Array:
    """A random key from two words that the host drew."""
    import jax

    return jax.random.wrap_key_data(jax.numpy.asarray(seed), impl="threefry2x32")


class AsGymnasium(gym.Env):
    """Steps one `JaxEnv` from Python, for the Gymnasium back end and the audit."""

    def __init__(self, env: JaxEnv) -> None:
        import jax

        from policygrad.runtime import jit

        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.max_episode_steps, self._fetch = env.max_episode_steps, jax.device_get

        def reset(seed: Array) -> Any:
            state = env.reset(key_from(seed))
            return state, (env.observe(state), env.action_mask(state))

        def step(state: State, action: Array, seed: Array) -> Any:
            state, reward, terminated = env.step(state, action, key_from(seed))
            return state, (env.observe(state), env.action_mask(state), reward, terminated)

        self._reset, self._step = jit(reset), jit(step)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._age = 0
        self._state, result = self._reset(self._seed())
        observation, mask = self._fetch(result)
        return observation, {"action_mask": mask}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._age += 1
        self._state, result = self._step(self._state, action, self._seed())
        observation, mask, reward, terminated = self._fetch(result)
        return observation, reward, terminated, self._age == self.max_episode_steps, {"action_mask": mask}

    def _seed(self) -> np.ndarray:
        return self.np_random.integers(2**32, size=2, dtype=np.uint32)
