"""Small tasks that need more than a flat vector and one action. A perfect policy scores 1 on each."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Forage(gym.Env):
    """Pixels: walk the white square to the green one within 20 steps. Red squares are only clutter."""

    observation_space = spaces.Box(0, 255, (64, 64, 3), np.uint8)
    action_space = spaces.Discrete(4)
    moves = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.me, self.food, *self.clutter = (
            np.array(divmod(cell, 8)) for cell in self.np_random.choice(64, 5, replace=False)
        )
        self.t, self.first = 0, self.distance()
        return self.observe(), {}

    def step(self, action):
        before, self.t = self.distance(), self.t + 1
        self.me = (self.me + self.moves[action]).clip(0, 7)
        fed = self.distance() == 0
        return self.observe(), (before - self.distance()) / self.first, fed, self.t == 20, {"is_success": fed}

    def distance(self):
        return int(np.abs(self.me - self.food).sum())

    def observe(self):
        cells = np.zeros((8, 8, 3), np.uint8)
        for spot in self.clutter:
            cells[tuple(spot)] = (200, 0, 0)
        cells[tuple(self.food)], cells[tuple(self.me)] = (0, 200, 0), 255
        return cells.repeat(8, 0).repeat(8, 1)


class Recall(gym.Env):
    """Memory with masks: a sign at the start names one of three doors, 10 to 20 steps later. Guessing scores 1/3."""

    observation_space = spaces.Box(-1, 1, (5,))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door, self.left = int(self.np_random.integers(3)), int(self.np_random.integers(10, 21))
        observation, info = self.observe()
        observation[self.door] = 1
        return observation, info

    def step(self, action):
        over, self.left = self.left == 0, self.left - 1
        observation, info = self.observe()
        return observation, float(over and action == self.door), over, False, info

    def observe(self):
        there = self.left == 0
        observation = np.float32([0, 0, 0, there, self.np_random.uniform(-1, 1)])
        return observation, {"action_mask": np.int8([there, there, there, not there])}


class Workshop(gym.Env):
    """A hybrid action: the right tool of three, and the right force for it, on each of ten jobs."""

    observation_space = spaces.Box(0, 1, (4,))
    action_space = spaces.Dict(tool=spaces.Discrete(3), force=spaces.Box(0, 50, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.next_job(), {}

    def step(self, action):
        tool = int(self.job[:3].argmax())
        reward = (
            (action["tool"] == tool) * max(0, 1 - abs(action["force"][0] - (10 * tool + 25 * self.job[3])) / 25) / 10
        )
        self.t += 1
        return self.next_job(), float(reward), False, self.t == 10, {}

    def next_job(self):
        self.job = self.np_random.random(4, np.float32)
        return self.job


class Pinpoint(gym.Env):
    """A goal in Gymnasium-Robotics' form that chance never meets. The figure to judge is `is_success`."""

    observation_space = spaces.Dict(
        {key: spaces.Box(-1, 1, (6,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = spaces.Box(-1, 1, (6,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.at, self.goal), self.t = self.np_random.uniform(-0.8, 0.8, (2, 6)).astype(np.float32), 0
        return self.observe(), {}

    def step(self, action):
        self.at, self.t = (self.at + 0.1 * action).clip(-1, 1).astype(np.float32), self.t + 1
        reward = float(self.compute_reward(self.at, self.goal, {}))
        return self.observe(), reward, False, self.t == 40, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -(np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.2).astype(np.float32)

    def observe(self):
        return {"observation": self.at, "achieved_goal": self.at, "desired_goal": self.goal}
