"""A gas tank with a leak, in the units of its sensors."""

import gymnasium as gym
import numpy as np


class Tank(gym.Env):
    """Run a pump so as to hold the pressure at a set point. Each step costs the error, in kilopascals."""

    observation_space = gym.spaces.Box(0, np.inf, (2,), np.float64)  # pressure and set point, in pascals
    action_space = gym.spaces.Box(0, 3000, (1,), np.float32)  # the pump's speed, in revolutions a minute

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time = 0
        self.pressure, self.set_point = self.np_random.uniform(150_000, 250_000, size=2)
        return np.array([self.pressure, self.set_point]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.time += 1
        self.pressure += 7 * float(action[0]) - 0.1 * (self.pressure - 101_325)
        reward = -abs(self.pressure - self.set_point) / 1000
        return np.array([self.pressure, self.set_point]), reward, False, self.time == 50, {}
