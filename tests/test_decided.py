"""Each choice that is made for the user is said, and follows from what they asked for."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces
from helpers import CUE
from own_envs import Spaces
from projects import TINY

import policygrad
from policygrad.api.training import plan_run
from policygrad.cli.training import train as command
from policygrad.training.planning.plan import Plan


def decided(env, **settings):
    return {each.setting: each.value for each in Plan.new(env, settings).decided}


def observing(space):
    return lambda: Spaces(space, spaces.Discrete(2))


def test_they_are_printed_and_stored():
    printed = CliRunner().invoke(command, ["CartPole-v1", "--steps", "1", "--out", "run"]).stdout
    stored = json.loads(Path("run/summary.json").read_text())["decided"]
    assert {each["setting"]: each["value"] for each in stored}.items() >= {
        ("preset", "CartPole-v1"),
        ("backend", "compiled"),
    }
    assert all(f"{each['setting']} {each['value']}" in printed and each["reason"] in printed for each in stored)
    assert policygrad.resume("run", steps=3000, eval_episodes=1).decided[:2] == stored[:2]


def test_only_what_the_user_left_open_is_listed():
    assert decided(CUE) == {}
    assert decided(CUE, max_episode_steps=600) == {"gamma": 0.997, "lam": 0.98}
    assert decided(CUE, max_episode_steps=600, gamma=0.9) == {"lam": 0.98}
    assert decided(CUE, rollout_steps=4) == {"minibatch_size": 32}


@pytest.mark.parametrize(
    ("space", "network"),
    [
        (spaces.Box(-1e6, 1e6, (10, 10)), "mlp"),
        (spaces.Box(0, 1, (32, 16)), "mlp"),
        (spaces.Box(0, 100, (20, 20), np.int32), "mlp"),
        (spaces.Box(-1e6, 1e6, (4, 10, 10)), "mlp"),
        (spaces.Box(0, 255, (10, 10), np.uint8), "cnn"),
    ],
    ids=str,
)
def test_a_table_is_not_taken_for_a_picture(space, network):
    plan = Plan.new(observing(space), {})
    assert bool(plan.task.observations.images) == (network == "cnn")
    assert decided(observing(space))["network"] == network
    assert "network" not in decided(observing(space), network="cnn")


def test_the_pictures_can_be_named():
    env = observing(spaces.Dict(depth=spaces.Box(0, 9, (8, 8)), jobs=spaces.Box(0, 9, (8, 8))))
    run = policygrad.train(env, pictures="depth", **TINY | {"hidden": 4})
    assert [leaf.name for leaf in run.policy.observations.images] == ["depth"]
    assert policygrad.train(env, start_from=run.path, **TINY).settings.pictures == ("depth",)
    with pytest.raises(policygrad.BadInput, match="Did you mean depth"):
        Plan.new(env, {"pictures": "dept"})


@pytest.mark.parametrize(
    ("chosen", "change"),
    [
        ({}, {"memory": "gru"}),
        ({"hidden": (64, 64)}, {"memory": "gru"}),
        ({"memory": "gru"}, {"memory": "none"}),
        ({}, {"max_episode_steps": 1000}),
        ({"algo": "dqn"}, {"algo": "ppo"}),
    ],
    ids=str,
)
def test_a_try_builds_what_train_would(chosen, change):
    tried = Plan.stored(Plan.new(CUE, chosen).create(Path("run"))).changed(change)
    trained = Plan.new(CUE, chosen | change)
    assert (tried.settings, tried.decided) == (trained.settings, trained.decided)


def three_valves():
    return gym.wrappers.TimeLimit(Spaces(spaces.Box(0, 1, (1,)), spaces.Box(0, 1, (3,))), 9)


@pytest.mark.parametrize(("chosen", "factor"), [({}, 1), ({"endless_lr_factor": 3}, 3)])
def test_a_learning_rate_that_the_user_gives_later_is_not_multiplied(chosen, factor):
    run, rate = Plan.new(three_valves, {"algo": "sac"} | chosen).create(Path("run")), {"actor_lr": 1e-4}
    assert run.settings.endless_lr_factor == 3
    plans = (
        Plan.stored(run).changed(rate),
        Plan.resumed(run, None, rate),
        plan_run(None, "run/settings.json", None, rate),
    )
    assert [plan.settings.endless_lr_factor for plan in plans] == [factor] * 3
    assert Plan.resumed(run, None, {"steps": 10**6}).settings.endless_lr_factor == 3
