"""Small tasks that the defaults fail, each for its own reason. A perfect policy scores 1."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Pension(gym.Env):
    """A long horizon: spend each of 300 wages now, or save it and get double at the end."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)
    length = 300

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.saved = 0
        return self.observe(), {}

    def step(self, action):
        self.time, self.saved = self.time + 1, self.saved + int(action)
        retired = self.time == self.length
        money = 1 - int(action) + 2 * self.saved * retired
        return self.observe(), money / (2 * self.length), retired, False, {}

    def observe(self):
        return np.float32([self.time, self.saved]) / self.length


class Waiter(gym.Env):
    """Hidden state: an order for one of four dishes is heard once, and served 5 to 10 steps later."""

    observation_space = spaces.Box(0, 1, (5,))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.order, self.wait = int(self.np_random.integers(4)), int(self.np_random.integers(5, 11))
        return np.eye(5, dtype=np.float32)[self.order], {}

    def step(self, action):
        served, self.wait = self.wait == 0, self.wait - 1
        observation = np.float32([0, 0, 0, 0, self.wait == 0])
        return observation, float(served and action == self.order), served, False, {}


class Prospector(gym.Env):
    """Exploration: a little copper lies 3 steps to the left, and gold 30 steps to the right."""

    observation_space = spaces.Box(-3, 30, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.place, self.time = self.place + 2 * int(action) - 1, self.time + 1
        find = {-3: 0.1, 30: 1.0}.get(self.place, 0.0)
        return np.float32([self.place]), find, find > 0, self.time == 50, {}


class Adverts(gym.Env):
    """Noisy rewards: one of six adverts suits each of 100 visitors, and chance moves sales 10 times as much.

    The figure to judge is `suited`, the share of visitors who got theirs.
    """

    observation_space = spaces.Box(0, 1, (6,))
    action_space = spaces.Discrete(6)
    noise = 10

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.suited = 0
        return self.next_visitor(), {}

    def step(self, action):
        suits = int(action == self.taste)
        self.time, self.suited = self.time + 1, self.suited + suits
        sales = (suits + self.noise * self.np_random.standard_normal()) / 100
        return self.next_visitor(), sales, False, self.time == 100, {"suited": self.suited / 100}

    def next_visitor(self):
        self.taste = int(self.np_random.integers(6))
        return np.eye(6, dtype=np.float32)[self.taste]
