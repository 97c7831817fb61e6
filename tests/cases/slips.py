"""The audit's slips in other forms and on other bases, each beside sound tasks that look like it.

`finding` is the id that must come first. Where it is None the task must get no `problem`.
"""

import random
from collections import deque

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Task(gym.Env):
    finding, limit = None, 50

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.start()
        return self.observe(), self.info()

    def step(self, action):
        self.t += 1
        reward, terminated = self.move(action)
        return self.observe(), reward, terminated, self.t >= self.limit, self.info()

    def info(self):
        return {}


class Deadline:
    """Reports the time limit as the task's own end."""

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated or truncated, False, info


class Totalled:
    """Pays all that the episode has earned, at every step."""

    def move(self, action):
        reward, terminated = super().move(action)
        self.total = reward + (self.total if self.t > 1 else 0)
        return self.total, terminated


class Desk(Task):
    """A help desk: rest, or serve one of two queues, unless it is empty. Waiting costs."""

    observation_space, action_space, limit = spaces.Box(0, 12, (2,)), spaces.Discrete(3), 80

    def start(self):
        self.queues = self.np_random.integers(0, 4, 2)

    def move(self, action):
        if not self.action_masks()[action]:
            raise ValueError("an illegal move")
        self.serve(action)
        self.queues = np.minimum(self.queues + self.arrivals(), 12)
        return self.pay(action), False

    def serve(self, action):
        if action:
            self.queues[action - 1] -= 1

    def arrivals(self):
        return self.np_random.random(2) < 0.35

    def pay(self, action):
        return -float(self.queues @ [1, 2]) - 0.5 * (action > 0)

    def action_masks(self):
        return np.append(True, self.queues > 0)

    def observe(self):
        return self.queues.astype(np.float32)


class EmptyDesk(Desk):
    """Costs start at nothing and grow, yet they are no running total."""

    def start(self):
        self.queues = np.zeros(2, int)


class DeskWithShifts(Deadline, Desk):
    observation_space, limit = spaces.Box(-1, 12, (4,)), 24

    def observe(self):
        angle = 2 * np.pi * self.t / 24
        return np.float32([*self.queues, np.sin(angle), np.cos(angle)])


class DeskWithDrawnArrivals(Desk):
    """Noise that is drawn beforehand is still noise."""

    def start(self):
        super().start()
        self.coming = self.np_random.random((self.limit + 1, 2)) < 0.35

    def arrivals(self):
        return self.coming[self.t]


class DeskPaidAtClosing(Desk):
    def pay(self, action):
        self.bill = super().pay(action) + (self.bill if self.t > 1 else 0)
        return self.bill * (self.t == self.limit)


class DeskNeverCleared(Desk):
    finding = "incomplete_reset"

    def __init__(self):
        self.queues = np.zeros(2, int)

    def start(self):
        pass


class DeskRunsOffItsData(Desk):
    finding = "incomplete_reset"

    def __init__(self):
        self.row, self.coming = 0, np.random.default_rng(0).random((100, 2)) < 0.35

    def arrivals(self):
        self.row += 1
        return self.coming[self.row]


class DeskOnGlobalDice(Desk):
    finding = "unseeded"

    def arrivals(self):
        return np.array([random.random() < 0.35, np.random.random() < 0.35])


class DeskOnItsOwnDice(Desk):
    finding = "unseeded"

    def __init__(self):
        self.dice = np.random.default_rng(5)

    def arrivals(self):
        return self.dice.random(2) < 0.35


class DeskOnSharedDice(Desk):
    finding = "shared_state"

    def start(self):
        super().start()
        DeskOnSharedDice.dice = np.random.default_rng(self.np_random.integers(1000))

    def arrivals(self):
        return self.dice.random(2) < 0.35


class DeskOnOneDay(EmptyDesk):
    finding = "same_episode"

    def start(self):
        super().start()
        self.coming = np.random.default_rng(0).random((self.limit + 1, 2)) < 0.35

    def arrivals(self):
        return self.coming[self.t]


class DeskSeedsTheGlobals(EmptyDesk):
    finding = "same_episode"

    def start(self):
        super().start()
        np.random.seed(1)

    def arrivals(self):
        return np.random.random(2) < 0.35


class DeskWithADefaultSeed(Desk):
    finding = "same_episode"

    def reset(self, *, seed=0, options=None):
        return super().reset(seed=seed)


class DeskShowsOneQueue(Desk):
    observation_space, finding = spaces.Box(0, 12, (1,)), "hidden_state"

    def observe(self):
        return super().observe()[:1]


class DeskPaidForArrivals(Desk):
    finding = "reward_ignores_actions"

    def pay(self, action):
        return float(self.np_random.poisson(2))


class DeskTotalled(Totalled, Desk):
    finding = "cumulative_reward"


