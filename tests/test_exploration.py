"""PPO gets out of doing nothing, and leaves alone a policy that is not stuck."""

import threading

import gymnasium as gym
import jax
import numpy as np
import pytest
from helpers import CASES, CUE, TESTS, metrics, same_weights
from safetensors.numpy import load_file

import policygrad
from policygrad.algorithms import novelty, stuck
from policygrad.rollout import Rollout
from policygrad.runs.folder import RunFolder
from policygrad.training.plan import Plan

SHAPE = 128, 8
NOISE = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
DRIFT = NOISE.cumsum(axis=0)
STEADY = np.ones(SHAPE, np.float32)
TIME = np.arange(1, SHAPE[0] + 1)[:, None]
PLAIN = {"preset": "default", "eval_episodes": 3}
watch = jax.jit(stuck.watch)


def batch(rewards, life=1000, **extras):
    terminated = np.broadcast_to(TIME % life == 0, SHAPE)
    return Rollout({}, {}, extras, rewards, terminated, np.zeros(SHAPE, bool), None, {}, None)


STORIES = {
    "the cost of acting dies away": (True, [batch(-(NOISE**2)), batch(-0.01 * NOISE**2)]),
    "so does it beside a cost of time": (True, [batch(-1 - abs(NOISE)), batch(-1 - 0.1 * abs(NOISE))]),
    "falls are avoided": (True, [batch(-1 - 99 * (NOISE > 1) * STEADY), batch(-STEADY)]),
    "a clock terminates": (True, [batch(-(NOISE**2), life=50), batch(-0.01 * NOISE**2, life=50)]),
    "costs that followed the state are gone to the last": (True, [batch(-(DRIFT**2)), batch(0 * STEADY)]),
    "costs still vary": (False, [batch(-(NOISE**2)), batch(-0.5 * NOISE**2)]),
    "a distance has shrunk": (False, [batch(-(DRIFT**2)), batch(-0.01 * NOISE**2)]),
    "the goal is reached sooner": (False, [batch(-1 - 99 * (NOISE > 1) * STEADY), batch(-STEADY, life=13)]),
    "the bill comes at the end": (False, [batch(-STEADY * (TIME == 100), life=100), batch(0 * STEADY)]),
    "a target is tracked": (
        False,
        [batch(-(NOISE**2)), batch(-0.01 * NOISE**2, mean=NOISE[..., None], spread=0.1 * STEADY)],
    ),
    "staying alive pays": (False, [batch(STEADY)]),
    "a rare reward has been found": (False, [batch((NOISE > 3) * STEADY), batch(0 * STEADY)]),
}


@pytest.mark.parametrize("story", STORIES)
def test_what_counts_as_stuck(story):
    (is_stuck, batches), signs = STORIES[story], stuck.no_signs()
    for each in batches:
        signs = np.array(watch(stuck.Signs(*signs), each), np.float32)
    assert stuck.Signs(*signs).urge == is_stuck


@pytest.mark.parametrize(
    ("name", "places"),
    [
        ("numbers", np.float32([[0, 0], [0, 1], [-1, 0]])),
        ("categories", np.int32([[0], [40], [1]])),
        ("picture.observation", 255 * np.eye(4, dtype=np.uint8)[:3].reshape(3, 2, 2, 1)),
    ],
)
def test_the_rarer_a_place_the_more_novel(name, places):
    visits = np.repeat([0, 1, 2], [900, 100, 24])
    common, rare, rarest = jax.jit(novelty.novelty)({name: places[visits]})[np.array([0, 900, 1000])]
    assert common < rare < rarest


@pytest.mark.slow
def test_an_action_cost_does_not_end_the_search():
    def score(seed, **more):
        return policygrad.train("MountainCarContinuous-v0", steps=100_000, seed=seed, **PLAIN, **more)

    trapped, freed = score(0, novelty_coef=0), score(0)
    assert abs(trapped.evaluation["greedy"]) < 1
    assert freed.evaluation["greedy"] > 85
    weights = [row["novelty_weight"] for row in metrics(freed.path)]
    assert (weights[0], max(weights), weights[-1]) == (0, 2, 0)


@pytest.mark.slow
def test_only_the_actor_hears_of_novelty_and_a_resumed_search_goes_on_bit_for_bit():
    def train(updates, **more):
        return policygrad.train(
            "MountainCar-v0", steps=40_000, callback=lambda row: row["update"] < updates, **PLAIN, **more
        ).path

    seeking, plain = train(1), train(1, novelty_coef=0)
    first, second = (load_file(run / "policy.safetensors") for run in (seeking, plain))
    assert {name.split(".")[0] for name in first if not np.array_equal(first[name], second[name])} == {"actor"}
    for name in ("reward_mean", "advantage_std", "return_to_go_mean"):
        assert metrics(seeking)[0][name] == metrics(plain)[0][name]

    part, whole = train(12), train(14)
    assert 0 < metrics(part)[-1]["novelty_weight"] < 2
    policygrad.resume(part, callback=lambda row: row["update"] < 14)
    assert same_weights(part, whole)


def test_a_policy_that_was_given_is_not_driven_to_explore(cartpole):
    def novelty_coef(env, **flags):
        return Plan.new(env, flags).settings.novelty_coef

    assert novelty_coef("CartPole-v1") == 2
    assert novelty_coef("CartPole-v1", start_from=cartpole.path) == 0
    assert novelty_coef("CartPole-v1", start_from=cartpole.path, novelty_coef=1) == 1
    assert novelty_coef("CartPole-v1", imitate=lambda observation: 0) == 0


def test_a_stored_run_resumes_without_novelty():
    runs = sorted((TESTS / "stored" / "format-1").glob("*/run.json"))
    assert {RunFolder(file.parent).settings.novelty_coef for file in runs} == {0}


@pytest.mark.parametrize(
    ("env", "flags", "horizon"),
    [
        (CUE, {"max_episode_steps": 500}, (0.99, 0.95)),
        (CUE, {"max_episode_steps": 1000}, (0.997, 0.98)),
        (CUE, {"max_episode_steps": 1000, "gamma": 0.9}, (0.9, 0.98)),
        (CUE, {"max_episode_steps": 1000, "algo": "a2c"}, (0.99, 0.95)),
        ("Pendulum-v1", {"max_episode_steps": 1000}, (0.99, 0.95)),
        (f"{CASES}/shapes.py:Forage", {"max_episode_steps": 1000}, (0.98, 0.9)),
    ],
)
def test_the_horizon_follows_a_long_time_limit(env, flags, horizon):
    settings = Plan.new(env, flags, preset="default").settings
    assert (settings.gamma, settings.lam) == horizon


@pytest.mark.parametrize(("limit", "steps", "batch"), [(500, "1M", 1024), (1000, "100k", 1024), (1000, "1M", 2048)])
def test_a_long_run_with_a_long_horizon_gets_larger_batches_also_from_a_single_copy(limit, steps, batch):
    only_one = gym.make("CartPole-v1").unwrapped
    only_one.lock = threading.Lock()
    flags = {"max_episode_steps": limit, "steps": steps}
    many, single = (Plan.new(env, flags, preset="default").settings for env in ("CartPole-v1", only_one))
    assert (many.batch_size, single.batch_size) == (batch, batch)
    assert (many.num_envs, single.num_envs) == (8, 1)
