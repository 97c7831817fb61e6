"""Small tasks with known answers, registered as `policygrad/NAME-v0`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Info = dict[str, Any]
Step = tuple[Any, float, bool, bool, Info]


class ShortCorridor(gym.Env):
    """Sutton and Barto's example 13.1: three cells that look alike, the second of which swaps left and right.

    Going right with chance p returns `(2p - 4) / (p (1 - p))`, at best -11.66 with `p = 2 - sqrt(2)`.
    """

    observation_space: gym.Space = spaces.Discrete(1)
    action_space: gym.Space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action: int) -> Step:
        goes_right = (action == 1) != (self.cell == 1)
        self.cell = max(0, self.cell + (1 if goes_right else -1))
        return 0, -1.0, self.cell == 3, False, {}


class _CueTask(gym.Env):
    """Each step shows one of a few cues and the time. The right action is the cue's number."""

    def __init__(self, length: int, cues: int) -> None:
        self.length, self.cues = length, cues
        self.observation_space = spaces.Box(0, 1, (cues + 1,), np.float32)
        self.action_space = spaces.Discrete(cues)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self.time = self.matches = 0
        return self._show(), {}

    def step(self, action: int) -> Step:
        matched = bool(action == self.cue)
        self.time, self.matches = self.time + 1, self.matches + matched
        return self._show(), self._pay(matched), self.time == self.length, False, {}

    def _pay(self, matched: bool) -> float:
        raise NotImplementedError

    def _show(self) -> np.ndarray:
        self.cue = int(self.np_random.random() * self.cues)
        observation = np.zeros(self.cues + 1, np.float32)
        observation[self.cue], observation[-1] = 1, self.time / self.length
        return observation


class DelayedReward(_CueTask):
    """The last step pays 1 for every match so far, and nothing shows the tally, so no critic can bring it forward.

    The best return is `length`, and a random policy's `length / cues`.
    """

    def __init__(self, length: int = 30, cues: int = 4) -> None:
        super().__init__(length, cues)

    def _pay(self, matched: bool) -> float:
        return float(self.matches) if self.time == self.length else 0.0


class NoisyReward(_CueTask):
    """A match pays 1 at once, under Gaussian noise. The best return is `length`, and random's `length / cues`."""

    def __init__(self, length: int = 30, cues: int = 4, noise: float = 3.0) -> None:
        super().__init__(length, cues)
        self.noise = noise

    def _pay(self, matched: bool) -> float:
        return matched + self.noise * self.np_random.standard_normal()


def register() -> None:
    for task, limit in ((ShortCorridor, 1000), (DelayedReward, None), (NoisyReward, None)):
        gym.register(f"policygrad/{task.__name__}-v0", f"{__name__}:{task.__name__}", max_episode_steps=limit)
