"""Small tasks for the doctor's tests. All have the same spaces, so that they compile once."""

import itertools

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Match(gym.Env):
    """Ten steps; each shows 0 or 1, and pays 1 for the same action."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.earlier = 0, 0
        self.cue = self.draw()
        return np.float32([self.cue]), {}

    def step(self, action):
        reward, self.time = self.pay(action), self.time + 1
        self.earlier, self.cue = self.cue, self.draw()
        return np.float32([self.cue]), reward, False, self.time == 10, self.info()

    def draw(self):
        return int(self.np_random.integers(2))

    def pay(self, action):
        return float(action == self.cue)

    def info(self):
        return {}


class MatchEarlier(Match):
    """The cue that pays is the one before."""

    def pay(self, action):
        return float(action == self.earlier)


class Counted(Match):
    """Every step of every copy moves one counter, and the reward follows it."""

    steps = itertools.count()

    def pay(self, action):
        return super().pay(action) + next(self.steps) % 7


class LoggedIn(Match):
    """Its session, which is a secret, outlives `reset`."""

    def __init__(self):
        self.session = "token-of-a-guest"

    def pay(self, action):
        bonus, self.session = self.session.endswith("owner"), "token-of-the-owner"
        return super().pay(action) + bonus


class PaidToPush(Match):
    """Action 1 pays, and success is to use it at most five times."""

    def pay(self, action):
        self.pushes = action + (self.pushes if self.time else 0)
        return float(action)

    def info(self):
        return {"is_success": self.pushes <= 5, "pushes": self.pushes}


class Memorised(Match):
    """In the training split the cue tells the answer. In the test split it tells nothing."""

    def __init__(self, split="train"):
        self.split = split

    def pay(self, action):
        return float(action == (self.cue if self.split == "train" else self.draw()))


class Patience(Match):
    """Action 0 pays 1 at once. Ten steps without it pay 30, and the observation shows whether that can still be."""

    def reset(self, *, seed=None, options=None):
        self.waited = True
        return super().reset(seed=seed)

    def draw(self):
        return int(self.waited)

    def pay(self, action):
        self.waited &= action == 1
        return float(action == 0) + 30.0 * (self.waited and self.time == 9)