class DeskCloses(Deadline, Desk):
    finding, limit = "timeout_as_termination", 700


class DeskOverflows(Desk):
    observation_space, finding = spaces.Box(0, 8, (2,)), "outside_space"


class Vault(Task):
    """A corridor: left, right or take. Take the key, then leave by the door at the far end. Only that pays."""

    observation_space, action_space, limit = spaces.MultiDiscrete([6, 6, 2]), spaces.Discrete(3), 60

    def start(self):
        (self.cell, self.key), self.has_key = self.np_random.integers(5, size=2), False

    def move(self, action):
        self.cell = int(np.clip(self.cell + (-1, 1, 0)[action], 0, 5))
        self.has_key |= bool(action == 2 and self.cell == self.key)
        return self.pay(), self.is_out()

    def is_out(self):
        return self.has_key and self.cell == 5

    def pay(self):
        return float(self.is_out())

    def observe(self):
        return np.array([self.cell, self.key, self.has_key])

    def info(self):
        return {"is_success": self.is_out()}


class FixedVault(Vault):
    """A puzzle with no chance in it, and a generator that it never needs."""

    def reset(self, *, seed=None, options=None):
        self.dice = np.random.default_rng(seed)
        return super().reset(seed=seed)

    def start(self):
        self.cell, self.key, self.has_key = 2, 0, False


class SlipperyVault(Vault):
    def move(self, action):
        slips = action != 2 and self.np_random.random() < 0.2
        return super().move(1 - action if slips else action)

    def pay(self):
        return 10 * self.is_out() - 1.0


class VaultKeepsTheKey(Vault):
    finding, has_key = "incomplete_reset", False

    def start(self):
        self.cell, self.key = self.np_random.integers(5, size=2)


class VaultRemembersVisits(Vault):
    finding, visited = "shared_state", set()

    def pay(self):
        is_new = (self.cell, self.key, self.t) not in self.visited
        self.visited.add((self.cell, self.key, self.t))
        return super().pay() + 0.001 * is_new


class VaultHidesThePocket(Vault):
    observation_space, finding = spaces.MultiDiscrete([6, 6]), "hidden_state"

    def observe(self):
        return super().observe()[:2]


class VaultHidesTheExit(Vault):
    finding = "hidden_state"

    def start(self):
        super().start()
        self.has_key, self.key, self.exit = True, 0, self.np_random.choice([c for c in range(6) if c != self.cell])

    def is_out(self):
        return self.cell == self.exit


class VaultShowsTheStart(Vault):
    finding = "frozen_observation"

    def observe(self):
        self.shown = self.shown if self.t else self.cell
        return np.array([self.shown, self.key, self.has_key])


class VaultShowsTheLastStep(Vault):
    finding = "frozen_observation"

    def step(self, action):
        observation = self.observe()
        return observation, *super().step(action)[1:]


class VaultPaysForTheKey(Vault):
    finding = "finishing_costs"

    def pay(self):
        return 0.5 * self.has_key + self.is_out()


class VaultWithATrapdoor(Vault):
    finding = "quitting_pays"

    def move(self, action):
        _, is_out = super().move(action)
        return 10.0 * is_out - 1, is_out or (self.cell == 0 and action == 2)


class VaultTotalled(Totalled, SlipperyVault):
    finding = "cumulative_reward"


class Dials(Task):
    """Turn two dials up or down until they show the code."""

    observation_space, action_space, turns = spaces.Box(0, 4, (4,), int), spaces.Discrete(4), [1, -1, 1j, -1j]

    def start(self):
        self.dials, self.code = self.np_random.integers(5, size=(2, 2))

    def move(self, action):
        turn = self.turns[action]
        self.dials = (self.dials + np.array([turn.real, turn.imag], int)).clip(0, 4)
        is_open = bool((self.dials == self.code).all())
        return is_open - 0.01, is_open

    def observe(self):
        return np.append(self.dials, self.code)


class DialsWithARest(Dials):
    action_space, turns = spaces.Discrete(5), [1, -1, 1j, -1j, 0]


class DialsStuck(Dials):
    finding, turns = "action_ignored", [1, -1, 1j, 0]


class DialsMiswired(Dials):
    finding, turns = "action_ignored", [1, -1, 1j, 1j]


class DialsHideTheCode(Dials):
    observation_space, finding = spaces.Box(0, 4, (2,), int), "hidden_state"

    def observe(self):
        return self.dials.copy()


