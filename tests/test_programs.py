"""Programs compute in full float32, and their rewriting for a CPU changes no result beyond rounding."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import policygrad
from policygrad import runtime
from policygrad.compilation import cpu_rules
from policygrad.compilation.program import Program
from policygrad.compilation.rewriting import rewritten

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((40_003,), (0,)), ((300, 200), (0,)), ((300, 200), (1,)), ((30, 40, 50), (0, 2)), ((1, 40_003), (1,))],
)
def test_large_sums(shape, axes):
    x = normal(*shape)
    np.testing.assert_allclose(Program(lambda x: x.sum(axes))(x), x.sum(axes, float), atol=2e-3)


@pytest.mark.parametrize(("inputs", "outputs"), [(4, 64), (64, 2)])
def test_weight_gradients_are_rewritten_within_loops_and_batches(inputs, outputs):
    def gradients(weight, batches):
        of_one = jax.grad(lambda weight, x: jnp.sin(x @ weight).sum())
        return jax.lax.map(lambda x: of_one(weight, x), batches), jax.vmap(of_one, (None, 0))(weight, batches)

    weight, batches = normal(inputs, outputs) / 8, normal(3, 32, inputs)
    function = rewritten(gradients, cpu_rules.RULES)
    assert str(jax.make_jaxpr(function)(weight, batches)).count("optimization_barrier") == 4
    for result in runtime.jit(function)(weight, batches):
        np.testing.assert_allclose(result, batches.mT @ np.cos(batches @ weight), atol=1e-4)


class Turning(policygrad.JaxEnv):
    observation_space, action_space, max_episode_steps = spaces.Box(-1, 1, (2,)), spaces.Discrete(2), 4

    def reset(self, key):
        return jnp.ones(2)

    def step(self, state, action, key):
        return state @ np.float32([[0, 1], [-1, 0]]), 1.0 * action, False

    def observe(self, state):
        return state


def precisions_in(text):
    products = [line for line in text.splitlines() if re.search(r"stablehlo\.(dot_general|convolution)", line)]
    assert products
    return {"".join(re.findall("HIGHEST|HIGH", line)[:1]) or "DEFAULT" for line in products}


@pytest.fixture
def lowered(monkeypatch):
    """The text of each program, compiled as it would be for a GPU."""
    monkeypatch.setattr(runtime, "platform", lambda: "gpu")
    texts, compile_it = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda self: texts.append(self.as_text()) or compile_it(self))
    return texts


def test_a_run_and_its_environment_multiply_in_full_precision(lowered):
    policygrad.train(Turning, algo="a2c", hidden=[], steps=1, eval_episodes=1)
    assert precisions_in("\n".join(lowered)) == {"HIGHEST"}
    assert jax.config.jax_default_matmul_precision is None


def test_a_precision_that_the_user_chose_is_kept(lowered):
    def square(x):
        return x @ x

    x = normal(2, 2)
    Program(square)(x)
    with jax.default_matmul_precision("high"):
        Program(square)(x)
    Program(lambda x: jnp.dot(x, x, precision="default"))(x)
    assert list(map(precisions_in, lowered)) == [{"HIGHEST"}, {"HIGH"}, {"DEFAULT"}]
