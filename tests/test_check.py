import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import gae_functions, reported
from helpers import CASES, cli, cli_json

import policygrad
from policygrad import check_gae, testing


@pytest.mark.parametrize("function", [*gae_functions.RIGHT, policygrad.estimators.gae], ids=lambda f: f.__name__)
def test_right_functions_pass(function):
    testing.assert_gae(function)


@pytest.mark.parametrize("function", gae_functions.FAULTY, ids=lambda f: f.__name__)
def test_each_fault_is_named_with_an_input_that_shows_it(function):
    (fault,) = check_gae(function).faults
    assert fault.id == function.__name__
    assert len(fault.example["input"]["rewards"]) <= 2
    again = function(**{name: np.array(value) for name, value in fault.example["input"].items()})
    assert (again[fault.example["output"] == "returns"] if isinstance(again, tuple) else again) == pytest.approx(
        fault.example["got"], abs=1e-5
    )
    assert fault.example["got"] != pytest.approx(fault.example["expected"])


def test_the_command():
    assert "time limit" in cli("check", f"{CASES}/gae_functions.py:with_last_value").stdout
    result = cli_json("check", f"{CASES}/gae_functions.py:trace_crosses_episodes", status=1)
    assert (result["ok"], result["faults"][0]["example"]["got"]) == (False, [95.05, 100])
    assert "Did you mean runs_forwards" in cli("check", f"{CASES}/gae_functions.py:runs_forward", status=2).stderr


def on_lists(next_value, rewards, masks, values, gamma=0.99, tau=0.95):
    values, running, returns = values + [next_value], 0, []  # noqa: RUF005
    for t in range(len(rewards))[::-1]:
        running = rewards[t] + gamma * masks[t] * (values[t + 1] + tau * running) - values[t]
        returns.insert(0, running + values[t])
    return returns


@jax.jit
def scanned(rewards, values, dones, last_val, gamma, gae_lambda):
    def step(carry, now):
        running = now[0] + gamma * (1 - now[2]) * (carry[1] + gae_lambda * carry[0]) - now[1]
        return (running, now[1]), running

    return jax.lax.scan(step, (jnp.zeros_like(last_val), last_val), (rewards, values, dones), reverse=True)[1]


def two_faults(rewards, values, dones, last_value, gamma, lam):
    out, running, later = np.zeros(len(rewards)), 0, last_value
    for t in range(len(rewards))[::-1]:
        out[t] = running = rewards[t] + gamma * later - values[t] + lam * running * (1 - dones[t])
        later = values[t]
    return out


def ignores_its_last_value(rewards, values, dones, last_value, gamma, lam):
    later = values[len(rewards)] if len(values) > len(rewards) else 0
    return gae_functions.with_last_value(rewards, values[: len(rewards)], dones, later, gamma, lam)


def test_other_styles_and_faults():
    assert "list" in check_gae(on_lists).convention
    assert check_gae(on_lists).ok
    assert check_gae(scanned).ok
    assert {fault.id for fault in check_gae(two_faults).faults} == {"bootstraps_past_end", "trace_lacks_gamma"}
    assert check_gae(ignores_its_last_value).faults[0].id == "drops_last_value"
    assert check_gae(lambda rewards, values, dones, gamma: 2 * rewards).faults[0].id == "wrong_values"


def test_dones_beside_truncations_are_true_ends():
    assert [fault.id for fault in check_gae(reported.gae_with_two_flags).faults] == ["trace_crosses_time_limits"]


def test_one_episode_with_a_single_flag():
    def inverted(rewards, values, done, gamma, lam):
        return reported.gae_for_one_episode(rewards, values, not done, gamma, lam)

    def never_looks(rewards, values, done, gamma, lam):
        return reported.gae_for_one_episode(rewards, values, False, gamma, lam)

    assert check_gae(reported.gae_for_one_episode).ok
    assert not check_gae(inverted).ok
    assert "bootstraps_past_end" in [fault.id for fault in check_gae(never_looks).faults]


def variant(stops=lambda dones: dones, cuts=lambda dones: dones, last=lambda values, given: given, finish=None):
    def gae(rewards, values, dones, last_value, gamma, lam):
        out, running, later = np.zeros(len(rewards)), 0, last(values, last_value)
        for t in range(len(rewards))[::-1]:
            error = rewards[t] + gamma * later * (1 - stops(dones)[t]) - values[t]
            out[t] = running = error + gamma * lam * running * (1 - cuts(dones)[t])
            later = values[t]
        return finish(out, values) if finish else out

    return gae


def wrapped(shift):
    return lambda dones: np.roll(dones, shift)


@pytest.mark.parametrize(
    ("fault", "function"),
    [
        ("drops_last_value", variant(last=lambda values, _: values[-1])),
        ("drops_last_value", variant(last=lambda values, _: values[0], finish=lambda a, _: (a - a.mean()) / a.std())),
        ("flags_one_step_late", variant(wrapped(-1), wrapped(-1))),
        ("flags_one_step_early", variant(wrapped(1), wrapped(1))),
        ("trace_crosses_episodes", variant(cuts=wrapped(-1))),
        ("bootstraps_past_end", variant(stops=wrapped(1))),
        ("flags_inverted", variant(cuts=lambda dones: 1 - dones)),
        ("returns_after_normalising", variant(finish=lambda a, values: (a / a.std(), a / a.std() + values))),
        ("returns_after_normalising", variant(finish=lambda a, values: a - a.mean() + values)),
    ],
)
def test_a_known_fault_in_another_form_keeps_its_name(fault, function):
    found = {fault.id: fault.example for fault in check_gae(function).faults}
    assert found[fault]["got"] != pytest.approx(found[fault]["expected"])


def test_unusual_names_need_a_mapping():
    def gae(pay, worth, over, tail, verbose):
        return gae_functions.with_last_value(pay, worth, over, tail, 0.9, 0.95)

    with pytest.raises(policygrad.BadInput, match="--map pay=ROLE --map worth=ROLE --map over=ROLE --map tail=ROLE"):
        check_gae(gae)
    assert check_gae(
        gae, {"pay": "rewards", "worth": "values", "over": "dones", "tail": "last_value", "verbose": 0}, gamma=0.9
    )


def test_pytorch_with_environments_side_by_side():
    torch = pytest.importorskip("torch")

    def gae(rewards, values, dones, next_value, next_done, gamma, gae_lambda):
        out, running = torch.zeros_like(rewards), torch.zeros(rewards.size(1))
        for t in range(len(rewards))[::-1]:
            alive = 1.0 - next_done
            out[t] = running = rewards[t] + gamma * alive * (next_value + gae_lambda * running) - values[t]
            next_value, next_done = values[t], dones[t]
        return out + values, out

    verdict = check_gae(gae)
    assert verdict.ok
    assert verdict.convention.startswith("PyTorch inputs of shape (time, 1)")


def test_a_missing_detach():
    torch = pytest.importorskip("torch")
    actor, critic, states = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1), torch.ones(3, 2)
    log_probs, advantages = actor(states).log_softmax(1)[:, 0], 1 - critic(states)[:, 0]
    testing.assert_no_critic_leak(-(log_probs * advantages.detach()).mean(), critic)
    with pytest.raises(AssertionError, match="detach"):
        testing.assert_no_critic_leak(-(log_probs * advantages).mean(), critic)
    assert critic.weight.grad is None
