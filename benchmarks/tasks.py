"""Extra tasks for the benchmarks, in JAX so that hundreds of runs stay cheap."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from policygrad.arrays import Array
from policygrad.envs.builtin import classic_control
from policygrad.envs.jax_env import JaxEnv, State


class NoisyCartPole(classic_control.CartPole):
    def step(self, state: Array, action: Array, key: Array) -> classic_control.Outcome:
        state, reward, terminated = super().step(state, action, key)
        return state, reward + 3 * jax.random.normal(key), terminated


class DelayedPendulum(JaxEnv):
    """Pendulum, with the rewards saved up and paid every tenth step."""

    inner = classic_control.Pendulum()
    observation_space, action_space, max_episode_steps = inner.observation_space, inner.action_space, 200

    def reset(self, key: Array) -> State:
        return self.inner.reset(key), jnp.zeros(()), jnp.zeros((), int)

    def step(self, state: State, action: Array, key: Array) -> tuple[State, Array, bool]:
        physical, reward, _ = self.inner.step(state[0], action, key)
        owed, time = state[1] + reward, state[2] + 1
        payday = time % 10 == 0
        return (physical, jnp.where(payday, 0, owed), time), jnp.where(payday, owed, 0), False

    def observe(self, state: State) -> Array:
        return self.inner.observe(state[0])


class Docking(JaxEnv):
    """Thrust a heavy craft to a berth in the plane. Everything is in raw units: millimetres, newtons and money."""

    BERTH = np.array([52_000.0, 31_000.0], np.float32)
    observation_space = Box(-np.inf, np.inf, (4,), np.float32)
    action_space = Box(-400, 400, (2,), np.float32)
    max_episode_steps = 80

    def reset(self, key: Array) -> Array:
        return jnp.concatenate([self.BERTH + jax.random.uniform(key, (2,), minval=-2000, maxval=2000), jnp.zeros(2)])

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, Array, bool]:
        speed = 0.95 * state[2:] + 0.05 * action
        position = state[:2] + speed
        cost = 0.2 * jnp.linalg.norm(position - self.BERTH) + 1e-4 * action @ action
        return jnp.concatenate([position, speed]), -cost, False

    def observe(self, state: Array) -> Array:
        return state
