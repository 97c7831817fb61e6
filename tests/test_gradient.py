"""Every policy-gradient algorithm's own advantages and loss, on every episode of tasks whose gradients are known."""

import dataclasses
import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from helpers import CASES
from jax.test_util import check_grads

from policygrad import runtime
from policygrad.algorithms import Batch
from policygrad.algorithms.building import build_algorithm
from policygrad.algorithms.hyperparams import Schedules
from policygrad.algorithms.state import Experience
from policygrad.inference.noise import CONTINUOUS_NOISE, draw_noise, no_noise
from policygrad.networks import memory
from policygrad.networks.actor_critic import Agent
from policygrad.networks.distributions import Distribution
from policygrad.rollout import Rollout, all_flat
from policygrad.settings import Settings
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.observations import ObservationSpec
from policygrad.training.seeding import DeviceGenerator
from policygrad.training.starting.first_agent import fresh_agent


@pytest.fixture(autouse=True)
def with_the_precision_of_training():
    with runtime.precisely():
        yield


TASK = json.loads((CASES / "exact_gradient.json").read_text())
POLICY = np.exp(TASK["logits"]) / np.exp(TASK["logits"]).sum(axis=1, keepdims=True)
POLICY_GRADIENTS = ["reinforce", "a2c", "ppo", "trpo"]
RAW = {"normalize_observations": False, "normalize_rewards": False, "normalize_advantages": False}


class Learning:
    """An algorithm with a fresh state, for two choices."""

    def __init__(self, observation_space, **settings):
        settings = Settings(**settings)
        self.algorithm = build_algorithm(settings, ObservationSpec(observation_space), ActionSpec(spaces.Discrete(2)))
        self.state = self.algorithm.init(fresh_agent(self.algorithm, settings), np.zeros(1, np.float32))
        self.hyper = Schedules.of(settings).at(np.float32(0))
        self.params, self.statistics = self.state.agent

    def outputs(self, params, inputs, length=1):
        return self.algorithm.network.apply(Agent(params, self.statistics), inputs, length)

    def batch(self, *arrays):
        experience = self.experience(*arrays)
        return Batch.of(
            experience, *self.algorithm.estimator(experience, self.hyper), self.hyper["normalize_advantages"]
        )

    def experience(self, inputs, choices, logits, rewards, terminated, valid, values, next_values):
        """All arrays are `[time, episode, ...]`."""
        rollout = Rollout(
            inputs=inputs,
            actions={"choices": choices[..., None]},
            extras={"logits": logits[..., None, :]},
            rewards=rewards,
            terminated=terminated,
            truncated=np.zeros_like(valid),
            valid=valid,
            final_inputs={},
            final_slot=np.zeros_like(choices),
        )
        return jax.tree.map(jnp.asarray, Experience(rollout, rewards, values, next_values, 1.0, self.state.agent))

    def actor_loss(self, params, batch):
        if hasattr(self.algorithm, "policy_loss"):
            return self.algorithm.policy_loss(
                self.outputs(params, batch.inputs, batch.length).distribution, batch, self.hyper
            )
        return self.algorithm.loss(Agent(params, self.statistics), batch, self.hyper | {"value_coef": 0})

    def gradient(self, params, batch):
        return jax.jit(jax.grad(lambda params: -self.actor_loss(params, batch)))(params)


def episodes(state=0):
    for action, outcomes in enumerate(TASK["outcomes"][state]):
        for chance, after, reward in outcomes:
            for rest_chance, rest in [(1, [])] if after is None else episodes(after):
                step = (state, action, reward, after is None, after or 0)
                yield POLICY[state, action] * chance * rest_chance, [step, *rest]


@pytest.mark.parametrize("algo", POLICY_GRADIENTS)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("whole undiscounted return, no baseline", {"estimator": "whole_return", "baseline": False}),
        ("reward-to-go, no baseline", {"estimator": "reward_to_go", "baseline": False}),
        ("gae lam=1, given critic", {"estimator": "reward_to_go"}),
        ("2-step, given critic", {"estimator": "n_step", "n_steps": 2}),
        ("gae lam=0, given critic", {"estimator": "td"}),
        ("gae lam=0.5, given critic", {"lam": 0.5}),
        ("gae lam=0.95, given critic", {"lam": 0.95}),
    ],
)
def test_mean_gradient(name, settings, algo):
    learning = Learning(spaces.Discrete(4), algo=algo, gamma=TASK["gamma"], hidden=(), **RAW, **settings)
    chances, paths = zip(*episodes())
    padded = np.array([path + [(0, 0, 0, True, 0)] * (4 - len(path)) for path in paths]).T
    (states, actions, after), rewards, terminated = padded[[0, 1, 4]].astype(int), padded[2], padded[3] > 0
    valid = np.arange(4)[:, None] < [len(path) for path in paths]
    table, critic = np.array(TASK["logits"]), np.array(TASK["given_critic"])
    inputs = {"categories": states[..., None]}
    batch = learning.batch(inputs, actions, table[states], rewards, terminated, valid, critic[states], critic[after])
    batch = dataclasses.replace(batch, weights=valid.size * (valid * chances).ravel())

    gradient = learning.gradient(learning.params | {"actor.logits.table": table}, batch)["actor.logits.table"]
    np.testing.assert_allclose(gradient.ravel(), TASK["estimators"][name]["mean"], atol=1e-5)


