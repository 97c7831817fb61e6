"""A rule demonstrates whole episodes, however the run's copies are stepped."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from policygrad.training.planning.plan import Plan
from policygrad.training.trainer import Trainer


class Season(gym.Env):
    """Action 1 pays in the first 60% of an episode, and action 0 in the rest."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, length=200):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        reward, self.steps = float(action == (self.steps < 0.6 * self.length)), self.steps + 1
        return np.float32([self.steps / self.length]), reward, False, self.steps == self.length, {}


def rule(observation):
    return int(observation[0] < 0.6)


def in_lockstep():
    return gym.vector.VectorWrapper(SyncVectorEnv([Season] * 8))


def imitated(env, **settings):
    """The steps that were demonstrated, the clone, and the run's buffer."""
    plan = Plan.new(env, {"imitate": rule, "hidden": 8, "num_envs": 8} | settings)
    with Trainer.open(plan.create(Path("run")), plan) as trainer:
        trainer.imitate_if_due()
        return trainer.progress.steps, trainer.policy(), trainer.replay


@pytest.mark.parametrize(("env", "settings"), [(Season, {}), (in_lockstep, {}), (Season, {"workers": 2})])
def test_the_clone_knows_the_end_of_an_episode(env, settings):
    steps, clone, _ = imitated(env, imitate_steps=800, **settings)
    assert steps == 800
    assert [clone.act(np.float32([time])) for time in (0.1, 0.5, 0.7, 0.9)] == [1, 1, 0, 0]


@pytest.mark.parametrize("env", [Season, in_lockstep])
def test_replay_holds_whole_episodes_with_each_steps_successor(env):
    *_, replay = imitated(env, imitate_steps=440, algo="dqn", memory="stack:2", n_steps=1)
    batch = replay.sample(np.random.default_rng(0))
    before, after = (np.round(200 * inputs["numbers"]) for inputs in (batch.inputs, batch.next_inputs))
    assert np.array_equal(after, before + 1)
    assert after.max() == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("length", "settings", "expected"),
    [(8760, {"steps": 20_000}, 8760), (17_000, {"max_episode_steps": 17_000}, 17_000), (10**9, {}, 16_000)],
    ids=["no limit", "a limit", "endless"],
)
def test_the_default_grows_to_hold_one_episode(length, settings, expected):
    assert imitated(Season, env_args={"length": length}, **settings)[0] == expected


def test_a_function_with_state_sees_one_episode_at_a_time():
    seen = []

    def remembers(observation):
        seen.append(round(10 * observation[0]))
        return 0

    imitated(Season, env_args={"length": 10}, imitate=remembers, imitate_steps=800)
    assert seen == list(range(10)) * 81  # the first episode is shown twice, to learn whether state carries over
