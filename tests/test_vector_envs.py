import contextlib
import functools

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import vector as wrappers
from helpers import TESTS, metrics, same_weights
from vector_envs import Counters, Relay

import policygrad
from policygrad import BadInput, EnvironmentFault
from policygrad.algorithms.buffers.replay import Replay
from policygrad.collect.host import HostRunner
from policygrad.envs.vectorize import open_vector_env
from policygrad.inference.noise import draw_noise
from policygrad.rollout import GOES_ON
from policygrad.training.planning.plan import Plan
from policygrad.training.starting.first_agent import fresh_agent

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
SMALL = {"rollout_steps": 16, "hidden": 8, "epochs": 1, "eval_episodes": 3}


def collect(env, rollouts=3, greedy=False, **settings):
    """What an untrained policy's rollouts hold."""
    plan, rng = Plan.new(env, SMALL | settings), np.random.default_rng(0)
    agent, num_envs = fresh_agent(plan.algorithm, plan.settings), plan.settings.num_envs
    with open_vector_env(plan.task, num_envs, plan.settings) as envs:
        runner = HostRunner(plan.algorithm, envs, [7, 3, 90][:num_envs], np.zeros(plan.task.observations.vector_size))
        noises = [draw_noise(rng, plan.task.actions, 16, num_envs) for _ in range(rollouts)]
        return [runner.play(agent, jax.tree.map(np.zeros_like, x) if greedy else x, False) for x in noises]


def transitions(collected, steps=24):
    """Arrays `[time, env, ...]` of each copy's first valid steps, with what each step led to."""
    parts = []
    for rollout, figures in collected:
        assert rollout.terminated[~rollout.valid].all() and not rollout.rewards[~rollout.valid].any()
        goes_on, led_to = rollout.final_slot == GOES_ON, {}
        for name, inputs in rollout.inputs.items():
            led_to[name] = rollout.final_inputs[name][rollout.final_slot]
            led_to[name][goes_on] = np.roll(inputs, -1, axis=0)[goes_on]
        led_to.get("action_mask", np.zeros(goes_on.shape))[rollout.terminated] = 0  # nothing reads it
        named = np.full(goes_on.shape, "", object)
        for place, each in figures.items():
            named[place] = repr(sorted(each.items()))
        parts.append((*rollout[:6], led_to, named))
    valid = np.concatenate([rollout.valid for rollout, _ in collected])
    times = np.array([np.flatnonzero(column)[:steps] for column in valid.T]).T
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[times, np.arange(valid.shape[1])], *parts)


@functools.cache
def from_single_envs(greedy=False, memory="none"):
    return transitions(collect(Relay, greedy=greedy, memory=memory, num_envs=3))


def assert_equal(found, expected):
    jax.tree.map(np.testing.assert_array_equal, found, expected)


KINDS = {
    "sync": lambda mode: SyncVectorEnv([lambda: Relay(reuses_buffer=True)] * 3, autoreset_mode=mode),
    "async": lambda mode: AsyncVectorEnv([Relay] * 3, copy=False, autoreset_mode=mode),
    "async_piped": lambda mode: AsyncVectorEnv([Relay] * 3, shared_memory=False, autoreset_mode=mode),
    "wrapped": lambda mode: VectorWrapper(SyncVectorEnv([Relay] * 3, copy=False, autoreset_mode=mode)),
    "listed_info": lambda mode: wrappers.DictInfoToList(SyncVectorEnv([Relay] * 3, autoreset_mode=mode)),
}


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", KINDS)
def test_the_transitions_equal_those_from_single_environments(kind, mode):
    # Copies that spend steps on resets meet other rows of the noise, so they are compared without any.
    greedy = mode is AutoresetMode.NEXT_STEP and kind not in ("sync", "async")
    with contextlib.closing(KINDS[kind](mode)) as envs:
        found = transitions(collect(envs, greedy=greedy))
    assert found[4].any() and (found[5] & ~found[4]).any()
    assert_equal(found, from_single_envs(greedy))


