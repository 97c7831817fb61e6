"""The rewriting of programs for a CPU changes no result beyond rounding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from policygrad.programs import Program, cpu_rules
from policygrad.programs.rewriting import rewritten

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
    for result in jax.jit(function)(weight, batches):
        np.testing.assert_allclose(result, batches.mT @ np.cos(batches @ weight), atol=1e-4)
