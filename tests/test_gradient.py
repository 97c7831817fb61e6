"""The trainer's own weights and loss, on every episode of a task whose gradient is known."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import CASES

from policygrad.learn import descent, losses, trpo, weights
from policygrad.learn.state import Batch, Knobs, Recipe, flat
from policygrad.policy.network import Network
from policygrad.policy.normalizer import Moments
from policygrad.rollout import Rollout
from policygrad.settings import Settings
from policygrad.training.agents import initial_learner

TASK = json.loads((CASES / "exact_gradient.json").read_text())
TABLE = Network(4, (), "tanh", False, "categorical", (2,))
POLICY = np.exp(TASK["logits"]) / np.exp(TASK["logits"]).sum(axis=1, keepdims=True)


def episodes(state=0):
    for action, outcomes in enumerate(TASK["outcomes"][state]):
        for chance, after, reward in outcomes:
            for rest_chance, rest in [(1, [])] if after is None else episodes(after):
                step = (state, action, reward, after is None, after or 0)
                yield POLICY[state, action] * chance * rest_chance, [step, *rest]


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
def test_mean_gradient(name, settings):
    settings = Settings(algo="reinforce", gamma=TASK["gamma"], **settings)
    chances, paths = zip(*episodes())
    padded = np.array([path + [(0, 0, 0, True, 0)] * (4 - len(path)) for path in paths]).T
    states, actions, after = (padded[i].astype(int) for i in (0, 1, 4))
    valid = np.arange(4)[:, None] < [len(path) for path in paths]
    rollout = Rollout(None, None, jnp.array(padded[2]), jnp.array(padded[3] > 0), jnp.zeros_like(valid), None, valid)
    critic = jnp.array(TASK["given_critic"])
    raw, _ = weights.estimate(Recipe.of(settings, TABLE), rollout, critic[states], critic[after], Knobs.at(settings, 0))
    log_probs, shares = np.log(POLICY[states, actions]).ravel(), (valid * chances).ravel()
    batch = Batch(np.eye(4)[flat(states)], flat(actions)[:, None], None, log_probs, flat(raw), None, shares)

    def loss(logits):
        table = {"actor.out.weight": logits.T, "actor.out.bias": 0}
        return losses.actor_loss(TABLE, table, batch, Knobs.at(settings, 0))

    gradient = -jax.grad(loss)(jnp.array(TASK["logits"]))
    np.testing.assert_allclose(gradient.ravel(), TASK["estimators"][name]["mean"], atol=1e-5)


def small_problem(**changes):
    settings, rng = Settings(hidden=(8,), **changes), np.random.default_rng(0)
    network = Network(3, (8,), "tanh", settings.shared_trunk, "categorical", (2,))
    learner = initial_learner(settings, network, np.zeros(3))
    features, actions = rng.normal(size=(32, 3)).astype(np.float32), rng.integers(2, size=(32, 1))
    log_probs = network.distribution(network.unpack(learner.agent.parameters), features).log_prob(actions)
    batch = Batch(features, actions, None, log_probs, rng.normal(size=32), 1e4 * np.ones(32), None)
    return network, learner, jax.tree.map(jnp.asarray, batch), Knobs.at(settings, 0)


@pytest.mark.parametrize("shared_trunk", [False, True])
def test_no_policy_gradient_reaches_the_critic(shared_trunk):
    network, learner, batch, knobs = small_problem(shared_trunk=shared_trunk)

    def loss(parameters):
        unpacked = network.unpack(parameters)
        live = batch._replace(weights=batch.weights - network.critic(unpacked, batch.features, jnp))
        return losses.actor_loss(network, unpacked, live, knobs)

    gradient = jax.grad(loss)(learner.agent.parameters)
    assert gradient.actor.any()
    assert not gradient.critic.any()


def test_a_huge_critic_gradient_leaves_the_actor_its_own_clip():
    def actor_step(**changes):
        network, learner, batch, knobs = small_problem(**changes)
        after, _ = descent.step(losses.joint_loss, network, learner, batch, knobs)
        return np.linalg.norm(after.optimizer.mu.actor)

    assert actor_step() > 1000 * actor_step(joint_clip=True)


def test_one_episode_keeps_its_signal_when_standardised():
    learner = small_problem()[1]._replace(weights=Moments.empty())
    moments, _ = weights.standardise(learner, jnp.ones(5), jnp.ones(5), one_episode=True)
    _, standard = weights.standardise(learner._replace(weights=moments), jnp.full(5, 100.0), jnp.ones(5), True)
    assert (standard > 0.9).all()


def test_trpo_keeps_within_its_bound_and_restores_the_weights_when_nothing_helps():
    network, learner, batch, knobs = small_problem(algo="trpo")
    rule = jax.jit(lambda batch: trpo.trpo(network, learner, batch, knobs, np.arange(32)[None])[0].agent.parameters)
    old, new = (
        network.distribution(network.unpack(p), batch.features, None, jnp)
        for p in (learner.agent.parameters, rule(batch))
    )
    assert 0.3 * knobs.max_kl < old.kl(new).mean() <= knobs.max_kl
    assert np.array_equal(rule(batch._replace(weights=jnp.zeros(32))).actor, learner.agent.parameters.actor)
