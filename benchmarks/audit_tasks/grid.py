"""A grid with Dict observations, four moves and a reward at the end."""

import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SIZE, LIMIT = 7, 80
MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
CELL = spaces.Box(0, SIZE - 1, (2,), np.int64)


class Warehouse(gym.Env):
    """Drive a robot to the dock, and keep out of the pit."""

    observation_space = spaces.Dict(robot=CELL, dock=CELL, pit=CELL)
    action_space = spaces.Discrete(4)
    finding = None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.place()
        return self.observe(), self.info()

    def place(self):
        self.robot, self.dock, self.pit = self.cells(self.np_random)

    def cells(self, rng):
        return [np.array(divmod(cell, SIZE)) for cell in rng.choice(SIZE * SIZE, 3, replace=False)]

    def step(self, action):
        self.steps += 1
        self.drive(action)
        docked, fell = np.array_equal(self.robot, self.dock), np.array_equal(self.robot, self.pit)
        reward = self.pay(docked, fell)
        return self.observe(), reward, docked or fell, self.steps >= LIMIT, self.info() | {"is_success": docked}

    def drive(self, action):
        self.robot = np.clip(self.robot + MOVES[action], 0, SIZE - 1)

    def pay(self, docked, fell):
        return 1.0 * docked - 1.0 * fell - 0.01

    def distance(self):
        return int(np.abs(self.robot - self.dock).sum())

    def observe(self):
        return {"robot": self.robot.copy(), "dock": self.dock.copy(), "pit": self.pit.copy()}

    def info(self):
        return {}


class OnlyDockingPays(Warehouse):
    def pay(self, docked, fell):
        return float(docked)


class WetFloor(Warehouse):
    def drive(self, action):
        super().drive(self.np_random.integers(4) if self.np_random.random() < 0.25 else action)


class OneLayout(Warehouse):
    def place(self):
        self.robot, self.dock, self.pit = np.array([[0, 0], [6, 6], [3, 3]])


class WallsMasked(Warehouse):
    def info(self):
        ahead = self.robot + MOVES
        return {"action_mask": np.int8(((ahead >= 0) & (ahead < SIZE)).all(1))}


class PaidForProgress(Warehouse):
    def drive(self, action):
        self.before = self.distance()
        super().drive(action)

    def pay(self, docked, fell):
        return 0.1 * (self.before - self.distance()) + docked - 2.0 * fell


class BatteryShown(Warehouse):
    observation_space = spaces.Dict(robot=CELL, dock=CELL, pit=CELL, battery=spaces.Discrete(LIMIT + 1))

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated or truncated, False, info

    def observe(self):
        return super().observe() | {"battery": LIMIT - self.steps}


class FloorPlan(Warehouse):
    observation_space = spaces.Dict(plan=spaces.Box(0, 1, (3, SIZE, SIZE)))

    def pay(self, docked, fell):
        return -0.01 * self.distance() + docked - 10.0 * fell

    def observe(self):
        plan = np.zeros((3, SIZE, SIZE), np.float32)
        for layer, cell in zip(plan, (self.robot, self.dock, self.pit)):
            layer[tuple(cell)] = 1
        return {"plan": plan}


class OneFloorForAll(Warehouse):
    finding, things = "shared_state", {}

    def place(self):
        self.robot, self.things["dock"], self.pit = self.cells(self.np_random)

    @property
    def dock(self):
        return self.things["dock"]


class RobotStaysPut(Warehouse):
    finding = "incomplete_reset"

    def __init__(self):
        self.robot = np.array([0, 0])

    def place(self):
        _, self.dock, self.pit = self.cells(self.np_random)


class NoveltyNeverForgotten(Warehouse):
    finding = "incomplete_reset"

    def __init__(self):
        self.seen = set()

    def pay(self, docked, fell):
        is_new = tuple(self.robot) not in self.seen
        self.seen.add(tuple(self.robot))
        return super().pay(docked, fell) + 0.005 * is_new


class PlacedByRandom(Warehouse):
    finding = "unseeded"

    def place(self):
        self.robot, self.dock, self.pit = (np.array(divmod(c, SIZE)) for c in random.sample(range(SIZE * SIZE), 3))


class SeedDropped(Warehouse):
    finding = "unseeded"

    def reset(self, *, seed=None, options=None):
        return super().reset()


class LayoutSeven(Warehouse):
    finding = "same_episode"

    def place(self):
        self.robot, self.dock, self.pit = self.cells(np.random.RandomState(7))


class DictBuiltOnce(Warehouse):
    finding = "frozen_observation"

    def place(self):
        super().place()
        self.view = super().observe()

    def observe(self):
        return self.view


class OffByOne(Warehouse):
    finding = "outside_space"

    def observe(self):
        return {name: cell + 1 for name, cell in super().observe().items()}


class NoDock(Warehouse):
    observation_space, finding = spaces.Dict(robot=CELL, pit=CELL), "hidden_state"

    def observe(self):
        return {"robot": self.robot.copy(), "pit": self.pit.copy()}


class NoHeading(Warehouse):
    """Turn left, turn right or go ahead, without seeing which way that is."""

    action_space, finding = spaces.Discrete(3), "hidden_state"

    def place(self):
        super().place()
        self.heading = int(self.np_random.integers(4))

    def drive(self, action):
        if action == 2:
            super().drive((0, 3, 1, 2)[self.heading])
        else:
            self.heading = (self.heading + 2 * action - 1) % 4


class RightIsLeft(Warehouse):
    finding = "action_ignored"

    def drive(self, action):
        super().drive(min(action, 2))


class MissingBranch(Warehouse):
    finding = "action_ignored"

    def drive(self, action):
        if action != 1:
            super().drive(action)


class DistanceAtTheStart(Warehouse):
    finding = "reward_ignores_actions"

    def place(self):
        super().place()
        self.gap = self.distance()

    def pay(self, docked, fell):
        return -0.1 * self.gap


class ScoreAsReward(Warehouse):
    finding = "cumulative_reward"

    def place(self):
        super().place()
        self.score = 0.0

    def pay(self, docked, fell):
        self.score += super().pay(docked, fell)
        return self.score


class CheapPit(Warehouse):
    finding = "quitting_pays"

    def pay(self, docked, fell):
        return 10.0 if docked else -5.0 if fell else -1.0


class PaidForNearness(Warehouse):
    finding = "finishing_costs"

    def pay(self, docked, fell):
        return 1 / (1 + self.distance()) + docked - fell


class BatteryUnseen(Warehouse):
    finding = "timeout_as_termination"

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated or truncated, False, info
