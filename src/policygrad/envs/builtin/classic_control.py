"""Gymnasium's classic-control tasks in JAX, from their equations of motion. A state is Gymnasium's `state` vector."""

import math

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

from policygrad.arrays import Array
from policygrad.envs.jax_env import JaxEnv

Outcome = tuple[Array, Array | float, Array | bool]


def _symmetric(*bounds: float) -> Box:
    return Box(-np.array(bounds, np.float32), np.array(bounds, np.float32))


def _wrap(angle: Array) -> Array:
    return (angle + math.pi) % (2 * math.pi) - math.pi


class CartPole(JaxEnv):
    TRACK, TILT = 2.4, math.radians(12)
    observation_space = _symmetric(2 * TRACK, math.inf, 2 * TILT, math.inf)
    action_space: gym.Space = Discrete(2)
    max_episode_steps = 500

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        _, speed, tilt, spin = state
        mass, pole_mass, half_pole, gravity = 1.1, 0.1, 0.5, 9.8
        sin, cos = jnp.sin(tilt), jnp.cos(tilt)
        push = (jnp.where(action == 1, 10.0, -10.0) + pole_mass * half_pole * spin**2 * sin) / mass
        spin_rate = (gravity * sin - cos * push) / (half_pole * (4 / 3 - pole_mass * cos**2 / mass))
        speed_rate = push - pole_mass * half_pole * spin_rate * cos / mass
        state = state + 0.02 * jnp.stack([speed, speed_rate, spin, spin_rate])
        return state, 1.0, (abs(state[0]) > self.TRACK) | (abs(state[2]) > self.TILT)

    def observe(self, state: Array) -> Array:
        return state


class MountainCar(JaxEnv):
    observation_space = Box(np.array([-1.2, -0.07], np.float32), np.array([0.6, 0.07], np.float32))
    action_space: gym.Space = Discrete(3)
    max_episode_steps = 200

    def reset(self, key: Array) -> Array:
        return jnp.stack([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0.0])

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        state, arrived = self._drive(state, 0.001 * (action - 1), goal=0.5)
        return state, -1.0, arrived

    def observe(self, state: Array) -> Array:
        return state

    def _drive(self, state: Array, push: Array, goal: float) -> tuple[Array, Array]:
        speed = jnp.clip(state[1] + push - 0.0025 * jnp.cos(3 * state[0]), -0.07, 0.07)
        position = jnp.clip(state[0] + speed, -1.2, 0.6)
        speed = jnp.where((position <= -1.2) & (speed < 0), 0, speed)
        return jnp.stack([position, speed]), (position >= goal) & (speed >= 0)


class MountainCarContinuous(MountainCar):
    action_space = _symmetric(1)
    max_episode_steps = 999

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        state, arrived = self._drive(state, 0.0015 * jnp.clip(action[0], -1, 1), goal=0.45)
        return state, 100.0 * arrived - 0.1 * action[0] ** 2, arrived


class Pendulum(JaxEnv):
    observation_space = _symmetric(1, 1, 8)
    action_space = _symmetric(2)
    max_episode_steps = 200

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (2,), minval=-1, maxval=1) * jnp.array([math.pi, 1])

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        (angle, spin), torque = state, jnp.clip(action[0], -2, 2)
        cost = _wrap(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = jnp.clip(spin + 0.05 * (15 * jnp.sin(angle) + 3 * torque), -8, 8)
        return jnp.stack([angle + 0.05 * spin, spin]), -cost, False

    def observe(self, state: Array) -> Array:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])


class Acrobot(JaxEnv):
    MAX_SPINS = np.array([4 * math.pi, 9 * math.pi], np.float32)
    observation_space = _symmetric(1, 1, 1, 1, *MAX_SPINS)
    action_space: gym.Space = Discrete(3)
    max_episode_steps = 500

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.1, maxval=0.1)

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        def stage(sums: tuple[Array, Array], plan: np.ndarray) -> tuple[tuple[Array, Array], None]:
            rates = self._rates(state + plan[0] * sums[0], action - 1.0)
            return (rates, sums[1] + plan[1] * rates), None

        # One Runge-Kutta step of 0.2 s: how far each stage looks ahead, and its weight.
        plans = 0.2 * np.array([[0, 1 / 6], [0.5, 1 / 3], [0.5, 1 / 3], [1, 1 / 6]], np.float32)
        start: tuple[Array, Array] = jnp.zeros(4), state
        (_, state), _ = jax.lax.scan(stage, start, plans)
        state = jnp.concatenate([_wrap(state[:2]), jnp.clip(state[2:], -self.MAX_SPINS, self.MAX_SPINS)])
        swung_up = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
        return state, swung_up - 1.0, swung_up

    def observe(self, state: Array) -> Array:
        upper, lower = state[:2]
        return jnp.stack([jnp.cos(upper), jnp.sin(upper), jnp.cos(lower), jnp.sin(lower), state[2], state[3]])

    def _rates(self, state: Array, torque: Array) -> Array:
        """Two links of unit mass, length and inertia, with their centres of mass half way along."""
        upper, lower, upper_spin, lower_spin = state
        sin, cos = jnp.sin(lower), jnp.cos(lower)
        inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
        lower_pull = 4.9 * jnp.sin(upper + lower)
        upper_pull = 14.7 * jnp.sin(upper) + lower_pull - sin * lower_spin * (0.5 * lower_spin + upper_spin)
        lower_force = torque + coupling / inertia * upper_pull - 0.5 * upper_spin**2 * sin - lower_pull
        lower_rate = lower_force / (1.25 - coupling**2 / inertia)
        return jnp.stack([upper_spin, lower_spin, -(coupling * lower_rate + upper_pull) / inertia, lower_rate])


CLASSIC_CONTROL: dict[str, JaxEnv] = {
    "CartPole-v1": CartPole(),
    "Acrobot-v1": Acrobot(),
    "MountainCar-v0": MountainCar(),
    "MountainCarContinuous-v0": MountainCarContinuous(),
    "Pendulum-v1": Pendulum(),
}