@pytest.mark.parametrize("algo", POLICY_GRADIENTS)
def test_the_recurrent_gradient_is_that_of_the_expected_return(algo):
    """A cue shows at the first of three steps. The last action pays if it matches it, or differs from the first."""
    settings = {"memory": "gru", "memory_size": 3, "hidden": (), "estimator": "reward_to_go", "baseline": False}
    learning = Learning(spaces.Box(-1, 1, (1,)), algo=algo, gamma=1, **RAW, **settings)
    rng, network = np.random.default_rng(0), learning.algorithm.network
    params = {name: rng.normal(0, 0.6, like.shape).astype(np.float32) for name, like in learning.params.items()}
    cues, *actions = np.array(list(itertools.product([0, 1], repeat=4))).T
    rewards = np.array([0 * cues, 0 * cues, 2 * (actions[2] == cues) + (actions[2] != actions[0])], np.float32)

    def play(params):
        """Step by step, as acting does: what each step saw, its logits, and each episode's chance."""
        memory = {name: np.zeros((16, *like.shape), np.float32) for name, like in network.initial_memory().items()}
        seen, logits, chances = [], [], 0.5
        for time, chosen in enumerate(actions):
            seen.append({"numbers": np.float32((2 * cues - 1) * (time == 0))[:, None], **memory})
            outputs = learning.outputs(params, seen[-1])
            logits.append(outputs.heads["logits"][:, 0])
            chances = chances * jax.nn.softmax(logits[-1])[np.arange(16), chosen]
            memory = network.next_memory(outputs, {"choices": chosen[:, None]})
        return jax.tree.map(lambda *steps: jnp.stack(steps), *seen), jnp.stack(logits), chances

    exact = jax.jit(jax.grad(lambda params: play(params)[2] @ rewards[2]))(params)
    inputs, logits, chances = jax.jit(play)(params)
    ends, zeros = np.arange(3)[:, None] == np.full(16, 2), np.zeros((3, 16))
    batch = learning.batch(inputs, np.array(actions), logits, rewards, ends, np.ones_like(ends), zeros, zeros)
    # All episodes in one sequence, so that the memory must be reset between them.
    in_a_row = batch.take(np.arange(48).reshape(3, 16).T.reshape(48, 1))
    ours = learning.gradient(params, dataclasses.replace(in_a_row, weights=48 * np.repeat(chances, 3)))
    assert abs(exact["memory.recurrent"]).max() > 5e-4
    for name in exact:
        np.testing.assert_allclose(ours[name], exact[name], atol=2e-6, err_msg=name)


GENERATORS = {
    "host": lambda: np.random.default_rng(0),
    "device": lambda: DeviceGenerator(np.uint32([1, 2]), np.int32(3)),
}


@pytest.mark.parametrize(("lam", "where"), [(0, "host"), (0.95, "device")])
def test_correlated_noise_leaves_the_gradient_unbiased(lam, where):
    """Pushing costs 1 on even steps and pays 3 on odd ones. With the plain density the first comes out positive."""
    actions, pay = ActionSpec(spaces.Box(-9, 9, (1,))), np.array([-1.0, 3.0, -1.0, 3.0])
    noise = draw_noise(GENERATORS[where](), actions, 4, 400_000, correlation=0.9)
    drawn = noise.draws[CONTINUOUS_NOISE]
    assert np.corrcoef(drawn[1].ravel(), drawn[2].ravel())[0, 1] > 0.5
    advantages = np.triu(float(lam) ** abs(np.subtract.outer(range(4), range(4)))) @ (pay[:, None] * drawn[..., 0])

    def objective(means):
        outputs = {"mean": jnp.repeat(means, 400_000)[:, None], "std": np.ones(1)}
        log_probs = Distribution.of(outputs).given(all_flat(noise.given)).log_prob({"ranges": drawn.reshape(-1, 1)})
        return log_probs @ advantages.ravel() / 400_000

    np.testing.assert_allclose(jax.grad(objective)(jnp.zeros(4)), pay, atol=0.1)


@pytest.mark.parametrize("where", GENERATORS)
def test_correlated_choices_follow_the_density_that_the_loss_uses(where):
    actions, logits = ActionSpec(spaces.Discrete(3)), np.log(np.float32([[[0.6, 0.3, 0.1]]]))
    noise = draw_noise(GENERATORS[where](), actions, 2, 100_000, correlation=0.8)
    distribution = Distribution.of({"logits": logits.repeat(200_000, axis=0)})
    drawn = distribution.sample(all_flat(noise.draws))["choices"]
    assert np.mean(drawn[:100_000] == drawn[100_000:]) > 0.6 > 0.6**2 + 0.3**2 + 0.1**2
    chances = np.exp(distribution.given(all_flat(noise.given)).log_prob({"choices": drawn}))
    # Each choice, weighted by one over its true chance, counts once per step.
    np.testing.assert_allclose(np.bincount(drawn[:, 0], 1 / chances) / 200_000, 1, atol=0.05)


