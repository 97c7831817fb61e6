"""Environments for the tests, beside those in `cases/`."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import policygrad


class Plain(gym.Env):
    """Pays 1 for action 1, over `length` steps."""

    observation_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=5):
        self.length, self.steps = length, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return [0.0], {}

    def step(self, action):
        self.time, self.steps = self.time + 1, self.steps + 1
        return [self.time / self.length], self.pay(action), self.time == self.length, False, {}

    def pay(self, action):
        return int(action)


class Troubled(Plain):
    """Raises, exits, dies or hangs at its 300th step."""

    def __init__(self, trouble):
        super().__init__()
        self.trouble = trouble

    def pay(self, action):
        if self.steps == 300 and self.trouble == "raise":
            raise KeyError("valve 7")
        if self.steps == 300 and self.trouble == "exit":
            raise SystemExit(0)
        if self.steps == 300 and self.trouble == "die":
            os._exit(3)
        if self.steps == 300 and self.trouble == "hang":
            time.sleep(1000)
        return int(action)


class Chatty(Plain):
    def reset(self, **arguments):
        os.write(1, b"hello from C\n")
        print("hello from Python")
        return super().reset(**arguments)


class GlobalRandom(Plain):
    def pay(self, action):
        return action + np.random.rand()


class ShortOrLong(Plain):
    """Episodes last 2 or 200 steps with even odds and pay 1 a step, so the mean return is 101."""

    def reset(self, **arguments):
        result = super().reset(**arguments)
        self.length = 2 if self.np_random.random() < 0.5 else 200
        return result

    def pay(self, action):
        return 1.0


class Spaces(gym.Env):
    """Any pair of spaces. It insists on members of the action space."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        assert action.dtype == self.action_space.dtype
        return self.observation_space.sample(), self.np_random.random(), self.np_random.random() < 0.2, False, {}


class Target(policygrad.JaxEnv):
    """Move a point to the origin. It stops being finite at time `breaks_at`."""

    observation_space = spaces.Dict(place=spaces.Box(-5, 5, (1,)), side=spaces.Discrete(2, start=1))
    action_space = spaces.Box(-0.5, 0.5, (1,))
    max_episode_steps = 20

    def __init__(self, breaks_at=-1):
        self.breaks_at = breaks_at

    def reset(self, key):
        import jax

        return {"place": jax.random.uniform(key, (1,), minval=-2, maxval=2), "time": 0}

    def step(self, state, action, key):
        import jax.numpy as jnp

        place, time = state["place"] + action, state["time"] + 1
        return {"place": place, "time": time}, jnp.where(time == self.breaks_at, jnp.nan, -abs(place[0])), False

    def observe(self, state):
        return {"place": state["place"], "side": 1 + (state["place"][0] > 0)}


class Licensed(Plain):
    """A slow simulator that logs each seat that it takes and gives back. A file named block stops its steps."""

    def __init__(self, closing_seconds=0, trainer=None):
        super().__init__()
        self.closing_seconds = closing_seconds * (os.getpid() != trainer)
        self.note("take")

    def note(self, word):
        with Path("seats.log").open("a") as log:
            log.write(f"{word} {os.getpid()}\n")

    def step(self, action):
        time.sleep(0.001)
        if Path("block").exists():
            Path("blocked").touch()
            time.sleep(1000)
        return super().step(action)

    def close(self):
        time.sleep(self.closing_seconds)
        self.note("give")
