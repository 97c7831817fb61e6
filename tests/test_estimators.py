import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import CASES, python
from hypothesis import given
from hypothesis import strategies as st

from policygrad import estimators

SERIES = ("rewards", "values", "next_values", "terminated", "truncated")
KINDS = {"numpy": np.array, "jax": jnp.array, "torch": lambda data: pytest.importorskip("torch").tensor(data)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", json.loads((CASES / "advantages.json").read_text()), ids=lambda case: case["name"])
def test_known_answers(case, kind):
    arrays = [KINDS[kind](case[name]) for name in SERIES]
    results = [(estimators.gae(*arrays, case["gamma"], float(lam)), right) for lam, right in case["gae"].items()]
    results += [(estimators.n_step(*arrays, case["gamma"], int(n)), right) for n, right in case["n_step"].items()]
    for result, right in results:
        assert type(result) is type(arrays[0])
        np.testing.assert_allclose(result, right, rtol=1e-5, atol=1e-5)


@st.composite
def windows(draw):
    rng, shape = np.random.default_rng(draw(st.integers(0, 10**6))), (draw(st.integers(1, 12)), draw(st.integers(1, 3)))
    rewards, values, next_values = rng.normal(size=(3, *shape))
    terminated, truncated = rng.random((2, *shape)) < 0.2
    next_values[:-1] = np.where((terminated | truncated)[:-1], next_values[:-1], values[1:])
    return rewards, values, next_values, terminated, truncated


fractions = st.floats(0, 1)


@given(windows(), fractions)
def test_the_ends_of_the_ladder_meet(window, gamma):
    rewards, values, next_values, *ends = window
    to_go = estimators.reward_to_go(rewards, *ends, gamma, next_values)
    np.testing.assert_allclose(estimators.gae(*window, gamma, 0), estimators.td(*window, gamma), atol=1e-12)
    np.testing.assert_allclose(estimators.n_step(*window, gamma, 1), estimators.td(*window, gamma), atol=1e-12)
    np.testing.assert_allclose(estimators.gae(*window, gamma, 1), to_go - values, atol=1e-10)
    np.testing.assert_allclose(estimators.n_step(*window, gamma, 10**9), to_go - values, atol=1e-10)


@given(windows(), fractions, fractions)
def test_gae_is_a_geometric_mix_of_n_step_estimates(window, gamma, lam):
    steps = len(window[0])
    mix = sum((1 - lam) * lam ** (n - 1) * estimators.n_step(*window, gamma, n) for n in range(1, steps))
    mix += lam ** (steps - 1) * estimators.n_step(*window, gamma, steps)
    np.testing.assert_allclose(estimators.gae(*window, gamma, lam), mix, atol=1e-10)


def test_whole_return_and_plain_reward_to_go():
    rewards, terminated, truncated = [1, 2, 4, 8, 16], [0, 1, 0, 0, 0], [0, 0, 0, 1, 0]
    assert estimators.whole_return(rewards, terminated, truncated).tolist() == [3, 3, 12, 12, 16]
    assert estimators.reward_to_go(rewards, terminated, truncated, 0.5).tolist() == [2, 2, 8, 8, 16]


def test_a_terminal_next_value_may_be_nan():
    window = [1.0, 1.0], [0.0, 0.0], [0.0, np.nan], [False, True], [False, False]
    assert estimators.gae(*window, 1, 1).tolist() == estimators.n_step(*window, 1, 2).tolist() == [2, 1]


def test_under_jit_with_a_traced_lambda():
    window = [jnp.array(x) for x in ([1.0, 100.0], [0.0, 0.0], [0.0, 0.0], [False, True], [False, False])]
    assert jax.jit(lambda lam: estimators.gae(*window, 1.0, lam))(0.5).tolist() == [51, 100]


def test_shapes_never_broadcast():
    flags = np.zeros(3, bool)
    with pytest.raises(ValueError, match="shape"):
        estimators.gae(np.ones(3), np.ones((3, 1)), np.ones(3), flags, flags)


def test_numpy_users_pay_for_no_framework():
    code = "import policygrad, sys; policygrad.estimators.gae([1], [0], [0], [1], [0])\n"
    code += "print({'jax', 'torch'} & {*sys.modules})"
    assert python(code) == "set()"
