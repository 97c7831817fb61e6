"""Trading on a fixed price series, from a random start: go short, flat or long."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

WINDOW, LENGTH, FEE = 8, 120, 0.001


def history(days=4000):
    rng = np.random.default_rng(2024)
    returns = np.convolve(rng.normal(0, 0.01, days), [1, 0.3, 0.1])[:days]
    return 100 * np.exp(np.cumsum(returns))


def readings(count):
    return spaces.Box(-np.inf, np.inf, (count,), np.float32)


class Trader(gym.Env):
    """The observation is the last returns and the position. The reward is the day's profit, less fees."""

    observation_space, action_space = readings(WINDOW + 1), spaces.Discrete(3)
    finding, prices = None, history()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.first_day()
        self.last_day = self.day + LENGTH
        self.open_account()
        return self.observe(), {}

    def first_day(self):
        return int(self.np_random.integers(WINDOW, len(self.prices) - LENGTH - 1))

    def open_account(self):
        self.position, self.equity = 0, 1.0

    def step(self, action):
        before, self.position = self.position, self.trade(action)
        self.day += 1
        change = self.prices[self.day] / self.prices[self.day - 1] - 1
        profit = self.position * change - FEE * abs(self.position - before)
        self.equity *= 1 + profit
        reward = float(self.pay(profit, change))
        return self.observe(), reward, self.is_over(), self.day >= self.last_day, self.info()

    def trade(self, action):
        return action - 1

    def pay(self, profit, change):
        return profit

    def is_over(self):
        return False

    def info(self):
        return {"equity": self.equity}

    def returns(self):
        return 100 * np.diff(np.log(self.prices[self.day - WINDOW : self.day + 1]))

    def observe(self):
        return np.float32([*self.returns(), self.position])


class OneBacktest(Trader):
    def first_day(self):
        return WINDOW


class FreshPrices(Trader):
    def first_day(self):
        self.prices = 100 * np.exp(np.cumsum(self.np_random.normal(0, 0.01, WINDOW + LENGTH + 1)))
        return WINDOW


class AnyFraction(Trader):
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def trade(self, action):
        return float(action[0])


class Shares(Trader):
    """Hold, buy or sell one share, up to five, with the illegal orders masked."""

    def action_masks(self):
        return [True, self.position < 5, self.position > 0]

    def trade(self, action):
        return self.position + (0, 1, -1)[action]


class SettledAtTheEnd(Trader):
    observation_space = readings(WINDOW + 3)

    def pay(self, profit, change):
        return (self.equity - 1) * self.is_over()

    def is_over(self):
        return self.day >= self.last_day

    def observe(self):
        return np.float32([*super().observe(), self.equity, (self.last_day - self.day) / LENGTH])


class RawPrices(Trader):
    def returns(self):
        return self.prices[self.day - WINDOW + 1 : self.day + 1]


class OneLedger(Trader):
    finding, ledger = "shared_state", []

    def open_account(self):
        super().open_account()
        self.ledger.clear()

    def trade(self, action):
        self.ledger.append((0, 1, -1)[action])
        return int(np.clip(sum(self.ledger), -3, 3))


class PositionCarriedOver(Trader):
    finding, position = "incomplete_reset", 0

    def open_account(self):
        self.equity = 1.0


class CursorRunsOn(Trader):
    finding, day = "incomplete_reset", WINDOW

    def first_day(self):
        return self.day


class SlippageUnseeded(Trader):
    finding = "unseeded"

    def __init__(self):
        self.rng = np.random.default_rng()

    def pay(self, profit, change):
        return profit - abs(self.position) * self.rng.exponential(0.0002)


class OnePath(Trader):
    finding = "same_episode"

    def first_day(self):
        np.random.seed(42)
        self.prices = 100 * np.exp(np.cumsum(np.random.normal(0, 0.01, WINDOW + LENGTH + 1)))
        return WINDOW


class WindowNeverSlides(Trader):
    finding = "frozen_observation"

    def open_account(self):
        super().open_account()
        self.window = super().returns()

    def returns(self):
        return self.window


class OnlyGainsDeclared(Trader):
    observation_space, finding = spaces.Box(0, np.inf, (WINDOW + 1,), np.float32), "outside_space"


class HoldingsUnseen(Trader):
    observation_space, finding = readings(WINDOW), "hidden_state"

    def trade(self, action):
        return int(np.clip(self.position + (0, 1, -1)[action], 0, 5))

    def observe(self):
        return np.float32(self.returns())


class ShortIsFlat(Trader):
    finding = "action_ignored"

    def trade(self, action):
        return max(action - 1, 0)


class WholeShares(Trader):
    action_space, finding = spaces.Box(-1, 1, (1,), np.float32), "action_ignored"

    def trade(self, action):
        return int(action[0])


class PaidTheMarket(Trader):
    finding = "reward_ignores_actions"

    def pay(self, profit, change):
        return change


class ProfitToDate(Trader):
    finding = "cumulative_reward"

    def pay(self, profit, change):
        return self.equity - 1


class NetWorth(Trader):
    finding = "cumulative_reward"

    def pay(self, profit, change):
        return 10_000 * self.equity


class RuinEndsTheRent(Trader):
    """Each day costs more than trading can earn, and a loss of 5% ends that."""

    observation_space, finding = readings(WINDOW + 2), "quitting_pays"

    def pay(self, profit, change):
        return profit - 0.02

    def is_over(self):
        return bool(self.equity < 0.95)

    def info(self):
        return {"is_success": self.day >= self.last_day and self.equity > 1}

    def observe(self):
        return np.float32([*super().observe(), self.equity])


class SalaryUntilTheTarget(Trader):
    observation_space, finding = readings(WINDOW + 2), "finishing_costs"

    def pay(self, profit, change):
        return profit + 0.02 + 0.1 * self.is_over()

    def is_over(self):
        return bool(self.equity > 1.05)

    def info(self):
        return {"is_success": self.is_over()}

    def observe(self):
        return np.float32([*super().observe(), self.equity])


class DoneAtTheLastRow(Trader):
    finding = "timeout_as_termination"

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, reward, truncated, False, info
