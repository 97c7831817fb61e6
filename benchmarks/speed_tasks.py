"""A task of the speed benchmark that Gymnasium does not have."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Wide(gym.Env):
    """A cheap task with 400 features and 50 choices: name the largest of the first 50 features."""

    observation_space, action_space = spaces.Box(0, 1, (400,)), spaces.Discrete(50)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.steps = 0
        return self._draw(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, self.steps = float(self.features[action]), self.steps + 1
        return self._draw(), reward, False, self.steps == 100, {}

    def _draw(self) -> np.ndarray:
        self.features = self.np_random.random(400, np.float32)
        return self.features
