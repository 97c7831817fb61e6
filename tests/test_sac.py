"""SAC on probe tasks whose values are known."""

import math

import gymnasium as gym
import jax
import numpy as np
import onnxruntime
import pytest
from cases.shapes import Pinpoint
from gymnasium import spaces
from helpers import metrics, same_weights
from scipy import integrate

import policygrad
from policygrad.errors import BadInput
from policygrad.networks.batch_norm import BatchNorm
from policygrad.networks.distributions import SquashedGaussian
from policygrad.training.planning.plan import Plan

SMALL = {"algo": "sac", "hidden": (32, 32), "minibatch_size": 64, "critic_lr": 5e-3, "eval_episodes": 2}
WITH_TARGET = SMALL | {"target_rate": 0.02}
TEXTBOOK = SMALL | {"preset": "textbook-sac", "actor_lr": 3e-3, "lr_schedule": "linear"}
TEXTBOOK |= {"target_rate": 0.1, "initial_temperature": 0.01}


class Aim(gym.Env):
    """It pays 1 for the action 3 + 2 x cue, and less the further off. Its episodes end after five steps."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Box(0, 10, (1,))

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        reward, over = 1 - ((action[0] - 3 - 2 * self.cue) / 5) ** 2, self.steps == 5
        return self.observe(), reward, over and self.terminates, over and not self.terminates, {}

    def observe(self):
        self.cue = self.np_random.uniform(-1, 1)
        return np.float32([self.cue, self.steps / 5 * self.terminates])


@pytest.mark.parametrize("recipe", [SMALL, WITH_TARGET, TEXTBOOK], ids=["default", "target", "textbook"])
@pytest.mark.parametrize(("terminates", "value"), [(False, 5), (True, (1 - 0.8**5) / 0.2)])
def test_it_finds_the_best_action_and_its_value_and_bootstraps_only_at_a_time_limit(recipe, terminates, value):
    settings = {"gamma": 0.8, "n_steps": 1, "target_entropy": -2, "env_args": {"terminates": terminates}}
    policy, cues = policygrad.train(Aim, steps=8000, **recipe | settings).policy, np.linspace(-0.9, 0.9, 19)
    misses = [abs(policy.act([cue, 0])[0] - 3 - 2 * cue) for cue in cues]
    assert np.mean(misses) < 0.35  # the best fixed action misses by 0.95
    assert [policy.value([cue, 0]) for cue in cues] == pytest.approx([value] * len(cues), rel=0.05)


@pytest.mark.parametrize("target", [-1, 0.3])
def test_the_temperature_steers_the_entropy_to_its_target(target):
    settings = SMALL | {"actor_lr": 3e-3, "lr_schedule": "constant", "warmup_steps": 200, "n_steps": 1}
    rows = metrics(policygrad.train(Aim, steps=4000, gamma=0.8, target_entropy=target, **settings).path)
    assert np.mean([row["entropy"] for row in rows[-20:]]) == pytest.approx(target, abs=0.1)


def test_values_include_the_price_of_entropy():
    """With an actor that stands still, each later step is worth its mean reward plus temperature x entropy."""
    held = {"warmup_steps": 4000, "initial_temperature": 2, "n_steps": 1}
    run = policygrad.train(Aim, steps=4000, gamma=0.8, **TEXTBOOK | held)
    actions = 5 + 5 * np.tanh(np.random.default_rng(0).standard_normal(100_000))
    mean_reward, entropy = 1 - (np.mean((actions - 3) ** 2) + 4 / 3) / 25, 0.6698
    expected = 1 - (2 / 5) ** 2 + 0.8 / 0.2 * (mean_reward + 2 * entropy)
    assert run.policy.value([0, 0]) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (2, 0.3), (-1, 2)])
def test_the_density_of_a_squashed_action_sums_to_one(mean, spread):
    noise = np.linspace(-6, 6, 4001)[:, None]
    with jax.enable_x64():
        policy = SquashedGaussian(np.float64([[mean]]), np.float64([[spread]]))
        actions, log_density = np.asarray(policy.sample(noise))[:, 0], np.asarray(policy.log_prob_of_sample(noise))
    assert integrate.trapezoid(np.exp(log_density), actions) == pytest.approx(1, abs=1e-3)
    assert math.isfinite(SquashedGaussian(np.float32([[50]]), np.float32([[1]])).log_prob_of_sample(noise[:1])[0])


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_agent_from_replay_segments(monkeypatch):
    monkeypatch.setattr("policygrad.training.checkpointing.replay_store.SEGMENT_BYTES", 2000)
    settings = SMALL | {"steps": 1280, "replay_size": 500}
    policygrad.train("Pendulum-v1", out="whole", **settings)
    policygrad.train("Pendulum-v1", out="parts", callback=lambda row: row["steps"] < 800, **settings)
    assert policygrad.resume("parts").steps == 1280
    assert same_weights("whole", "parts")


class Seen(gym.Env):
    """A bright half of the picture says which way to push, and a category says how to turn."""

    observation_space = spaces.Dict(picture=spaces.Box(0, 255, (8, 8, 1), np.uint8), turn=spaces.Discrete(2))
    action_space = spaces.Dict(push=spaces.Box(-2, 2, (1,)), turn=spaces.Box(0, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.turn = self.np_random.integers(2, size=2)
        return self.shown(self.side, self.turn), {}

    def step(self, action):
        miss = abs(action["push"][0] / 2 - (self.side - 0.5)) + abs(action["turn"][0] - self.turn)
        return self.shown(self.side, self.turn), -float(miss), True, False, {}

    @staticmethod
    def shown(side, turn):
        picture = np.zeros((8, 8, 1), np.uint8)
        picture[:, 4 * side : 4 * side + 4] = 255
        return {"picture": picture, "turn": turn}


@pytest.mark.slow
def test_it_learns_from_a_picture_in_workers_and_exports():
    run = policygrad.train(Seen, out="run", steps=2560, workers=2, **SMALL | {"minibatch_size": 32})
    assert run.evaluation["greedy"] > -0.3 > -1 > run.evaluation["random"]
    assert run.settings.gradient_steps == 64
    policygrad.export("run")
    observation = Seen.shown(1, 0)
    session = onnxruntime.InferenceSession("run/policy.onnx")
    inputs = {entry.name: np.float32([observation[entry.name.split(".")[-1]]]) for entry in session.get_inputs()}
    assert session.run(["action.push"], inputs)[0][0] == pytest.approx(run.policy.act(observation)["push"], abs=1e-4)


class Unbounded(Aim):
    action_space = spaces.Box(0, np.inf, (1,))


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {}, "sac needs continuous actions"),
        (Unbounded, {}, "Give its Box a low and a high"),
        (Aim, {"memory": "gru"}, "--memory stack:4"),
        (Aim, {"hindsight": True}, "hindsight needs a goal task"),
        (Aim, {"replay_size": 10**9}, "GB of memory.*Lower replay_size"),
    ],
)
def test_what_it_cannot_do_is_refused_with_a_cure(env, settings, message):
    with pytest.raises(BadInput, match=message):
        policygrad.train(env, algo="sac", **settings)


@pytest.mark.slow
def test_it_starts_as_good_as_the_rule_that_it_imitates_and_then_improves():
    def nearly(observation):
        return [4.5 + 2 * observation[0]]

    settings = {"imitate": nearly, "controller": nearly, "imitate_steps": 400, "eval_every": 400, "gamma": 0.8}
    run = policygrad.train(Aim, steps=4000, **SMALL | settings)
    rule, scores = (
        run.evaluation["controller"],
        [row["eval_return"] for row in metrics(run.path) if "eval_return" in row],
    )
    assert min(scores) > 0.95 * rule
    assert run.evaluation["greedy"] > 1.05 * rule


def test_an_experiment_that_changes_the_algorithm_gets_its_defaults_and_keeps_the_users_choices():
    chosen = {"gamma": 0.9, "hidden": (16,), "workers": 2}
    switched = Plan.new(Aim, chosen).changed({"algo": "sac", "n_steps": 2})
    assert switched.settings == Plan.new(Aim, chosen | {"algo": "sac", "n_steps": 2}).settings
    assert switched.settings.gradient_steps == switched.settings.batch_size


def test_a_body_with_joints_gets_wider_critics_unless_the_user_sets_the_layers():
    def critic_layers(**settings):
        return Plan.new(Pinpoint, {"algo": "sac"} | settings).algorithm.network.critics[0].body.hidden

    assert (critic_layers(), critic_layers(hidden=(8,)), critic_layers(critic_hidden=(4,))) == ((256, 256), (8,), (4,))


@pytest.mark.parametrize(("terminates", "factor"), [(False, 3), (True, 1)])
def test_larger_steps_follow_the_warm_up_only_if_no_episode_terminates(terminates, factor):
    settings = SMALL | {"lr_schedule": "constant", "env_args": {"terminates": terminates}}
    usual, larger = (policygrad.train(Aim, steps=640, endless_lr_factor=x, **settings).path for x in (1, 3))
    first, *_, last = metrics(larger)
    assert (first["actor_lr"], first["critic_lr"]) == pytest.approx((0, 5e-3))
    assert (last["actor_lr"], last["critic_lr"]) == pytest.approx((factor * 1e-3, factor * 5e-3))
    assert same_weights(usual, larger) == terminates


def test_one_early_fall_is_remembered_also_by_a_resumed_run():
    class FallsOnce(Aim):
        falls = 1

        def step(self, action):
            observation, reward, _, over, info = super().step(action)
            falls, FallsOnce.falls = FallsOnce.falls, 0
            return observation, reward, bool(falls), over, info

    settings = SMALL | {"lr_schedule": "constant", "endless_lr_factor": 3, "replay_size": 64, "audit": False}
    run = policygrad.train(FallsOnce, steps=320, **settings)
    policygrad.resume(run, env=FallsOnce, steps=384)
    assert [row["critic_lr"] for row in metrics(run.path)] == pytest.approx([5e-3] * 12)


class Body(Aim):
    action_space = spaces.Box(0, 10, (3,))


def test_a_body_with_joints_takes_larger_steps_unless_the_user_sets_a_rate():
    def factor(env, preset=None, **settings):
        return Plan.new(env, {"algo": "sac"} | settings, preset=preset).settings.endless_lr_factor

    assert (factor(Body), factor(Aim), factor(Body, critic_lr=1e-3), factor(Body, "textbook-sac")) == (3, 1, 1, 1)


def test_a_body_with_joints_looks_further_ahead_in_long_episodes():
    def gamma(env, limit, preset=None):
        return Plan.new(env, {"algo": "sac", "max_episode_steps": limit}, preset=preset).settings.gamma

    assert gamma(Body, 1000) == 0.995
    assert gamma(Body, 200) == gamma(Aim, 1000) == gamma(Body, 1000, "textbook-sac") == 0.99


def test_batch_norms_gradient_is_that_of_its_definition():
    norm, rng = BatchNorm("n", 3), np.random.default_rng(0)
    x, weights = rng.normal(2, 3, (2, 16, 3)).astype(np.float32)
    params = {name: rng.normal(size=3).astype(np.float32) for name in norm.parameters}

    def defined(params, x):
        return (x - x.mean(axis=0)) / (x.var(axis=0) + 1e-5) ** 0.5 * params["n.gain"] + params["n.offset"]

    ours, expected = (
        jax.grad(lambda params, x, f=f: (weights * f(params, x) ** 2).sum(), (0, 1))(params, x)
        for f in (lambda params, x: norm.by_own_moments(params, x)[0], defined)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4), ours, expected)


@pytest.mark.slow
@pytest.mark.scores
def test_it_swings_the_pendulum_up_with_a_target_network():
    """Critics that normalise a step and its successor by different moments stay below -500 here."""
    run = policygrad.train("Pendulum-v1", algo="sac", preset="default", steps=7000, target_rate=0.02, seed=41)
    assert run.evaluation["greedy"] > -300
