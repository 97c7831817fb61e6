"""The doctor's held-out tasks for SAC. They were written after its rules were frozen, and no rule was set on them."""

import math

import numpy as np
from gymnasium.spaces import Box

from benchmarks.replay_tasks import Tiny


class TwoLevers(Tiny):
    observation_space, action_space = Box(-np.inf, np.inf, (4,), np.float32), Box(-1, 1, (2,), np.float32)


class Shower(TwoLevers):
    """Open a hot and a cold tap for the right warmth and flow. The supply's pressure is in pascals."""

    limit = 25

    def start(self, uniform):
        return uniform(0, 2), uniform(4, 8), uniform(30, 42), uniform(2.7e5, 3.3e5)

    def move(self, hot, cold, wanted, pressure, open_hot, open_cold):
        hot += 0.3 * ((open_hot + 1) * pressure / 5e4 - hot)
        cold += 0.3 * ((open_cold + 1) * pressure / 5e4 - cold)
        warmth = (60 * hot + 10 * cold + 0.2) / (hot + cold + 0.01)
        return (hot, cold, wanted, pressure), -50 * abs(warmth - wanted) - 100 * abs(hot + cold - 8), False


class Tray(TwoLevers):
    """Tilt a domed tray to keep a ball on it. It pays more near the middle, until the ball drops."""

    limit = 60

    def start(self, uniform):
        return uniform(-0.3, 0.3), uniform(-0.3, 0.3), 0, 0

    def move(self, x, y, speed_x, speed_y, tilt_x, tilt_y):
        speed_x, speed_y = 0.95 * speed_x + 0.2 * (x + 1.5 * tilt_x), 0.95 * speed_y + 0.2 * (y + 1.5 * tilt_y)
        x, y = x + 0.2 * speed_x, y + 0.2 * speed_y
        return (x, y, speed_x, speed_y), 2 - math.hypot(x, y), math.hypot(x, y) > 1


class Ferry(TwoLevers):
    """Cross a current to a landing. Fuel costs a little, and only arriving pays."""

    def start(self, uniform):
        angle = uniform(0, 2 * math.pi)
        return math.cos(angle), math.sin(angle), uniform(-0.3, 0.3), uniform(-0.3, 0.3)

    def move(self, x, y, current_x, current_y, thrust_x, thrust_y):
        x, y = (min(max(at, -1.3), 1.3) for at in (x + 0.2 * (thrust_x + current_x), y + 0.2 * (thrust_y + current_y)))
        has_landed = math.hypot(x, y) < 0.4
        return (x, y, current_x, current_y), 10 * has_landed - 0.02 * (thrust_x**2 + thrust_y**2), has_landed


class Mill(TwoLevers):
    """Run a mill and pay for its upkeep. Hard use wears it, and a worn mill grinds little."""

    limit = 50

    def start(self, uniform):
        return uniform(0.3, 0.6), 0, 1, uniform(0.8, 1.2)

    def move(self, health, warmth, price, wage, drive, upkeep):
        drive, upkeep = (drive + 1) / 2, (upkeep + 1) / 2
        earned = 3 * price * health * warmth - wage * upkeep**2
        health += 0.15 * upkeep * (1 - health) - 0.04 * drive**2 * health
        price = 1 + 0.8 * (price - 1) + self.np_random.uniform(-0.15, 0.15)
        return (health, warmth + 0.2 * (drive - warmth), price, wage), 0.01 * earned, False
