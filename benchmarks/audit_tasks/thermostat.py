"""A thermostat with one continuous action, long episodes and no `is_success`."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

DAY = 96


def readings(count):
    return spaces.Box(-40, 80, (count,), np.float32)


class Room(gym.Env):
    """Heat a room to its set point for three days, in steps of a quarter of an hour."""

    observation_space, action_space = readings(5), spaces.Box(0, 1, (1,), np.float32)
    finding, limit = None, 3 * DAY

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tick = 0
        self.begin()
        return self.observe(), {}

    def begin(self):
        self.inside, self.target, self.season = self.np_random.uniform([14, 18, -2], [24, 23, 12])

    @property
    def outside(self):
        return self.season - 4 * np.cos(2 * np.pi * self.tick / DAY)

    def step(self, action):
        power = self.power(action)
        self.inside += 1.5 * power + 0.05 * (self.outside - self.inside) + self.draught()
        self.tick += 1
        reward = float(self.pay(power))
        return self.observe(), reward, self.is_over(), self.tick >= self.limit, self.info()

    def power(self, action):
        return float(action[0])

    def draught(self):
        return self.np_random.normal(0, 0.05)

    def pay(self, power):
        return -abs(self.inside - self.target) - 0.2 * power

    def is_over(self):
        return False

    def info(self):
        return {}

    def observe(self):
        angle = 2 * np.pi * self.tick / DAY
        return np.float32([self.inside, self.target, self.outside, np.sin(angle), np.cos(angle)])


class NoisySensor(Room):
    def observe(self):
        return super().observe() + np.float32([self.np_random.normal(0, 0.3), 0, 0, 0, 0])


class ThreeSettings(Room):
    action_space = spaces.Discrete(3)

    def power(self, action):
        return action / 2


class ComfortBand(Room):
    def pay(self, power):
        return float(abs(self.inside - self.target) < 1)


class NoClockShown(Room):
    observation_space = readings(3)

    def observe(self):
        return super().observe()[:3]


class WarmUp(Room):
    """Reaching the set point ends the task, and each step until then costs."""

    def begin(self):
        super().begin()
        self.inside = self.target - 6

    def pay(self, power):
        return -1.0

    def is_over(self):
        return bool(self.inside >= self.target)


class RadiatorShown(Room):
    observation_space = readings(6)

    def begin(self):
        super().begin()
        self.radiator = 0.0

    def power(self, action):
        self.radiator += 0.25 * (float(action[0]) - self.radiator)
        return self.radiator

    def observe(self):
        return np.append(super().observe(), np.float32(self.radiator))


class PipesMayFreeze(Room):
    """Staying alive pays, and a frost ends it."""

    def pay(self, power):
        return 1 - abs(self.inside - self.target) / 30

    def is_over(self):
        return bool(self.inside < 10)

    def info(self):
        return {"is_success": self.tick >= self.limit}


class OneBuildingModel(Room):
    finding = "shared_state"

    def __init__(self, model={"inside": 20.0}):  # noqa: B006
        self.model = model

    inside = property(lambda self: self.model["inside"], lambda self, value: self.model.update(inside=value))


class RadiatorStaysWarm(Room):
    observation_space, finding = readings(6), "incomplete_reset"

    def __init__(self):
        self.radiator = 0.0

    def power(self, action):
        self.radiator += 0.25 * (float(action[0]) - self.radiator)
        return self.radiator

    def observe(self):
        return np.append(super().observe(), np.float32(self.radiator))


class DraughtFromNumpy(Room):
    finding = "unseeded"

    def draught(self):
        return np.random.normal(0, 0.05)


class SeedOrZero(Room):
    finding = "same_episode"

    def reset(self, *, seed=None, options=None):
        self.np_random = np.random.default_rng(0)
        return super().reset()


class StaleThermometer(Room):
    finding = "frozen_observation"

    def begin(self):
        super().begin()
        self.reading = self.inside

    def observe(self):
        return np.float32([self.reading, *super().observe()[1:]])


class NeverScaled(Room):
    observation_space, finding = spaces.Box(-1, 1, (5,), np.float32), "outside_space"


class NoSetPoint(Room):
    observation_space, finding = readings(4), "hidden_state"

    def observe(self):
        return np.delete(super().observe(), 1)


class RadiatorUnseen(Room):
    finding = "hidden_state"

    def begin(self):
        super().begin()
        self.radiator = 0.0

    def power(self, action):
        self.radiator += 0.25 * (float(action[0]) - self.radiator)
        return self.radiator


class NoWeather(Room):
    observation_space, finding = readings(2), "hidden_state"

    def observe(self):
        return super().observe()[:2]


class PercentAsFraction(Room):
    action_space, finding = spaces.Box(0, 100, (1,), np.float32), "action_ignored"

    def power(self, action):
        return float(np.clip(action[0], 0, 1))


class FanNotWired(Room):
    action_space, finding = spaces.Box(0, 1, (2,), np.float32), "action_ignored"


class WrongTemperature(Room):
    finding = "reward_ignores_actions"

    def pay(self, power):
        return -abs(self.outside - self.target)


class BillSoFar(Room):
    finding = "cumulative_reward"

    def pay(self, power):
        self.bill = super().pay(power) + (self.bill if self.tick > 1 else 0)
        return self.bill


class FreeShutdown(Room):
    finding = "quitting_pays"

    def is_over(self):
        return not 12 < self.inside < 28

    def info(self):
        return {"is_success": self.tick >= self.limit and not self.is_over()}


class PaidToStayCool(Room):
    """Reaching the set point ends the task, and being near it pays at every step."""

    finding = "finishing_costs"

    def begin(self):
        super().begin()
        self.inside = self.target - 6

    def pay(self, power):
        return np.exp(-abs(self.inside - self.target) / 5) + 5 * self.is_over()

    def is_over(self):
        return bool(self.inside >= self.target)

    def info(self):
        return {"is_success": self.is_over()}


class ThirdMidnight(Room):
    """The time of day is shown, but not which day it is."""

    finding = "timeout_as_termination"

    def is_over(self):
        return self.tick >= self.limit
