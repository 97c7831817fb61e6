"""Environments whose every step is known beforehand, single and batched."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space


class Relay(gym.Env):
    """Dict observations and actions, masks and figures. It ends in both ways, and refuses an illegal action."""

    observation_space = spaces.Dict(place=spaces.Box(-50, 50, (2,)), phase=spaces.Discrete(3))
    action_space = spaces.Dict(lane=spaces.Discrete(3), push=spaces.Box(-1, 1, (1,)))

    def __init__(self, reuses_buffer=False):
        self.reuses_buffer, self.place, self.is_closed = reuses_buffer, np.zeros(2, np.float32), False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place[:], self.age, self.total = self.np_random.normal(size=2), 0, 0.0
        return self.observe(), {"action_mask": self.mask(), "profit": 0.0, "start": 1.0}

    def step(self, action):
        assert self.mask()["lane"][action["lane"]]
        self.age += 1
        self.place += [action["push"][0], self.np_random.normal()]
        reward = float(action["lane"] - abs(self.place[0]))
        self.total += reward
        terminated = bool(abs(self.place[1]) > 2)
        info = {"action_mask": self.mask(), "profit": self.total} | ({"fell": True} if terminated else {})
        return self.observe(), reward, terminated, self.age == 6, info

    def observe(self):
        return {"place": self.place if self.reuses_buffer else self.place.copy(), "phase": self.age % 3}

    def mask(self):
        return {"lane": np.arange(3) != self.age % 3}

    def close(self):
        self.is_closed = True


class Counters(VectorEnv):
    """Batched by hand, in reused arrays, with no partial reset. Copy i is truncated after `lengths[i]` steps.

    An observation is the copy's number, its episode's and its age. A step pays 1.
    """

    single_observation_space, single_action_space = spaces.Box(0, np.inf, (3,)), spaces.Discrete(2)

    def __init__(self, lengths=(2, 3, 7), mode="NextStep", declares=True, gives_final=True):
        self.lengths, self.num_envs, self.mode = np.array(lengths), len(lengths), AutoresetMode(mode)
        self.metadata, self.gives_final = {"autoreset_mode": self.mode} if declares else {}, gives_final
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.seen, self.rewards = np.zeros((self.num_envs, 3), np.float32), np.zeros(self.num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen[:], self.over = 0, np.zeros(self.num_envs, bool)
        self.seen[:, 0] = np.arange(self.num_envs)
        return self.seen, {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        self.seen[:, 2] += 1
        self.rewards[:] = ~self.over
        self.begin(self.over)
        truncated = self.seen[:, 2] == self.lengths
        info = {"age": self.seen[:, 2].copy(), "odd": self.lengths, "_odd": self.lengths % 2 == 1}
        if self.mode is AutoresetMode.SAME_STEP:
            info = {"final_obs": self.seen.copy(), "final_info": info} if self.gives_final else {}
            self.begin(truncated)
        else:
            self.over = truncated
        return self.seen, self.rewards, np.zeros(self.num_envs, bool), truncated, info

    def begin(self, which):
        self.seen[which, 1] += 1
        self.seen[which, 2] = 0


def make_relays(num_envs=3):
    return SyncVectorEnv([Relay] * num_envs)
