"""Evaluation during training, on held-out data, and the user's own figures."""

from decimal import Decimal

import numpy as np
import pytest
from cases import battery, reported
from helpers import CASES, cli_json, metrics, same_weights

import policygrad
from policygrad.envs.info import MAX_INFO_METRICS, info_metrics_of


class Paid(reported.Lamp):
    def __init__(self, wage=1, bonus=0):
        self.wage, self.bonus = wage, bonus

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        self.errors = (self.errors if self.t > 1 else 0) + 1 - reward
        return (
            observation,
            self.wage * reward + self.bonus,
            terminated,
            truncated,
            {"errors": self.errors, "note": "text"},
        )


def test_evaluating_changes_no_weight_and_stays_a_small_share():
    often, seldom = (policygrad.train(Paid, steps=10_000, eval_every=every) for every in (1024, None))
    assert same_weights(often.path, seldom.path)
    assert all("eval_return" in row for row in metrics(often.path))
    assert 0 < 80 * sum("eval_return" in row for row in metrics(seldom.path)) < 0.1 * seldom.steps


def test_held_out_arguments_replace_some_of_the_runs():
    run = policygrad.train(Paid, steps=5000, env_args={"wage": 2, "bonus": 1}, eval_env_args={"wage": 3})
    last = metrics(run.path)[-1]
    assert (run.evaluation["greedy"], run.held_out["greedy"], last["eval_return"]) == (30, 40, 40)
    assert last["info/errors"] == pytest.approx((30 - last["return"]) / 2)
    again = policygrad.evaluate(run, env_args={"wage": 3})
    assert (again["greedy"], again["info"]) == (40, {"errors": 0})


def test_the_best_by_a_figure():
    settings = {"steps": 6000, "eval_every": 1024, "env_args": {"wage": -1}, "actor_lr": 1e-4, "seed": 1}
    run = policygrad.train(Paid, best_by="info/errors", **settings)
    assert policygrad.evaluate(run, best=True)["info"]["errors"] == 10
    with pytest.raises(policygrad.RunFailed, match="Did you mean info/errors"):
        policygrad.train(Paid, best_by="info/error", **settings)


def test_odd_info_does_no_harm():
    info = {
        "ok": np.True_,
        "gain": np.float32([2]),
        "costs": {"fuel": 3},
        7: 1,
        "frame": np.zeros((9, 9)),
        "nan": np.nan,
    }
    assert info_metrics_of(info | {"big": 10**999, "none": None}) == {"ok": 1, "gain": 2, "7": 1, "costs.fuel": 3}

    class Gone:
        def __getattr__(self, name):
            raise ConnectionError

    odd = {"proxy": Gone(), "cash": Decimal("1.5"), "lost": Decimal("nan"), "cell": np.ones((1, 1))}
    assert (info_metrics_of(odd), info_metrics_of(np.ones(3))) == ({"cash": 1.5, "cell": 1}, {})
    info["itself"] = info
    assert len(info_metrics_of(info | {"wide": dict.fromkeys(range(10**5), 1)})) == MAX_INFO_METRICS


@pytest.mark.slow
def test_a_held_out_split_on_the_command_line():
    battery.write_prices("prices.csv", days=60)
    held_out = ("--eval-env-arg", "split=test", "--best-by", "info/profit")
    trained = cli_json(
        "train", f"{CASES}/battery.py:Battery", "--steps", "3k", "--eval-episodes", 4, *held_out, "--out", "run"
    )
    scores = cli_json("eval", "run", "--env-arg", "split=test")
    assert scores["greedy"] == trained["held_out"]["greedy"] == pytest.approx(scores["info"]["profit"])
    assert scores["greedy"] != trained["evaluation"]["greedy"]


def test_longer_episodes_on_other_data_are_scored_whole():
    class Lasts(reported.Lamp):
        def __init__(self, length=10):
            self.length = length

        def over(self):
            return self.t == self.length

    run = policygrad.train(Lasts, steps=4000)
    assert policygrad.evaluate(run, 2, env=Lasts, env_args={"length": 300})["greedy"] == 300


@pytest.mark.parametrize(("days", "overfits"), [(2, True), (1000, False)])
def test_little_data_is_named_even_where_the_held_out_score_is_higher(days, overfits):
    class Days(reported.Lamp):
        def __init__(self, days, first=0):
            self.days, self.first = days, first

        def reset(self, *, seed=None, options=None):
            observation, info = super().reset(seed=seed)
            self.day = self.first + self.np_random.integers(self.days)
            self.lit = 0
            return observation * 0, info

        def pay(self, action):
            return super().pay(action) + self.day / 10_000

    arguments = {"env_args": {"days": days}, "eval_env_args": {"days": 1000, "first": 1000}}
    run = policygrad.train(Days, steps=5000, **arguments)
    assert run.held_out["greedy"] > run.evaluation["greedy"]
    assert ("overfitting" in [problem.id for problem in policygrad.diagnose(run).problems]) == overfits
