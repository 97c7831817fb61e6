"""A large PPO update runs as an actor's half and a critic's, and must be the same update."""

import numpy as np
import pytest
from helpers import CUE, TESTS, metrics

import policygrad
from policygrad.algorithms import halves
from policygrad.training import threads
from policygrad.training.planning.plan import Plan

SHORT = {"steps": 512, "rollout_steps": 32, "epochs": 2, "hidden": 16, "eval_episodes": 1, "audit": False}


@pytest.fixture
def halved_updates(monkeypatch):
    """From a call of this on, every network counts as large. It gives a list that grows with each halved update."""

    def begin():
        seen, joined = [], halves.joined
        monkeypatch.setattr(threads, "LARGE_PASS", 0)
        monkeypatch.setattr(halves, "joined", lambda *parts: (seen.append(1), joined(*parts))[1])
        return seen

    return begin


@pytest.mark.parametrize("env", [CUE, "Pendulum-v1"])
def test_the_halves_learn_and_log_what_the_whole_does(env, halved_updates):
    whole = policygrad.train(env, preset="default", **SHORT)
    updates = halved_updates()
    halved = policygrad.train(env, preset="default", **SHORT)
    assert len(updates) == 2
    expected, weights = (policygrad.load(run.path).weights for run in (whole, halved))
    for name in expected:
        np.testing.assert_allclose(weights[name], expected[name], atol=1e-5)
    for row, expected_row in zip(metrics(halved), metrics(whole), strict=True):
        assert list(row) == list(expected_row)
        numbers = {name: value for name, value in expected_row.items() if isinstance(value, float)}
        assert {name: row[name] for name in numbers} == pytest.approx(numbers, rel=1e-3, abs=1e-5)


def test_a_critic_that_is_not_finite_stops_a_halved_run(halved_updates):
    updates = halved_updates()
    with pytest.raises(policygrad.RunFailed, match=r"Update 1 .* not finite"):
        policygrad.train(CUE, preset="default", critic_lr=1e30, **SHORT)
    assert updates


@pytest.mark.parametrize(
    "tie", [{"shared_trunk": True}, {"memory": "gru"}, {"joint_clip": True}, {"target_kl": 0.01}, {"algo": "a2c"}]
)
def test_an_actor_and_a_critic_that_are_tied_stay_together(tie):
    free, tied = Plan.new(CUE, {}), Plan.new(CUE, tie)
    assert halves.can_halve(free.algorithm, free.settings)
    assert not halves.can_halve(tied.algorithm, tied.settings)


def test_a_cnn_is_shared():
    plan = Plan.new(f"{TESTS}/cases/shapes.py:Forage", {})
    assert not halves.can_halve(plan.algorithm, plan.settings)
