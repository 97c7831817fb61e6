"""PPO searches where the rewards show no way, and never drives a policy out of what it has solved."""

import threading

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import CASES, CUE, TESTS, metrics, same_weights
from safetensors.numpy import load_file

import policygrad
from policygrad.algorithms.parts import novelty
from policygrad.networks.normalizer import RunningMeanStd
from policygrad.rollout import GOES_ON, Rollout
from policygrad.runs.folder import RunFolder
from policygrad.training.planning.plan import Plan

PLAIN = {"preset": "default", "eval_episodes": 3}


class Band(policygrad.JaxEnv):
    """Keep a level within a band. Outside it a step costs 1 more."""

    observation_space, max_episode_steps = Box(-50, 50, (1,)), 100

    def __init__(self, inside=0.0, action_cost=0.0, continuous=False, width=1.0, crashes=False):
        self.inside, self.action_cost, self.width, self.crashes = inside, action_cost, width, crashes
        self.continuous, self.action_space = continuous, Box(-1, 1, (1,)) if continuous else Discrete(3)

    def reset(self, key):
        return jax.random.uniform(key, (1,), minval=-0.5, maxval=0.5)

    def step(self, state, action, key):
        push = action[0] if self.continuous else action - 1.0
        state = state + 0.3 * push + 0.05 * jax.random.normal(key)
        outside = jnp.abs(state[0]) > self.width
        return state, self.inside - outside - self.action_cost * push**2, outside & self.crashes

    def observe(self, state):
        return state


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [{}, {"inside": -1.0, "width": 2.0}, {"continuous": True, "action_cost": 0.01, "width": 8.0}, {"crashes": True}],
    ids=["0 inside", "a cost inside", "wide with a cost of acting", "a crash outside"],
)
def test_a_solved_task_of_penalties_stays_solved(kind):
    run = policygrad.train(Band, env_args=kind, callback=lambda row: row["update"] < 45, audit=False, **PLAIN)
    later = metrics(run.path)[30:]
    assert max(row["novelty_weight"] for row in later) == 0
    assert np.mean([row["reward_mean"] for row in later]) > kind.get("inside", 0) - 0.05


def test_the_jump_into_the_next_episode_is_no_novelty():
    """Each episode stays in one place. The compiled back end keeps no final observation of one that terminates."""
    places, ends = np.float32([0, 0, 0, 5, 5, 0]).reshape(6, 1, 1), np.arange(6)[:, None] % 2 == 0
    ends[0], slots = False, np.int32([GOES_ON] * 5 + [0])[:, None]
    rollout = Rollout({"numbers": places}, {}, {}, np.zeros((6, 1)), ends, ends & False, None, {}, slots)
    assert not novelty.advantages(rollout, {"numbers": RunningMeanStd.empty(1)}).any()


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
@pytest.mark.scores
def test_an_action_cost_does_not_end_the_search():
    def score(seed, **more):
        return policygrad.train("MountainCarContinuous-v0", steps=100_000, seed=seed, **PLAIN, **more)

    trapped, freed = score(0, novelty_coef=0), score(0)
    assert abs(trapped.evaluation["greedy"]) < 1
    assert freed.evaluation["greedy"] > 85
    weights = [row["novelty_weight"] for row in metrics(freed.path)]
    assert (weights[0], weights[-1]) == (2, 0) and weights == sorted(weights, reverse=True)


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


@pytest.mark.slow
def test_penalties_beside_a_cost_of_time_do_not_end_the_search():
    flags = {"max_episode_steps": 200, "callback": lambda row: row["steps"] < 40_000, "audit": False}
    assert policygrad.train("CliffWalking-v1", **PLAIN | flags).evaluation["greedy"] > -20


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
