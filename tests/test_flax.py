"""Flax's modules hold state beside their parameters. It is never trained, and may not change."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest
from flax import nnx
from gymnasium import spaces
from own_envs import Spaces

import policygrad
from policygrad import BadInput


def train(make):
    def task():
        return Spaces(spaces.Box(-5, 5, (4,)), spaces.Discrete(2))

    return policygrad.train(task, network=make, algo="a2c", hidden=[], steps=200, eval_episodes=1)


def with_nnx(make_layer):
    class Net(nnx.Module):
        def __init__(self, rngs):
            self.linear, self.layer = nnx.Linear(4, 4, rngs=rngs), make_layer(rngs)

        def __call__(self, x):
            return x + nnx.jit(lambda layer, x: layer(x))(self.layer, self.linear(x))

    return lambda key, space: Net(nnx.Rngs(key))


def with_linen(learning):
    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            return x + nn.BatchNorm(use_running_average=not learning)(nn.Dense(4)(x))

    def apply(variables, x):
        return Net().apply(variables, x, mutable=["batch_stats"] if learning else [])[0]

    return lambda key, space: jax.tree_util.Partial(apply, Net().init(key, jnp.zeros(4)))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (with_nnx(lambda rngs: nnx.BatchNorm(4, rngs=rngs)), "changes its layer.mean"),
        (with_linen(learning=True), "changes its batch_stats"),
        (with_nnx(lambda rngs: nnx.Dropout(0.5, rngs=rngs)), "dropout"),
    ],
)
def test_batch_statistics_and_dropout_are_refused(make, words):
    with pytest.raises(BadInput, match=words):
        train(make)


@pytest.mark.parametrize(
    "make",
    [with_nnx(lambda rngs: nnx.BatchNorm(4, use_running_average=True, rngs=rngs)), with_linen(learning=False)],
    ids=["nnx", "linen"],
)
def test_only_parameters_are_trained(make):
    weights = train(make).policy.weights
    mean, scale = (
        next(x for name, x in weights.items() if "torso" in name and end in name) for end in ("mean", "scale")
    )
    assert (mean == 0).all() and (scale != 1).all()
