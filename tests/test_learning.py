"""Every rung learns. `python -m benchmarks scores` holds the full table."""

import gymnasium as gym
import numpy as np
import pytest
from cases import inventory
from helpers import CUE, INVENTORY, metrics
from own_envs import Target

import policygrad

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("env", "algo", "steps", "goal"),
    [
        ("CartPole-v1", "ppo", 50_000, 495),
        ("CartPole-v1", "a2c", 200_000, 475),
        pytest.param("CartPole-v1", "reinforce", 400_000, 475, marks=pytest.mark.scores),
        pytest.param("CartPole-v1", "trpo", 60_000, 475, marks=pytest.mark.scores),
        pytest.param("CartPole-v1", "dqn", 50_000, 400, marks=pytest.mark.scores),
        ("Pendulum-v1", "ppo", 100_000, -200),
        pytest.param("Pendulum-v1", "reinforce", 400_000, -400, marks=pytest.mark.scores),
        pytest.param("MountainCarContinuous-v0", "ppo", 60_000, 90, marks=pytest.mark.scores),
    ],
)
def test_median_of_three_seeds(env, algo, steps, goal):
    def reaches_it(seed):
        run = policygrad.train(env, algo=algo, steps=steps, seed=seed, eval_episodes=10)
        assert run.backend == "compiled"
        return run.evaluation["greedy"] >= goal

    reached = reaches_it(41) + reaches_it(42)
    assert reached == 2 or reached + reaches_it(43) == 2


@pytest.mark.scores
def test_inventory_with_no_tuning_beats_the_best_reorder_rule():
    assert inventory.score(policygrad.train(INVENTORY, seed=41).policy.act) > 32_707


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "reinforce", "num_envs": 1, "estimator": "whole_return", "baseline": False},
        {"algo": "a2c", "estimator": "td", "shared_trunk": True},
        {"algo": "ppo", "estimator": "n_step", "lr_schedule": "cosine", "minibatch_size": 100},
        {"algo": "trpo"},
        {"algo": "dqn"},
    ],
    ids=lambda settings: settings["algo"],
)
def test_every_algorithm_on_the_gymnasium_back_end(settings):
    assert policygrad.train(CUE, steps=10_000, **settings).evaluation["greedy"] == 8


@pytest.mark.parametrize(("backend", "spread"), [("compiled", "per_state"), ("gymnasium", "fixed")])
def test_a_users_jax_environment(backend, spread):
    run = policygrad.train(Target, steps=12_000, backend=backend, spread=spread)
    assert run.evaluation["greedy"] > -4 > -15 > run.evaluation["random"]
    assert (len({round(row["spread"], 5) for row in metrics(run.path)}) == 1) == (spread == "fixed")


def test_auto_lambda_rises_for_late_rewards_and_falls_for_noisy_ones():
    late, noisy = (
        np.mean(
            [row["lam"] for row in metrics(policygrad.train(f"policygrad/{task}-v0", lam="auto", steps=20_000).path)]
        )
        for task in ("DelayedReward", "NoisyReward")
    )
    assert late > 0.96 > 0.9 > noisy


@pytest.mark.scores
def test_reinforce_in_a_loop_of_ones_own():
    env, agent, returns = gym.make("CartPole-v1"), policygrad.Reinforce(state_dim=4, action_dim=2, seed=0), []
    for episode in range(250):
        state, done = env.reset(seed=episode)[0], False
        while not done:
            state, reward, terminated, truncated, _ = env.step(agent.select_action(state))
            agent.store_reward(reward)
            done = terminated or truncated
        returns.append(agent.update(truncated_at=None if terminated else state)["return"])
    assert np.mean(returns[-20:]) > 5 * np.mean(returns[:10])


def test_reinforce_refuses_rewards_that_are_out_of_step():
    agent = policygrad.Reinforce(2, 1, continuous=True)
    with pytest.raises(policygrad.BadInput, match="select_action"):
        agent.store_reward(1)
    assert agent.select_action([0, 0]).shape == (1,)
    with pytest.raises(policygrad.BadInput, match="store_reward"):
        agent.update()