def small_problem(rewards=None, valid=None, **settings):
    """Episodes of one step, side by side."""
    learning, rng = Learning(spaces.Box(-9, 9, (3,)), hidden=(8,), **settings), np.random.default_rng(0)
    inputs, choices = {"numbers": rng.normal(size=(32, 1, 3)).astype(np.float32)}, rng.integers(2, size=(32, 1))
    logits = learning.outputs(learning.params, all_flat(inputs)).heads["logits"]
    ends, zeros = np.ones((32, 1), bool), np.zeros((32, 1))
    rewards, valid = rng.normal(size=(32, 1)) if rewards is None else rewards, ends if valid is None else valid
    return learning, (inputs, choices, logits, rewards, ends, valid, zeros, zeros)


def updated(learning, arrays, state=None):
    update = jax.jit(learning.algorithm.update)
    return update(state or learning.state, learning.experience(*arrays), jax.random.key(0), learning.hyper)


@pytest.mark.parametrize("shared_trunk", [False, True])
def test_no_policy_gradient_reaches_the_critic(shared_trunk):
    learning, arrays = small_problem(shared_trunk=shared_trunk)
    experience = learning.experience(*arrays)

    def loss(params):
        live = experience.rewards - learning.outputs(params, all_flat(arrays[0])).value[:, None]
        return learning.actor_loss(params, Batch.of(experience, live, live, False))

    gradient = learning.algorithm.network.by_group(jax.jit(jax.grad(loss))(learning.params))
    assert [any(part.any() for part in gradient[group].values()) for group in ("actor", "critic")] == [True, False]


def test_a_huge_critic_gradient_leaves_the_actor_its_own_clip():
    def actor_step(**settings):
        state, _, _ = updated(*small_problem(1e4 + np.arange(32.0)[:, None], algo="a2c", **settings))
        return np.linalg.norm(state.optimizer["actor"][0].mu)

    assert actor_step() > 1000 * actor_step(joint_clip=True)


@pytest.mark.parametrize("algo", ["ppo", "trpo"])
def test_a_step_that_is_not_valid_has_no_effect(algo):
    valid = np.arange(32)[:, None] % 3 > 0
    learning, (inputs, choices, logits, rewards, *rest) = small_problem(
        valid=valid, algo=algo, epochs=2, minibatch_size=8
    )
    update, key = jax.jit(learning.algorithm.update), jax.random.key(0)
    first, second = (
        update(learning.state, learning.experience(inputs, taken, logits, paid, *rest), key, learning.hyper)[0].agent
        for taken, paid in [(choices, rewards), (np.where(valid, choices, 1 - choices), np.where(valid, rewards, 50))]
    )
    jax.tree.map(np.testing.assert_array_equal, first, second)
    assert not np.array_equal(first.params["actor.0.weight"], learning.params["actor.0.weight"])


def test_one_episode_keeps_its_signal_when_standardised():
    learning, poor = small_problem(np.ones((32, 1)), algo="reinforce", estimator="reward_to_go")
    state, _, metrics = updated(learning, poor)
    assert metrics["actor_grad_norm"] == 0
    assert updated(learning, (*poor[:3], 100 * poor[3], *poor[4:]), state)[2]["actor_grad_norm"] > 0.01


def test_trpo_keeps_within_its_bound_and_leaves_the_actor_when_nothing_helps():
    learning, arrays = small_problem(algo="trpo")
    agent, batch = learning.state.agent, learning.batch(*arrays)
    step = jax.jit(lambda batch: learning.algorithm.trust_region_step(agent, agent, batch, learning.hyper)[0])
    assert 0.003 < batch.behaviour.kl(learning.outputs(step(batch).params, batch.inputs).distribution).mean() <= 0.01
    unmoved = step(dataclasses.replace(batch, advantages=jnp.zeros(32)))
    jax.tree.map(np.testing.assert_array_equal, unmoved.params, agent.params)


def test_no_noise_is_greedy():
    distribution = Distribution.of({"logits": np.float32([[[0, 2, 1]]]), "mean": np.float32([[0.5]]), "std": 1})
    drawn = distribution.sample(no_noise(ActionSpec(spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (1,))])), 1))
    assert (drawn["choices"].item(), drawn["ranges"].item()) == (1, 0.5)


def test_the_grus_own_derivatives_hold_to_the_second_order_that_trpo_takes():
    rng, running = np.random.default_rng(0), np.array([1.0, 1, 0, 1]).reshape(4, 1, 1)
    recurrent, gates, first = rng.normal(size=(2, 6)), rng.normal(size=(4, 1, 6)), rng.normal(size=(1, 2))
    with jax.enable_x64():
        gradient = jax.grad(lambda *trained: memory._states(*trained, running, first).sum(), (0, 1))
        check_grads(jax.jit(gradient), (recurrent, gates), order=1, modes=["fwd"])
