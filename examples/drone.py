"""A drone that should hover at a set height. It has a slip on purpose, which docs/tutorial.md finds and mends."""

import gymnasium as gym
import numpy as np


class Drone(gym.Env):
    """Each step costs the distance from the set height, in metres. Touching the ground ends the flight."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float32)  # height, speed and set height
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)  # thrust, beyond what hovering takes

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time, self.speed = 0, 0.0
        self.height, self.target = self.np_random.uniform([0.3, 3], [0.8, 5])
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.time += 1
        self.speed = 0.8 * self.speed + 0.06 * float(action[0])
        self.height += self.speed
        distance, crashed = abs(self.height - self.target), bool(self.height <= 0)
        info = {"is_success": distance < 0.3}
        return self.observe(), self.reward(distance, crashed), crashed, self.time == 60, info

    def reward(self, distance: float, crashed: bool) -> float:
        return -distance

    def observe(self) -> np.ndarray:
        return np.array([self.height, self.speed, self.target], np.float32)
