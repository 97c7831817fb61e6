"""The doctor's held-out tasks. They were written after its rules were frozen, and no rule was set on them."""

import math

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


def readings(count):
    return Box(-np.inf, np.inf, (count,), np.float32)


class Crane(gym.Env):
    """Drive a trolley to a mark, and calm the load that swings below it. Lengths are in centimetres."""

    observation_space, action_space = readings(4), Box(-100, 100, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offset, self.swing = self.np_random.uniform([-400, -0.2], [400, 0.2]).tolist()
        self.speed, self.spin, self.time = 0.0, 0.0, 0
        return self.observe(), {}

    def step(self, action):
        push = float(action[0])
        self.speed = 0.97 * self.speed + 0.15 * push
        self.offset += 0.15 * self.speed
        self.spin += 0.15 * (-3.3 * math.sin(self.swing) - push / 300 * math.cos(self.swing) - 0.05 * self.spin)
        self.swing += 0.15 * self.spin
        self.time += 1
        return self.observe(), -abs(self.offset) - 300 * abs(self.swing), False, self.time == 80, {}

    def observe(self):
        return np.float32([self.offset, self.speed, self.swing, self.spin])


class Junction(gym.Env):
    """Give the green light to one of two queues. A change of lights stops both for three steps."""

    observation_space, action_space = readings(4), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.queues, self.green, self.amber, self.time = self.np_random.integers(8, size=2).tolist(), 0, 0, 0
        return self.observe(), {}

    def step(self, action):
        if self.amber:
            self.amber -= 1
        elif action != self.green:
            self.green, self.amber = int(action), 2
        else:
            self.queues[self.green] = max(self.queues[self.green] - 2, 0)
        for road, rate in enumerate((0.6, 0.35)):
            self.queues[road] += self.np_random.random() < rate
        self.time += 1
        return self.observe(), -float(sum(self.queues)), False, self.time == 100, {}

    def observe(self):
        return np.float32([*self.queues, self.green, self.amber])


class Fishery(gym.Env):
    """Choose what share of a stock to catch each season. The stock is in tonnes, and regrows if enough is left."""

    observation_space, action_space = readings(2), Box(0, 0.4, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.price, self.time = self.np_random.uniform(2000, 8000), 1.0, 0
        return self.observe(), {}

    def step(self, action):
        catch = float(action[0]) * self.stock
        earned, self.stock = catch * self.price, self.stock - catch
        self.stock += 0.2 * self.stock * (1 - self.stock / 10_000)
        self.price, self.time = self.np_random.uniform(0.7, 1.3), self.time + 1
        return self.observe(), earned, False, self.time == 60, {}

    def observe(self):
        return np.float32([self.stock, self.price])


class Goalkeeper(gym.Env):
    """Be where a bouncing ball arrives, 25 steps from now. A save pays 1, and nothing else pays."""

    observation_space, action_space = readings(5), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.keeper, self.ball, self.drift = self.np_random.uniform([-1, -1, -0.04], [1, 1, 0.04]).tolist()
        self.speed, self.distance = 0.0, 25
        return self.observe(), {}

    def step(self, action):
        self.speed = 0.8 * self.speed + 0.025 * (action - 1)
        self.keeper = min(max(self.keeper + self.speed, -1), 1)
        self.drift *= -1 if abs(self.ball + self.drift) > 1 else 1
        self.ball, self.distance = self.ball + self.drift, self.distance - 1
        saved = self.distance == 0 and abs(self.ball - self.keeper) < 0.2
        return self.observe(), float(saved), self.distance == 0, False, {"is_success": saved}

    def observe(self):
        return np.float32([self.keeper, self.speed, self.ball, self.drift, self.distance])
