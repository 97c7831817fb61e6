"""Environments as people really write them."""

import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from cases import awkward_envs
from gymnasium import spaces
from helpers import TESTS, cli, cli_json, metrics, same_weights
from own_envs import GlobalRandom, Plain, ShortOrLong, Spaces, Target, Troubled

import policygrad
from policygrad import BadInput, EnvironmentFault
from policygrad.metrics.episodes import EpisodeCounter, EpisodeTracker


@pytest.mark.parametrize("env", awkward_envs.ALL, ids=lambda env: env.__name__)
def test_awkward(env):
    if hasattr(env, "refusal"):
        with pytest.raises(policygrad.PolicygradError, match=env.__name__) as refusal:
            policygrad.train(env, steps=50_000)
        cause = str(refusal.value).replace(env.__name__, "").lower()
        assert any(word in cause for word in env.refusal)
        assert "step 100 " in cause or not issubclass(env, awkward_envs.Faulty)
    elif hasattr(env, "true_value"):
        policy = policygrad.train(env, steps=20_000, gamma=0.8).policy
        assert policy.value(env().reset()[0]) == pytest.approx(env.true_value(0.8), rel=0.1)
    else:
        assert policygrad.train(env, steps=20_000).evaluation["greedy"] >= env.good_return


def test_a_change_that_float32_cannot_hold_is_still_learned():
    class Timestamp(awkward_envs.RawUnits):
        def observe(self):
            return np.array([1.7e9 + self.cue, 0.1])

    assert policygrad.train(Timestamp, steps=10_000).evaluation["greedy"] == 8


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["reinforce", "dqn"])
def test_masks_and_endless_tasks_under_other_algorithms(algo):
    assert policygrad.train(awkward_envs.MaskedActions, algo=algo, steps=10_000).evaluation["greedy"] >= 7.5
    run = policygrad.train(awkward_envs.NeverEnds, algo=algo, steps=10_000, eval_episodes=1)
    assert run.evaluation["cut_episodes"] == 3


def test_act_honours_a_mask(cartpole):
    policy, observation = cartpole.policy, [0, 0, 0.1, 1]
    assert policy.act(observation) == 1
    assert {policy.act(observation, greedy=False, action_mask=[1, 0]) for _ in range(20)} == {0}
    with pytest.raises(BadInput, match="no legal action"):
        policy.act(observation, action_mask=[0, 0])
    with pytest.raises(BadInput, match="shape"):
        policy.act([0.1])


def test_an_exception_names_the_step_and_leaves_a_checkpoint():
    with pytest.raises(
        EnvironmentFault, match=r"Troubled failed at step 300 .*KeyError: 'valve 7'.*saved at step 2,048"
    ):
        policygrad.train(Troubled, env_args={"trouble": "raise"}, out="run")
    assert policygrad.load("run").act([0.0]) in (0, 1)
    assert Path("run/curve.png").exists()


def test_an_environment_that_calls_exit_is_a_fault():
    with pytest.raises(EnvironmentFault, match=r"step 300 .*SystemExit"):
        policygrad.train(Troubled, env_args={"trouble": "exit"})


def test_a_compiled_fault_names_the_step():
    with pytest.raises(EnvironmentFault, match=r"Target failed at step 7 .*reward"):
        policygrad.train(Target, env_args={"breaks_at": 7})


def test_a_non_finite_update_is_never_saved():
    with pytest.raises(policygrad.RunFailed, match="not finite"):
        policygrad.train(Plain, critic_lr=1e30, out="run")
    assert all(np.isfinite(weight).all() for weight in policygrad.load("run").weights.values())


@pytest.mark.parametrize(
    ("observations", "actions", "word"),
    [
        (spaces.Box(0, 255, (1080, 1920, 3), np.uint8), spaces.Discrete(2), "ResizeObservation"),
        (spaces.Discrete(10**9), spaces.Discrete(2), "memory"),
        (spaces.Dict(route=spaces.Sequence(spaces.Discrete(2))), spaces.Discrete(2), "Sequence"),
        (spaces.Dict(grid=spaces.Discrete(2), mission=spaces.Text(9)), spaces.Discrete(2), r"FilterObs.*\['grid'\]"),
        (spaces.Discrete(2), spaces.Dict(a=spaces.Text(2)), "Text action"),
    ],
)
def test_unsupported_spaces_are_refused_at_the_start(observations, actions, word):
    with pytest.raises(BadInput, match=word):
        policygrad.train(lambda: Spaces(observations, actions))
    assert not Path("runs").exists()


def test_an_instance_that_cannot_be_copied_trains_alone():
    env = Plain()
    env.connection = threading.Lock()
    run = policygrad.train(env, steps=4000)
    assert (run.settings.num_envs, run.evaluation["greedy"]) == (1, 5)
    with pytest.raises(BadInput, match="--env"):
        policygrad.evaluate(run.path)
    assert policygrad.evaluate(run.path, env=env)["greedy"] == 5


def test_a_factory_that_shares_one_environment_is_refused():
    env = Plain()
    with pytest.raises(BadInput, match="same environment"):
        policygrad.train(lambda: env)


def test_a_users_wrappers_stay_on():
    run = policygrad.train(lambda: gym.wrappers.TransformReward(Plain(), lambda reward: -3 * reward + 3), steps=4000)
    assert run.evaluation["greedy"] == 15


def test_the_global_generator_is_seeded_and_then_put_back():
    np.random.seed(5)
    runs = [policygrad.train(GlobalRandom, steps=2000) for _ in range(2)]
    assert same_weights(*(run.path for run in runs))
    assert np.random.rand() == np.random.RandomState(5).rand()


def test_arguments_and_prints_on_the_command_line():
    result = cli_json("train", f"{TESTS}/own_envs.py:Chatty", "--env-arg", "length=3", "--steps", "4k")
    assert result["evaluation"]["greedy"] == 3


def test_a_moved_or_changed_file():
    Path("env.py").write_text((TESTS / "own_envs.py").read_text())
    run = policygrad.train("env.py:Plain", steps=4000).path
    Path("env.py").rename("moved.py")
    assert "--env" in cli("eval", run, status=2).stderr
    assert policygrad.load(run).act([0.0]) == 1
    Path("moved.py").write_text(Path("moved.py").read_text() + "EDITED = True\n")
    assert "has changed" in cli("eval", run, "--env", "moved.py:Plain").stderr


@pytest.mark.slow
def test_parallel_episodes_do_not_favour_the_short_ones():
    run = policygrad.train(ShortOrLong, num_envs=256, rollout_steps=4, steps=60_000, eval_episodes=400)
    first = next(row for row in metrics(run.path) if row["episodes"])
    assert first["return"] == pytest.approx(101, abs=25)
    assert run.evaluation["greedy"] == pytest.approx(101, abs=15)


def test_the_tracker_counts_every_episode_once():
    rng, tracker, counter = np.random.default_rng(0), EpisodeTracker(), EpisodeCounter(3)
    rewards, ended = rng.random((200, 3)), rng.random((200, 3)) < 0.1
    ended[-1] = True
    rows = [
        tracker.add(i, counter.tally(rewards[5 * i : 5 * i + 5], ended[5 * i : 5 * i + 5], np.ones((5, 3), bool)))
        for i in range(40)
    ]
    assert sum(row["episodes"] for row in rows) == ended.sum()
    assert sum(row["episodes"] * row["return"] for row in rows if row["episodes"]) == pytest.approx(rewards.sum())
