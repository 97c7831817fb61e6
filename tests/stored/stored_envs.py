"""The environments of the stored runs that are not Gymnasium's. Editing them would outdate those runs."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Switchboard(gym.Env):
    """Masked choices, from a Dict with categories on both sides of a reading in raw units and a small picture."""

    observation_space = spaces.Dict(
        bay=spaces.Discrete(40, start=1),
        gauge=spaces.Box(0, np.inf, (2,), np.float64),
        lamps=spaces.MultiDiscrete([2, 3]),
        screen=spaces.Box(0, 255, (4, 4, 1), np.uint8),
    )
    action_space = spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look()

    def step(self, action):
        assert self.mask[0][action[0]], "an illegal move"
        reward = float(action[0] == self.lamps[1]) + float(action[1] == self.lamps[0])
        self.time += 1
        observation, info = self.look()
        return observation, reward, self.np_random.random() < 0.1, self.time == 12, info

    def look(self):
        draw = self.np_random
        self.lamps = draw.integers([2, 3])
        self.mask = np.int8(np.arange(3) != draw.integers(4)), np.int8([1, 1])
        observation = {
            "bay": int(draw.integers(1, 41)),
            "gauge": draw.normal([101_325, 2], [5, 0.1]),
            "lamps": self.lamps,
            "screen": draw.integers(256, size=(4, 4, 1), dtype=np.uint8),
        }
        return observation, {"action_mask": self.mask}
