"""A user's network is stored as it was trained, or refused."""

import itertools
import json
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from own_envs import Spaces

import policygrad
from policygrad import BadInput
from policygrad.errors import RunFailed
from policygrad.inference import numpy_ops
from policygrad.training.planning.plan import Plan

CALLS = itertools.count(1)
BRIEF = {"algo": "a2c", "hidden": [], "steps": 200, "eval_episodes": 1, "out": "run"}


def task():
    return Spaces(spaces.Box(-5, 5, (4,)), spaces.Box(-1, 1, (1,)))


def plan(make):
    return Plan.new(task, {"network": make, "hidden": []})


def function(body):
    return lambda key, space: eqx.nn.Lambda(body)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (function(lambda x: 1 + jax.nn.standardize(x[None], axis=0)[0]), "blind"),
        (function(lambda x: x * next(CALLS)), "pure function"),
    ],
)
def test_a_blind_or_impure_network_is_refused(make, words):
    with pytest.raises(BadInput, match=words):
        plan(make)


def three_sums(x):
    return jnp.stack([(x * 0.1).sum(), x.sum() * 0.1, x[::-1].cumsum()[-1] / 10])


@pytest.mark.parametrize(
    "make",
    [
        function(lambda x: x[three_sums(x).argmax()][None]),
        function(lambda x: jnp.floor(jnp.round(x) / 41 * 41) + jnp.floor((x / x.sum()).sum())),
        function(lambda x: jax.nn.softmax(jax.nn.gelu(x.astype(jnp.bfloat16)).cumsum() * 5)),
        lambda key, space: jax.tree_util.Partial(jnp.matmul, jnp.zeros((3, 4))),
    ],
    ids=["ties", "thresholds", "bfloat16", "starts at zero"],
)
def test_a_sound_network_raises_no_alarm(make):
    assert plan(make).algorithm.network.encoder.width.dense


def test_a_network_that_sees_only_motion_is_not_blind():
    assert Plan.new(task, {"network": function(lambda frames: frames[1] - frames[0]), "memory": "stack:3"}).algorithm


def test_a_fault_of_the_graph_is_found_at_the_start(monkeypatch):
    monkeypatch.setitem(numpy_ops.OPS, "sin", lambda: lambda x: np.where(x > 4, 0, np.sin(x)))
    with pytest.raises(BadInput, match="would not be this network"):
        policygrad.train(task, network=function(jnp.sin), **BRIEF)
    assert not Path("run").exists()


def test_a_fault_found_at_the_end_fails_the_run_and_keeps_its_weights(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RunFailed, match="not the trained network"):
        patch.setitem(numpy_ops.OPS, "tanh", lambda: np.sin)
        policygrad.train("CartPole-v1", **BRIEF | {"hidden": [3], "activation": "tanh"})
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["status"] == "failed"
    assert policygrad.resume("run").resumed_from == summary["steps"] >= 200


def test_half_precision_and_constants_are_stored_for_any_batch():
    def make(key, space):
        def apply(layer, x):
            return jnp.concatenate([jax.nn.relu(layer(x.astype(jnp.bfloat16))), jnp.ones(2, jnp.bfloat16)])

        return jax.tree_util.Partial(apply, eqx.nn.Linear(4, 8, dtype=jnp.bfloat16, key=key))

    policygrad.train(task, network=make, **BRIEF)
    policy, observations = policygrad.load("run"), np.random.default_rng(0).normal(size=(3, 4))
    np.testing.assert_allclose(policy.act_batch(observations), list(map(policy.act, observations)), atol=1e-5)
    assert np.isfinite(policy.value(observations[0])) and policygrad.export("run").exists()
