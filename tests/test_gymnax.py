"""Classes of gymnax's form, before its version 1 and since."""

import dataclasses
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import policygrad
from policygrad.envs.vectorize import open_vector_env
from policygrad.training.planning.plan import Plan


@dataclasses.dataclass(frozen=True)
class Params:
    goal: int = 3
    max_steps_in_episode: int = 4


class Ladder:
    """Action 1 climbs a rung. `done` counts the time limit in, and the observation shows the share of time used."""

    default_params = Params()

    def reset_env(self, key, params):
        return jnp.zeros(2), {"rung": 0, "time": 0}

    def step_env(self, key, state, action, params):
        rung, time = state["rung"] + action, state["time"] + 1
        done = (rung == params.goal) | (time >= params.max_steps_in_episode)
        return jnp.array([rung, time / params.max_steps_in_episode]), {"rung": rung, "time": time}, -1.0, done, {}

    def observation_space(self, params):
        return SimpleNamespace(low=0, high=jnp.array([params.goal, 1]), shape=(2,), dtype=jnp.float32)

    def action_space(self, params):
        return SimpleNamespace(n=2)


class NewLadder(Ladder):
    def is_truncated(self, state, params):
        return state["time"] >= params.max_steps_in_episode


class Doubled:
    def __init__(self, env):
        self._env = env

    def __getattr__(self, name):
        return getattr(self._env, name)

    def step(self, key, state, action, params=None):
        observation, state, reward, *rest = self._env.step(key, state, action, params)
        return 2 * observation, state, 2 * reward, *rest


def first_ends(env, plans, **settings):
    """For each sequence of actions: the length, the flags, the final observation and the last reward."""
    plan, found = Plan.new(env, settings), {}
    with open_vector_env(plan.task, len(plans), plan.settings) as envs:
        envs.reset(range(len(plans)))
        for time, actions in enumerate(np.array(plans).T, start=1):
            _, rewards, ends = envs.step(actions, [index for index in range(len(plans)) if index not in found])
            for end in ends:
                found[end.env] = time, end.terminated, end.truncated, *end.final_obs["numbers"], rewards[end.env]
    return [found[index] for index in range(len(plans))]


@pytest.mark.parametrize(("env", "scale"), [(Ladder, 1), (Doubled(Ladder()), 2), (Doubled(NewLadder()), 2)])
def test_a_time_limit_is_a_truncation_with_the_true_final_observation(env, scale):
    early, just_in_time, too_slow = first_ends(env, [[1, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 1]])
    assert early == (3, True, False, 3 * scale, 0.75 * scale, -scale)
    assert just_in_time == (4, True, True, 3 * scale, scale, -scale)
    assert too_slow == (4, False, True, 2 * scale, scale, -scale)


def test_given_parameters_and_a_longer_time_limit_count():
    ends = first_ends((Ladder(), Params(goal=5)), [[1] * 6, [0] * 6], max_episode_steps=6)
    assert [end[:3] for end in ends] == [(5, True, False), (6, False, True)]


@pytest.mark.slow
def test_it_is_learned_compiled():
    run = policygrad.train(lambda: (Ladder(), Params(max_steps_in_episode=9)), steps=5000, eval_episodes=5)
    assert run.backend == "compiled" and run.evaluation["random"] < run.evaluation["greedy"] == -3


def test_a_step_that_would_be_passed_over_is_refused():
    class Shaped(Ladder):
        def step(self, key, state, action, params=None):
            return jax.tree.map(jnp.negative, self.step_env(key, state, action, params))

    with pytest.raises(policygrad.BadInput, match="Put that code into step_env"):
        policygrad.train(Shaped())
