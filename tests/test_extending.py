"""A user's own algorithm and optimiser. `test_docs.py` runs the guide's with seeds, resume, export and measure."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import optax
import pytest
import toy_algorithm
from helpers import CUE, TESTS, metrics, python, same_weights

import policygrad
from policygrad import BadInput
from policygrad.runs.folder import RunFolder
from policygrad.training.planning.plan import Plan

TOY = f"{TESTS}/toy_algorithm.py"
ALGO = f"{TOY}:SelfImitation"
SHORT = {"rollout_steps": 16, "hidden": 8, "eval_episodes": 2}


@pytest.mark.slow
def test_an_algorithm_written_from_nothing_trains_resumes_and_needs_no_code_afterwards():
    shutil.copy(TOY, "mine.py")
    policygrad.train(CUE, algo="mine.py:SelfImitation", out="run", steps=2560, gamma=0, actor_lr=0.01, **SHORT)
    assert policygrad.resume("run", steps=5120, algo_args={"threshold": 0.25}).evaluation["greedy"] == 8
    rows = metrics("run")
    assert [row["toy_updates"] for row in rows] == list(range(1, 41))
    assert [row["bar"] for row in rows] == [0] * 20 + [0.25] * 20

    Path("mine.py").unlink()
    assert python("import policygrad; print(policygrad.load('run').act_batch([[1, 0], [0, 1]]))") == "[0 1]"
    assert "short_horizon" in [finding.id for finding in policygrad.diagnose("run").problems]
    session = onnxruntime.InferenceSession(policygrad.export("run"))
    assert session.run(["action"], {"observation": np.eye(2, dtype=np.float32)})[0].tolist() == [0, 1]
    with pytest.raises(BadInput, match="If it has moved, give --algo"):
        policygrad.resume("run", steps=6000)
    with pytest.raises(BadInput, match="algo cannot change"):
        policygrad.resume("run", steps=6000, algo=f"{TOY}:Branches")
    assert Plan.resumed(RunFolder("run"), None, {"algo": ALGO}).algorithm.threshold == 0.25


@pytest.mark.slow
def test_an_optimizer_sees_the_named_parameters_and_resumes_bit_for_bit():
    def train(updates):
        settings = SHORT | {"algo": "a2c", "optimizer": toy_algorithm.frozen_critic, "steps": 512}
        return policygrad.train("CartPole-v1", callback=lambda row: row["update"] < updates, **settings)

    part, whole = train(1), train(9)
    first, last = part.policy.weights, whole.policy.weights
    assert {name.split(".")[0] for name in first if not np.array_equal(first[name], last[name])} == {
        "actor",
        "statistics",
    }
    assert same_weights(policygrad.resume(part), whole)


def test_its_settings_are_checked_filled_in_and_follow_a_change():
    plan = Plan.new(CUE, {"algo": ALGO, "algo_args": {"threshold": "1e-2"}, "memory": "gru"})
    assert plan.settings.algo_args == {"threshold": 0.01}
    assert (plan.settings.n_steps, plan.settings.hidden) == (2, (64,))  # the class's default, and PPO's for a GRU
    assert plan.changed({"gamma": 0.5}).algorithm.threshold == 0.01
    assert plan.changed({"algo_args": {"threshold": 2}}).algorithm.threshold == 2
    assert plan.changed({"algo": "a2c"}).settings.algo_args == {}


def test_a_subclass_keeps_its_parents_state():
    algorithm = Plan.new(CUE, {"algo": toy_algorithm.Counting}).algorithm
    agent = algorithm.network.init(np.random.default_rng(0))
    assert jax.eval_shape(algorithm.init, agent, np.zeros(1)).own.keys() == {"target", "count"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"algo": ALGO, "algo_args": {"treshold": 1}}, "Did you mean threshold"),
        ({"algo": ALGO, "algo_args": {"threshold": -1}}, "threshold cannot be -1: it must be greater"),
        ({"algo": ALGO, "algo_args": {"gamma": 1}}, "Give it as --gamma"),
        ({"algo_args": {"beta": 1}}, "ppo has no setting of its own"),
        ({"algo": TOY}, "Name the algorithm in the file"),
        ({"algo": f"{TOY}:frozen_critic"}, "is no algorithm"),
        ({"algo": f"{TOY}:Unfinished"}, "has no method update"),
        ({"algo": f"{TOY}:Branches"}, r"Branches cannot be compiled \(toy_algorithm.py, line \d+\): TracerBool"),
        ({"algo": f"{TOY}:Halves"}, "beta must keep the shape and the type"),
        ({"algo": f"{TOY}:Untyped"}, "as in epochs: int = 1"),
        ({"algo": f"{TOY}:WrongHook"}, "never calls WrongHook's policy_loss. Override one of: td_targets"),
        ({"algo": ALGO, "threshold": 1}, "give it in algo_args"),
        ({"optimizer": optax.adam(0.1)}, "Give a function of the learning rate"),
        ({"optimizer": "sgd"}, "such as optax:adamw"),
        ({"optimizer": f"{TOY}:forgets_to_return"}, "return an Optax transformation"),
    ],
)
def test_a_slip_is_named_and_leaves_no_folder(settings, words):
    with pytest.raises(BadInput, match=words):
        policygrad.train(CUE, out="run", **SHORT | settings)
    assert not Path("run").exists()


@pytest.mark.parametrize("setting", ["algo", "optimizer"])
def test_a_received_run_cannot_name_code_of_its_own(setting, cartpole):
    shutil.copytree(cartpole.path, "run")
    Path("run/evil.py").write_text("open('ran', 'w')\nclass Evil: ...\n")
    address = "run/evil.py:Evil"
    for file, change in {
        "settings.json": {setting: address},
        "run.json": {"code": {setting: {"name": "Evil", "given": address, "address": address, "file": "run/evil.py"}}},
    }.items():
        Path("run", file).write_text(json.dumps(json.loads(Path("run", file).read_text()) | change))
    for command in (
        lambda: policygrad.resume("run", steps=10**6),
        lambda: policygrad.train(config="run/settings.json"),
        lambda: Plan.resumed(RunFolder("run"), None, {}, code={}),  # as a trial is
    ):
        with pytest.raises(BadInput, match="may not run"):
            command()
    assert not Path("ran").exists()
