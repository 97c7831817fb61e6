"""Starting from an earlier policy, and reaching the current one."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from cases import reported
from gymnasium import spaces
from helpers import metrics, same_weights
from projects import TINY

import policygrad
from policygrad import BadInput

STILL = TINY | {"actor_lr": 1e-12, "critic_lr": 1e-12}
PARTS = {
    "b": spaces.Box(-1, 1, (2,)),
    "d": spaces.Discrete(3),
    "a": spaces.Box(100, 101, (1,)),
    "c": spaces.Discrete(2),
    "e": spaces.Box(0, 255, (8, 8, 3), np.uint8),
}


class Grows(gym.Env):
    def __init__(self, keys="bd", low=-1.0, high=1.0):
        self.observation_space = spaces.Dict({key: PARTS[key] for key in keys})
        self.action_space = spaces.Dict(gear=spaces.Discrete(2), push=spaces.Box(low, high, (2,)))

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        return self.observation_space.sample(), float(action["push"][0]), self.t == 5, False, {}


def untrained(env, out, **settings):
    """The policy before any update. A run that is interrupted at its first step saves it."""

    class Interrupted(env):
        def step(self, action):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        policygrad.train(Interrupted, out=out, **TINY | settings)
    return policygrad.load(out)


def scrambled(policy):
    """As if trained: every weight and statistic has an effect of its own."""
    rng = np.random.default_rng(0)
    for name, array in policy.weights.items():
        change = rng.uniform(0.5, 1.5, array.shape) if "statistics" in name else rng.normal(0, 0.03, array.shape)
        policy.weights[name] = np.asarray(array + change * (1000 if name.endswith("numbers.weight") else 1), np.float32)
    return policy


@pytest.mark.parametrize(
    ("memory", "before", "after", "low"),
    [("none", "b", "abcd", -2), ("stack:2", "bd", "abcde", -2), ("gru", "d", "acd", -5)],
)
def test_more_keys_and_wider_bounds_change_no_action(memory, before, after, low):
    earlier = scrambled(untrained(Grows, "earlier", memory=memory, env_args={"keys": before}))
    arguments = {"keys": after, "low": low, "high": 5}
    wider = untrained(Grows, "wider", start_from=earlier, env_args=arguments)
    actors, space = (earlier.start(), wider.start()), Grows(**arguments).observation_space
    space.seed(0)
    for observation in (space.sample() for _ in range(6)):
        assert actors[1].value(observation) == pytest.approx(actors[0].value(observation), abs=1e-4)
        before, after = (actor.act(observation) for actor in actors)
        assert 1e-3 < abs(before["push"]).max() < 1
        assert (after["gear"], after["push"]) == (before["gear"], pytest.approx(before["push"], abs=1e-5))
    spreads = [
        np.std([policy.start().act(observation, False)["push"][0] for _ in range(300)]) for policy in (earlier, wider)
    ]
    assert spreads[1] == pytest.approx(spreads[0], rel=0.4)


@pytest.mark.slow
def test_a_new_key_is_scaled_by_its_own_spread_and_a_lost_one_is_refused():
    earlier = scrambled(untrained(Grows, "earlier", algo="a2c"))
    grown = policygrad.train(Grows, start_from=earlier, env_args={"keys": "abcd"}, algo="a2c", **TINY)
    assert grown.policy.weights["statistics.numbers.variance"][0] == pytest.approx(1 / 12, rel=0.4)
    with pytest.raises(BadInput, match="earlier ones must keep"):
        policygrad.train(Grows, start_from=grown, **TINY)


def test_the_best_policy_as_a_file_or_an_object():
    settings = TINY | {"steps": 640, "eval_every": 64, "eval_episodes": 4, "actor_lr": 0.003}

    class Dwindles(reported.Lamp):
        steps = 0

        def pay(self, action):
            Dwindles.steps += 1
            return -Dwindles.steps

    run = policygrad.train(reported.Lamp, eval_env=Dwindles, out="run", **settings)
    best, last = (policygrad.load(run, best).weights["actor.0.weight"] for best in (True, False))
    assert abs(best - last).max() > 0.001
    shutil.copy("run/best.safetensors", "kept.safetensors")
    for start in ("run/best.safetensors", "kept.safetensors", policygrad.load(run, best=True)):
        onward = policygrad.train(reported.Lamp, start_from=start, **STILL)
        assert onward.policy.weights["actor.0.weight"] == pytest.approx(best, abs=1e-6)
    shutil.rmtree("run")
    assert policygrad.resume(onward, steps=128).steps == 128
    for path, words in [(onward.path / "bset.safetensors", "Did you mean"), (onward.path / "run.json", "no policy")]:
        with pytest.raises(BadInput, match=words):
            policygrad.train(reported.Lamp, start_from=path)


def test_a_callback_reaches_the_policy_and_logs_figures_of_its_own():
    def probe(row, training):
        training.log(lit=training.policy.act([1.0], greedy=False) >= 0, value=1234.56789)
        training.log({"value": training.policy.value([1.0]), "odd": np.nan})

    settings, seen = TINY | {"steps": 192}, []
    run = policygrad.train(reported.Lamp, callback=probe, **settings)
    plain = policygrad.train(reported.Lamp, callback=lambda row, rows=seen: rows.append(row), **settings)
    rows = metrics(run.path)
    assert same_weights(run.path, plain.path) and len(seen) == 3
    assert [(row.pop("user/lit"), row.pop("user/odd")) for row in rows] == [(1, None)] * 3
    assert [row.pop("user/value") for row in rows][-1] == run.policy.value([1.0])
    assert rows == metrics(plain.path)
    with pytest.raises(BadInput, match="no number"):
        policygrad.train(reported.Lamp, callback=lambda row, training: training.log(note="good"), **settings)


@pytest.mark.slow
def test_a_callbacks_figures_reach_tensorboard():
    pytest.importorskip("tensorboardX")
    policygrad.train(reported.Lamp, callback=lambda row, run: run.log(gap=2), tensorboard=True, out="run", **TINY)
    assert b"user/gap" in next(Path("run/tensorboard").iterdir()).read_bytes()