class Cruise(Task):
    """Hold a car at the speed limit on a hilly road. The action is a gear and a pedal."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space, limit = spaces.Dict(gear=spaces.Discrete(2), pedal=spaces.Box(-1, 1, (1,))), 200

    def start(self):
        (self.speed, self.wanted), self.slope = self.np_random.uniform(10, 30, 2), self.np_random.normal()

    def move(self, action):
        self.slope = 0.98 * self.slope + 0.2 * self.np_random.normal()
        self.speed += self.push(action) - 0.5 * self.slope - 0.03 * (self.speed - 20)
        return self.pay() - 0.1 * float(action["pedal"][0]) ** 2, False

    def push(self, action):
        return (1 + action["gear"]) * float(action["pedal"][0])

    def pay(self):
        return -abs(self.speed - self.wanted)

    def observe(self):
        return np.float32([self.speed, self.wanted, self.slope])


class CruiseInABand(Cruise):
    """A reward that is hard to learn, among readings that do not matter."""

    observation_space = spaces.Box(-np.inf, np.inf, (8,))

    def pay(self):
        return float(abs(self.speed - self.wanted) < 1.5)

    def observe(self):
        self.radio = self.radio if self.t else self.np_random.normal(size=3)
        return np.float32([*super().observe(), *self.radio, *self.np_random.normal(size=2)])


class CruiseWithACoarseDial(Cruise):
    def observe(self):
        return np.float32([round(self.speed + self.np_random.normal(0, 0.5)), self.wanted, self.slope])


class CruiseWithAnAverage(Cruise):
    observation_space = spaces.Box(-np.inf, np.inf, (5,))

    def observe(self):
        self.log = self.log if self.t else deque([self.speed] * 3, 3)
        self.log.append(self.speed)
        self.first = self.first if self.t else self.speed
        return np.float32([*super().observe(), np.mean(self.log), self.first])


class CruiseFromTheLimit(Cruise):
    def start(self):
        super().start()
        self.speed = self.wanted


class CruiseHidesTheSign(Cruise):
    observation_space, finding = spaces.Box(-np.inf, np.inf, (2,)), "hidden_state"

    def observe(self):
        return super().observe()[[0, 2]]


class CruiseHidesTheSlope(Cruise):
    observation_space, finding = spaces.Box(-np.inf, np.inf, (2,)), "hidden_state"

    def observe(self):
        return super().observe()[:2]


class CruiseWithTurboLag(Cruise):
    finding = "hidden_state"

    def push(self, action):
        self.boost = 0.8 * (self.boost if self.t > 1 else 0) + 0.2 * super().push(action)
        return self.boost


class CruiseWithAStuckDial(Cruise):
    finding = "frozen_observation"

    def observe(self):
        self.dial = self.dial if self.t else self.speed / 30
        return np.float32([self.dial, self.wanted, self.slope])


class CruiseInOneGear(Cruise):
    finding = "action_ignored"

    def push(self, action):
        return float(action["pedal"][0])


class CruiseWithAClippedPedal(Cruise):
    """The pedal is charged for in full, and then clipped."""

    action_space = spaces.Dict(gear=spaces.Discrete(2), pedal=spaces.Box(-5, 5, (1,)))
    finding = "action_ignored"

    def push(self, action):
        return super().push(action | {"pedal": action["pedal"].clip(-1, 1)})


class CruiseTotalled(Totalled, Cruise):
    finding = "cumulative_reward"


class Quiz(Task):
    """Name the suit of the card that is shown. The deck is shuffled at the reset."""

    observation_space, action_space, back = spaces.Discrete(4), spaces.Discrete(4), 0

    def start(self):
        self.deck = self.np_random.integers(4, size=self.limit + 1)

    def move(self, action):
        return float(action == self.deck[self.t - 1 - self.back]), False

    def observe(self):
        return self.deck[self.t]


class QuizOfMemory(Quiz):
    finding, back = "hidden_state", 2


class QuizShowsOneCard(Quiz):
    finding = "frozen_observation"

    def observe(self):
        return self.deck[0]


class Noughts(Task):
    """Noughts and crosses against chance. No game lasts over five moves, and the board shows that."""

    observation_space = spaces.Dict(board=spaces.Box(-1, 1, (9,), int), action_mask=spaces.MultiBinary(9))
    action_space = spaces.Discrete(9)
    lines = np.array([[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]])

    def start(self):
        self.board = np.zeros(9, int)

    def move(self, action):
        if self.board[action]:
            raise ValueError("an illegal move")
        self.board[action] = 1
        if not (self.winner() or self.board.all()):
            self.board[self.np_random.choice(np.flatnonzero(self.board == 0))] = -1
        return float(self.winner()), bool(self.winner() or self.board.all())

    def winner(self):
        sums = self.board[self.lines].sum(1)
        return int(3 in sums) - int(-3 in sums)

    def observe(self):
        return {"board": self.board.copy(), "action_mask": np.int8(self.board == 0)}


KINDS = [kind for kind in list(globals().values()) if isinstance(kind, type) and issubclass(kind, Task)]
SOUND = [kind for kind in KINDS if kind is not Task and not kind.finding]
FLAWED = [kind for kind in KINDS if kind.finding]
