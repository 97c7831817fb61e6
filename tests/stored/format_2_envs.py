"""The environments and the network of the stored runs of format 2. Editing them would outdate those runs."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Ledger(gym.Env):
    """A square table, which format 2 took for a picture, beside a window that it did not."""

    observation_space = spaces.Dict(table=spaces.Box(-9, 9, (5, 5)), window=spaces.Box(-9, 9, (6, 2)))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def step(self, action):
        self.time += 1
        reward = float(action == (self.seen["table"][0, 0] > 0))
        return self.look(), reward, False, self.time == 8, {}

    def look(self):
        self.seen = {
            name: self.np_random.uniform(-9, 9, part.shape).astype(np.float32)
            for name, part in self.observation_space.items()
        }
        return self.seen


class Reach(gym.Env):
    """A goal task whose episodes end at the goal."""

    place = spaces.Box(0, 3, (1,))
    observation_space = spaces.Dict(observation=place, achieved_goal=place, desired_goal=place)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, (self.at, self.goal) = 0, np.float32(self.np_random.permutation(4)[:2, None])
        return self.look(), {}

    def step(self, action):
        self.time, self.at = self.time + 1, np.clip(self.at + np.float32(2 * action - 1), 0, 3)
        reward = float(self.compute_reward(self.at, self.goal, {}))
        return self.look(), reward, reward == 0, self.time == 6, {}

    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info) - 1.0

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(axis=-1)

    def look(self):
        return {"observation": self.at, "achieved_goal": self.at, "desired_goal": self.goal}


def network(key, space):
    import equinox as eqx
    import jax

    return eqx.nn.MLP(4, 6, 6, 1, activation=jax.nn.tanh, key=key)
