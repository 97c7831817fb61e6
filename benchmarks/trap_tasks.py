"""Tasks that teach doing nothing before they pay. They are in JAX so that many seeds stay cheap."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

from policygrad.arrays import Array
from policygrad.envs.builtin import classic_control
from policygrad.envs.jax_env import JaxEnv


class SwingUp(classic_control.Pendulum):
    """The pendulum starts at rest. Torque costs, and only being near the top pays."""

    def reset(self, key: Array) -> Array:
        return jnp.array([np.pi, 0]) + jax.random.uniform(key, (2,), minval=-0.1, maxval=0.1)

    def step(self, state: Array, action: Array, key: Array) -> classic_control.Outcome:
        state, _, _ = super().step(state, action, key)
        return state, (jnp.cos(state[0]) > 0.9) - 0.02 * action[0] ** 2, False


class ThriftyAcrobot(classic_control.Acrobot):
    """Time is free, a push costs 0.2, and swinging up pays 100."""

    def step(self, state: Array, action: Array, key: Array) -> classic_control.Outcome:
        state, _, swung_up = super().step(state, action, key)
        return state, 100.0 * swung_up - 0.2 * (action != 1), swung_up


class Barge(JaxEnv):
    """Fuel is paid for by the litre, and a far quay pays 50. Only the barge's place and speed are seen."""

    QUAY = np.array([-0.8, 0.75], np.float32)
    observation_space, action_space, max_episode_steps = Box(-1, 1, (4,)), Box(-1, 1, (2,)), 300

    def reset(self, key: Array) -> Array:
        return jnp.concatenate([jax.random.uniform(key, (2,), minval=-0.05, maxval=0.05), jnp.zeros(2)])

    def step(self, state: Array, action: Array, key: Array) -> classic_control.Outcome:
        speed = 0.9 * state[2:] + 0.002 * action
        place = jnp.clip(state[:2] + speed, -1, 1)
        moored = jnp.linalg.norm(place - self.QUAY) < 0.2
        return jnp.concatenate([place, speed]), 50.0 * moored - 0.1 * jnp.abs(action).sum(), moored

    def observe(self, state: Array) -> Array:
        return state


class LavaWall(JaxEnv):
    """From the top left corner to G, which pays 10. Lava ends the episode and costs 10, and a move costs 0.02."""

    MAP = (
        ".....L...G",
        ".....L....",
        ".....L....",
        ".....L....",
        "..........",
        "..........",
    )
    MOVES = np.array([[0, 0], [-1, 0], [0, 1], [1, 0], [0, -1]], np.int32)
    observation_space, action_space, max_episode_steps = Box(0, 9, (2,)), Discrete(5), 100

    def reset(self, key: Array) -> Array:
        return jnp.zeros(2, jnp.int32)

    def step(self, state: Array, action: Array, key: Array) -> classic_control.Outcome:
        cells = np.array([list(row) for row in self.MAP])
        place = jnp.clip(state + jnp.asarray(self.MOVES)[action], 0, np.array(cells.shape, np.int32) - 1)
        burnt, arrived = (jnp.asarray(cells == kind)[place[0], place[1]] for kind in "LG")
        return place, 10.0 * arrived - 10.0 * burnt - 0.02 * (action > 0), burnt | arrived

    def observe(self, state: Array) -> Array:
        return state.astype(jnp.float32)


class DoNotFall(classic_control.CartPole):
    """Falling costs 1, and nothing pays. Flat rewards here mean success, and there is nothing more to find."""

    def step(self, state: Array, action: Array, key: Array) -> classic_control.Outcome:
        state, _, fell = super().step(state, action, key)
        return state, -1.0 * fell, fell