@pytest.mark.parametrize("memory", ["gru", "stack:3"])
def test_a_late_reset_leaves_nothing_in_the_memory(memory):
    found = collect(KINDS["wrapped"](AutoresetMode.NEXT_STEP), greedy=True, memory=memory)
    assert_equal(transitions(found), from_single_envs(True, memory))


@pytest.mark.parametrize(("mode", "declares"), [("NextStep", True), ("NextStep", False), ("SameStep", False)])
def test_copies_that_drift_apart_give_whole_episodes(mode, declares):
    inputs, _, _, rewards, _, truncated, led_to, _ = transitions(
        collect(Counters(mode=mode, declares=declares), 10), 100
    )
    seen, lengths, times = inputs["numbers"], np.array([2, 3, 7]), np.arange(100)[:, None]
    assert (rewards == 1).all() and (seen[..., 2] == times % lengths).all()
    assert (truncated == (seen[..., 2] == lengths - 1)).all()
    assert (led_to["numbers"] - seen == [0, 0, 1]).all()


def test_a_worker_that_forgets_its_reset_is_still_scored_whole():
    with contextlib.closing(KINDS["async_piped"](AutoresetMode.NEXT_STEP)) as envs:
        found = [collect(envs, rollouts, greedy=True) for rollouts in (1, 2, 3)]
    assert_equal(transitions(found[-1]), from_single_envs(True))


@pytest.fixture(scope="module")
def single_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("single") / "run"
    return policygrad.train(Relay, num_envs=3, steps=192, eval_every=96, audit=False, out=out, **SMALL)


def test_a_run_equals_one_on_single_environments_and_closes_nothing(single_run):
    envs = KINDS["sync"](AutoresetMode.NEXT_STEP)
    for given in (envs, lambda: envs):
        run = policygrad.train(given, steps=192, eval_every=96, **SMALL)
        assert same_weights(run, single_run) and run.evaluation == single_run.evaluation
        assert not envs.closed and not any(env.is_closed for env in envs.envs)


def test_a_file_that_makes_one_resumes(single_run):
    address = f"{TESTS}/vector_envs.py:make_relays"
    run = policygrad.train(address, steps=96, **SMALL)
    assert policygrad.resume(run, steps=192).steps == 192
    assert policygrad.evaluate(single_run, 7, env=address) == policygrad.evaluate(single_run, 7)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_one_that_cannot_be_copied_trains_and_scores(single_run, mode):
    with contextlib.closing(KINDS["async"](mode)) as envs, contextlib.closing(KINDS["async_piped"](mode)) as held_out:
        run = policygrad.train(envs, steps=192, eval_every=96, eval_env=held_out, **SMALL)
        assert same_weights(run, single_run) and run.held_out["greedy"] == single_run.evaluation["greedy"]
        assert policygrad.evaluate(run, 7, env=held_out)["info"] == policygrad.evaluate(single_run, 7)["info"]
        lent = policygrad.train(envs, steps=192, eval_every=96, **SMALL)
        assert metrics(lent)[1]["eval_return"] == metrics(single_run)[1]["eval_return"]
        envs.reset()


@pytest.mark.parametrize("algo", ["ppo", "reinforce"])
def test_wrappers_and_figures_reach_the_metrics(algo):
    envs = wrappers.RecordEpisodeStatistics(wrappers.TransformReward(Counters((5, 5, 5)), lambda reward: reward + 1))
    run = policygrad.train(envs, algo=algo, steps=90, eval_every=45, rollout_steps=16, hidden=8, eval_episodes=4)
    names = "return", "episode_length", "info/age", "info/episode.r"
    assert {tuple(map(row.get, names)) for row in metrics(run) if row["episodes"]} == {(10, 5, 5, 10)}
    assert run.evaluation["greedy"] == metrics(run)[-1]["eval_return"] == 10


