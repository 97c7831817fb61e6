"""A project as people really bring one: a data file, a held-out split, figures in `info`, masks, and a rule to beat."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def write_prices(path, days=300, seed=0):
    """Hourly prices with two daily peaks, drifting noise and rare spikes."""
    rng, hour = np.random.default_rng(seed), np.arange(24 * days) % 24
    daily = 0.2 + sum(
        size * np.exp(-((hour - at) ** 2) / 6) for at, size in [(3, -0.07), (8, 0.07), (13, -0.1), (19, 0.18)]
    )
    drift = np.convolve(rng.normal(0, 0.025, len(hour)), 0.85 ** np.arange(30))[: len(hour)]
    spikes = (rng.random(len(hour)) < 0.01) * rng.exponential(0.6, len(hour))
    np.savetxt(
        path,
        daily * np.repeat(rng.uniform(0.7, 1.3, days), 24) + drift + spikes,
        fmt="%.4f",
        header="price",
        comments="",
    )


class Battery(gym.Env):
    """Idle, charge or discharge a 13.5 kWh battery for a week. `prices` is a CSV file's path, or the numbers."""

    observation_space = spaces.Dict(
        charge=spaces.Box(0, 1, (1,)), hour=spaces.Discrete(24), prices=spaces.Box(-np.inf, np.inf, (12,))
    )
    action_space = spaces.Discrete(3)

    def __init__(self, prices="prices.csv", split="train", wear=0.02):
        prices = np.loadtxt(prices, skiprows=1) if isinstance(prices, str) else np.ravel(prices)
        cut = 24 * (len(prices) // 30)
        self.prices, self.wear = {"train": prices[:cut], "test": prices[cut:]}[split], wear

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now = 24 * int(self.np_random.integers(len(self.prices) // 24 - 8))
        self.end, self.stored, self.profit, self.cycles = self.now + 168, 0.0, 0.0, 0.0
        return self.observe(), {}

    def step(self, action):
        energy = float(np.clip(self.kilowatts(action), -self.stored, 13.5 - self.stored))
        cash = -energy * self.prices[self.now] * (1 / 0.95 if energy > 0 else 0.95) - self.wear * abs(energy)
        self.stored, self.now = self.stored + energy, self.now + 1
        self.profit, self.cycles = self.profit + cash, self.cycles + abs(energy) / 27
        info = {"profit": self.profit, "cycles": self.cycles, "is_success": self.profit > 15}
        return self.observe(), self.pay(cash, energy), False, self.now == self.end, info

    def kilowatts(self, action):
        return (0, 5, -5)[action]

    def pay(self, cash, energy):
        return cash

    def observe(self):
        ahead = self.prices[self.now : self.now + 12].astype(np.float32)
        return {"charge": np.float32([self.stored / 13.5]), "hour": self.now % 24, "prices": ahead}


class Masked(Battery):
    """Legal moves as sb3-contrib asks for them."""

    def action_masks(self):
        return np.array([True, self.stored < 13.5, self.stored > 0])

    def step(self, action):
        if not self.action_masks()[action]:
            raise ValueError("an illegal move")
        return super().step(action)


class Hybrid(Battery):
    action_space = spaces.Dict(mode=spaces.Discrete(3), share=spaces.Box(0, 1, (1,)))

    def kilowatts(self, action):
        return super().kilowatts(action["mode"]) * float(action["share"][0])


class PaidToCycle(Battery):
    """A bonus for using the battery: the return climbs while the profit goes."""

    def pay(self, cash, energy):
        return cash + 0.2 * abs(energy)


def by_the_clock(observation):
    """The rule in use today."""
    return (
        1 if observation["hour"] in (2, 3, 4, 12, 13, 14) else 2 if observation["hour"] in (7, 8, 9, 18, 19, 20) else 0
    )
