"""Tiny tasks on which the doctor's rules for SAC were set. They have the same spaces, so they share their programs."""

import math

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box


class Tiny(gym.Env):
    """A task gives `start` and `move`, and its state is what the policy sees."""

    observation_space, action_space = Box(-np.inf, np.inf, (3,), np.float32), Box(-1, 1, (1,), np.float32)
    limit = 40

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = self.start(self.np_random.uniform), 0
        return np.float32(self.state), {}

    def step(self, action):
        self.state, reward, terminated = self.move(*self.state, *action.tolist())
        self.time += 1
        return np.float32(self.state), reward, terminated, self.time == self.limit, {}


class Slider(Tiny):
    """Push a mass to a mark, against a steady wind."""

    def start(self, uniform):
        return math.copysign(uniform(1, 2), uniform(-1, 1)), 0, uniform(-0.3, 0.3)

    def move(self, place, speed, wind, push):
        speed += 0.2 * (push + wind)
        return (place + 0.2 * speed, speed, wind), -abs(place), False


class Balance(Tiny):
    """Keep a pole up. Each step pays 1 until it falls."""

    limit = 100

    def start(self, uniform):
        return uniform(-0.1, 0.1), uniform(-0.1, 0.1), 0

    def move(self, angle, spin, gust, push):
        spin += 0.1 * (4 * angle + 2 * push + gust)
        gust = 0.8 * gust + self.np_random.uniform(-0.4, 0.4)
        return (angle + 0.1 * spin, spin, gust), 1.0, abs(angle) > 0.4


class Kiln(Tiny):
    """Bring a kiln to a temperature through a slow element. It is in kelvins, and errors cost hundreds."""

    def start(self, uniform):
        return uniform(850, 950), 900, uniform(860, 940)

    def move(self, heat, element, wanted, power):
        element += 0.25 * (900 + 150 * power - element)
        return (heat + 0.2 * (element - heat), element, wanted), -20 * abs(heat - wanted), False


class Orchard(Tiny):
    """Sell the harvest, or plant it for larger ones later."""

    limit = 30

    def start(self, uniform):
        return uniform(0.9, 1.1), 0, 1

    def move(self, trees, season, price, choice):
        planted = (choice + 1) / 2
        earned = trees * price * (1 - planted)
        trees += 0.25 * planted * trees * (1 - trees / 12)
        return (trees, season + 1, self.np_random.uniform(0.9, 1.1)), earned, season + 1 == self.limit


class Berth(Tiny):
    """Stop a boat at the quay. Every step costs the same until then."""

    limit = 50

    def start(self, uniform):
        return uniform(-1, 1), uniform(-0.3, 0.3), uniform(0.8, 1.2)

    def move(self, place, speed, power, push):
        speed = 0.85 * speed + 0.2 * power * push
        place = min(max(place + 0.2 * speed, -1.5), 1.5)
        return (place, speed, power), -1.0, abs(place) < 0.15 and abs(speed) < 0.25


class Swing(Tiny):
    """Swing a pendulum up. The rewards are tiny and noisy."""

    limit = 50

    def start(self, uniform):
        angle = uniform(1.5, 2 * math.pi - 1.5)
        return math.cos(angle), math.sin(angle), 0

    def move(self, height, side, spin, torque):
        spin = 0.95 * spin + 0.15 * (5 * side + 4 * torque)
        angle = math.atan2(side, height) + 0.15 * spin
        return (math.cos(angle), math.sin(angle), spin), 1e-3 * (height + self.np_random.uniform(-0.3, 0.3)), False
