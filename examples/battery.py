"""A home battery that trades on hourly prices, and the timer that runs it today. docs/project.md is its guide."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CAPACITY, POWER, EFFICIENCY = 13.5, 5.0, 0.95  # in kWh, in kW, and each way
IDLE, CHARGE, DISCHARGE = range(3)
WEEK, FORECAST = 168, 12  # in hours


class Battery(gym.Env):
    """An episode is one week of the price file. Its last fifth is kept for `split="test"`."""

    observation_space = spaces.Dict(
        {"level": spaces.Box(0, 1, (1,)), "hour": spaces.Discrete(24), "forecast": spaces.Box(-10, 10, (FORECAST,))}
    )
    action_space = spaces.Discrete(3)

    def __init__(self, prices="prices.csv", split="train", wear=0.02):
        days = np.loadtxt(prices, skiprows=1, dtype=np.float32).reshape(-1, 24)
        train, test = np.split(days, [len(days) * 4 // 5])
        self.days, self.wear = {"train": train, "test": test}[split], wear

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        first_day = self.np_random.integers(len(self.days) - 7)
        self.prices = self.days[first_day : first_day + 8].ravel()  # the eighth day is for the last forecasts
        self.hour, self.level, self.profit, self.traded = 0, 0.0, 0.0, 0.0
        return self.observation(), {}

    def step(self, action):
        price = float(self.prices[self.hour])
        stored = min(POWER, CAPACITY - self.level) if action == CHARGE else 0.0
        released = min(POWER, self.level) if action == DISCHARGE else 0.0
        earned = price * (released * EFFICIENCY - stored / EFFICIENCY) - self.wear * (stored + released)
        self.level += stored - released
        self.profit += earned
        self.traded += stored + released
        self.hour += 1
        info = {"profit": self.profit, "cycles": self.traded / (2 * CAPACITY)}
        return self.observation(), earned, False, self.hour == WEEK, info

    def observation(self):
        forecast = self.prices[self.hour : self.hour + FORECAST].copy()
        return {"level": np.float32([self.level / CAPACITY]), "hour": self.hour % 24, "forecast": forecast}


def timer(observation):
    """The rule in use today: charge at night and at noon, and discharge at the two peaks."""
    hour = observation["hour"]
    if 2 <= hour < 5 or 12 <= hour < 15:
        return CHARGE
    return DISCHARGE if 7 <= hour < 10 or 18 <= hour < 21 else IDLE


def made_up_prices(days, seed=0):
    """A daily pattern whose height varies, with weather that lasts for hours, and now and then a scarcity."""
    rng = np.random.default_rng(seed)
    pattern = np.interp(range(24), [0, 3, 8, 13, 19, 23], [0.19, 0.12, 0.28, 0.10, 0.38, 0.20])
    weather = np.zeros(24 * days)
    for hour in range(1, len(weather)):
        weather[hour] = 0.85 * weather[hour - 1] + rng.normal(0, 0.025)
    scarcity = np.where(rng.random(len(weather)) < 0.01, rng.uniform(0.2, 1.2, len(weather)), 0)
    return np.outer(rng.uniform(0.7, 1.3, days), pattern).ravel() + weather + scarcity