def test_episode_statistics_survive_partial_resets():
    envs = wrappers.RecordEpisodeStatistics(SyncVectorEnv([Relay] * 3, autoreset_mode=AutoresetMode.DISABLED))
    figures = [each for collected in collect(envs) for each in collected[1].values()]
    assert [each["episode.r"] for each in figures] == pytest.approx([each["profit"] for each in figures])


def test_a_figure_counts_only_for_the_copies_that_have_it():
    figures = collect(Counters())[0][1]
    assert (figures[1, 0], figures[2, 1]) == ({"age": 2}, {"age": 3, "odd": 3})


def test_no_reset_is_replayed():
    plan = Plan.new(Counters(), {"algo": "dqn", "rollout_steps": 16, "n_steps": 1})
    replay = Replay(plan.settings, plan.task.actions.all_legal)
    for index, (rollout, _) in enumerate(collect(Counters(), 4, algo="dqn")):
        replay.add(rollout, 48 * index)
    sampled = replay.sample(np.random.default_rng(0))
    assert (sampled.rewards == 1).all() and (
        sampled.next_inputs["numbers"] - sampled.inputs["numbers"] == [0, 0, 1]
    ).all()


def test_the_method_of_masks_is_found():
    class Asked(gym.Wrapper):
        def action_masks(self):
            return np.array([False, True])

    envs = VectorWrapper(SyncVectorEnv([lambda: Asked(gym.make("CartPole-v1"))] * 3))
    assert (collect(envs, 1)[0][0].actions["choices"] == 1).all()


def test_the_audit_tries_one_copy():
    class Deaf(Relay):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=np.random.default_rng().integers(2**31).item())

    findings = policygrad.audit(SyncVectorEnv([Deaf] * 2), steps=2000, progress=False).findings
    assert findings[0].id == "unseeded"
    with pytest.raises(BadInput, match="needs a single one"):
        policygrad.audit(Counters())


@pytest.mark.slow
def test_gymnasiums_batched_cartpole_is_learned():
    run = policygrad.train(gym.make_vec("CartPole-v1", 8), steps=40_000, eval_episodes=8)
    assert run.evaluation["greedy"] > 300 and run.evaluation["step_cap"] == 500


class Sb3Like:
    num_envs, step, step_async = 4, None, None


@pytest.mark.parametrize(
    ("env", "settings", "words"),
    [
        (Counters(), {"num_envs": 8}, "of 3 copies, and num_envs is 8"),
        (Counters(), {"workers": 2}, "Leave workers out"),
        (Counters(), {"max_episode_steps": 2}, "set the limit where you make it"),
        (Sb3Like(), {}, "Stable-Baselines3.*num_envs=4"),
    ],
)
def test_a_conflict_is_named(env, settings, words):
    with pytest.raises(BadInput, match=words):
        policygrad.train(env, **settings)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (Counters(mode="Disabled"), "ignores options"),
        (Counters(mode="SameStep", gives_final=False), "has no final_obs"),
        (wrappers.TransformReward(Counters(declares=False), lambda reward: reward + 1), "autoreset_mode"),
        (wrappers.TransformReward(Counters(), lambda reward: reward * np.nan), "step 1: the reward holds nan"),
        (wrappers.TransformObservation(Counters(), lambda seen: seen[:, :2]), r"first reset.*shape \(2,\)"),
    ],
)
def test_a_broken_contract_is_named(env, words):
    with pytest.raises(EnvironmentFault, match=words):
        collect(env)


def test_a_final_observation_that_the_reset_overwrites_is_named():
    class Reuses(gym.ObservationWrapper):
        def __init__(self):
            super().__init__(Relay(reuses_buffer=True))
            self.observation_space = self.observation_space["place"]

        def observation(self, observation):
            return observation["place"]

    with pytest.raises(EnvironmentFault, match="overwrites the array"):
        collect(VectorWrapper(SyncVectorEnv([Reuses] * 3, autoreset_mode=AutoresetMode.SAME_STEP)))
