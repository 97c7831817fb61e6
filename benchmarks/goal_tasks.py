"""A goal task with discrete actions, which chance all but never solves."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class FlipBits(gym.Env):
    """Flip one bit a step until they match the goal. It ends on success, and has no `compute_terminated` to say so."""

    def __init__(self, bits: int = 12) -> None:
        keys = "observation", "achieved_goal", "desired_goal"
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(bits) for key in keys})
        self.action_space, self.size = spaces.Discrete(bits), bits

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        (self.bits, self.goal), self.steps = self.np_random.integers(2, size=(2, self.size), dtype=np.int8), 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.bits[action] ^= 1
        self.steps += 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        return self._observe(), reward, reward == 0, self.steps == self.size, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        return -(achieved_goal != desired_goal).any(axis=-1).astype(np.float32)

    def _observe(self) -> dict[str, np.ndarray]:
        return {"observation": self.bits.copy(), "achieved_goal": self.bits.copy(), "desired_goal": self.goal}
