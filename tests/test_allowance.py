"""The audit and the evaluations take no more steps than the run, and the run says how many they took."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import metrics

import policygrad

QUICK = {"rollout_steps": 32, "epochs": 1, "hidden": 8, "num_envs": 2, "progress": False}


class Billed(gym.Env):
    """Every step, in any process, adds a byte to the file `bill`."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, length=None, wage=1):
        self.length, self.wage = length, wage
        self.bill = os.open("bill", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        os.write(self.bill, b".")
        self.time += 1
        return np.float32([self.np_random.random()]), self.wage * float(action), False, self.time == self.length, {}

    def close(self):
        os.close(self.bill)


def billed():
    return Path("bill").stat().st_size


def always(observation):
    return 1


@pytest.mark.parametrize(
    ("length", "settings", "scores"),
    [
        (500, {}, 3),
        (20, {"eval_env_args": {"wage": 2}, "controller": always}, 10),
        (400, {"eval_env_args": {"wage": 2}, "imitate": always, "audit": False}, 8),
        (None, {"max_episode_steps": 100, "best_by": "-return", "audit": False}, 4),
        (None, {"audit": False}, 3),
    ],
)
def test_they_take_no_more_than_the_run_and_are_counted(length, settings, scores):
    run = policygrad.train(Billed, env_args={"length": length}, steps=1024, **QUICK | settings)
    assert sum(run.env_steps.values()) == billed()
    assert run.env_steps["training"] == run.steps and (run.env_steps["audit"] > 0) == run.settings.audit
    assert billed() <= 2 * run.steps + scores * (length or run.evaluation["step_cap"])
    assert ("eval_episodes", run.evaluation["episodes"]) in [(x["setting"], x["value"]) for x in run.decided]


def test_the_count_and_the_allowance_go_on_after_a_resume():
    run = policygrad.train(Billed, env_args={"length": 50}, steps=1024, audit=False, **QUICK)
    for steps in (1088, 1152):
        run = policygrad.resume(run, steps=steps)
    assert sum(run.env_steps.values()) == billed() <= 2 * 1152 + 3 * 4 * 50


def test_episodes_that_are_asked_for_are_all_played():
    run = policygrad.train(Billed, env_args={"length": 50}, steps=128, eval_episodes=20, audit=False, **QUICK)
    assert (run.evaluation["episodes"], run.env_steps["evaluation"]) == (20, 3 * 20 * 50)


def test_held_out_episodes_that_prove_far_longer_are_given_up_and_never_cut():
    arguments = {"env_args": {"length": 5}, "eval_env_args": {"length": 400}, "max_episode_steps": 400}
    run = policygrad.train(Billed, steps=1024, controller=always, audit=False, **QUICK | arguments)
    assert (run.held_out["episodes"], run.held_out["controller"], run.evaluation["controller"]) == (1, 400, 5)
    assert billed() <= 2 * 1024 + 4 * (400 + 5)


def test_a_time_limit_that_stands_for_none_is_scored_as_none_is():
    huge, none = (policygrad.train(Billed, steps=256, audit=False, max_episode_steps=x, **QUICK) for x in (10**9, None))
    assert huge.evaluation == none.evaluation
    assert policygrad.evaluate(huge)["step_cap"] == huge.evaluation["step_cap"] < 1000
    assert "step_cap" in [each["setting"] for each in huge.decided]


@pytest.mark.parametrize("chosen", [{"num_envs": 1}, {}], ids=["one copy", "a second copy"])
def test_evaluating_often_lets_a_single_copy_finish_its_episodes(chosen):
    class Smooth(Billed):
        action_space, copies = spaces.Box(0, 1, ()), 0

        def reset(self, **arguments):
            Smooth.copies += not hasattr(self, "time")
            return super().reset(**arguments)

    settings = {"algo": "sac", "gradient_steps": 1, "hidden": 8, "eval_episodes": 1, "audit": False} | chosen
    run = policygrad.train(Smooth, env_args={"length": 100}, steps=640, eval_every=64, **settings)
    rows = metrics(run.path)
    assert sum(row["episodes"] for row in rows) >= 5
    assert (Smooth.copies, sum("eval_return" in row for row in rows)) == ((1, 5) if chosen else (2, 10))
