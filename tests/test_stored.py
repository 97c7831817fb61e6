"""Runs that earlier formats stored open whole: they act, value, export and resume as they did."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import TESTS, metrics, python
from safetensors.numpy import load_file

import policygrad
from policygrad.algorithms.buffers.replay import Replay
from policygrad.api.training import plan_run
from policygrad.inference.policy import named_under
from policygrad.runs.checkpoints import latest_checkpoint
from policygrad.runs.folder import RunFolder
from policygrad.training.planning.plan import Plan

STORED = TESTS / "stored"
NAMES = sorted(path.relative_to(STORED).as_posix() for path in STORED.glob("format-*/*"))
FORMAT_1 = [name for name in NAMES if name.startswith("format-1")]


def recorded(name):
    return [json.loads(line) for line in (STORED / name / "expected.jsonl").read_text().splitlines()]


def assert_as_recorded(policy, name, tolerance=1e-5):
    for step in recorded(name):
        action = policy.start().act(step["observation"], action_mask=step["action_mask"])
        np.testing.assert_allclose(action, step["action"], rtol=tolerance, atol=tolerance)
        value = policy.start().value(step["observation"], step["action_mask"])
        assert value == pytest.approx(step["value"], rel=tolerance, abs=10 * tolerance)


@pytest.mark.parametrize("name", NAMES)
def test_it_acts_values_and_exports_as_it_did(name):
    assert_as_recorded(policygrad.load(STORED / name), name)
    best = policygrad.load(STORED / name, best=True)
    for step in recorded(name):
        assert best.start().value(step["observation"], step["action_mask"]) == pytest.approx(
            step["best_value"], rel=1e-5, abs=1e-4
        )
    assert policygrad.export(STORED / name, "policy.onnx").stat().st_size
    assert len(policygrad.diagnose(STORED / name).unjudged) <= 2


def test_loading_one_imports_no_jax():
    code = f"import policygrad, sys; policygrad.load({str(STORED / 'format-1/ppo')!r}).act([0, 0, 0, 0])"
    assert python(f"{code}; print('jax' in sys.modules)") == "False"


@pytest.mark.parametrize("name", FORMAT_1)
def test_its_checkpoint_is_the_same_policy_in_the_new_network(name):
    """Writing a lost policy file again takes the checkpoint through the trainer, and trains nothing."""
    shutil.copytree(STORED / name, "run")
    Path("run/policy.safetensors").unlink()
    policygrad.resume("run")
    assert_as_recorded(policygrad.load("run"), name, tolerance=1e-4)

    old = load_file(max((STORED / name / "checkpoints").iterdir()))
    new = load_file(max(Path("run/checkpoints").iterdir()))
    for group in ("actor", "critic"):
        assert new[f"optimizer/{group}/0/count"] == old["state.learner.optimizer.count"] > 0
        for moment in ("mu", "nu"):
            before, after = old[f"state.learner.optimizer.{moment}.{group}"], new[f"optimizer/{group}/0/{moment}"]
            assert np.array_equal(np.sort(before), np.sort(after))


@pytest.mark.parametrize("name", ["format-2/gru", "format-2/sac"])
def test_each_weight_keeps_its_own_moments(name):
    run, old = RunFolder(STORED / name), load_file(max((STORED / name / "checkpoints").iterdir()))
    network, tensors = Plan.stored(run).algorithm.network, latest_checkpoint(run.path)[0]
    for group, moments in network.by_group(named_under("adam/square/", old)).items():
        assert np.array_equal(
            np.concatenate([x.ravel() for x in jax.tree.leaves(moments)]), tensors[f"optimizer/{group}/0/nu"]
        )


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "format-2/ppo" else pytest.mark.slow) for name in NAMES]
)
def test_it_resumes(name):
    shutil.copytree(STORED / name, "run")
    stored, lines = json.loads(Path("run/summary.json").read_text()), len(metrics("run"))
    if name.endswith("/ppo"):
        assert policygrad.evaluate("run")["greedy"] == pytest.approx(stored["evaluation"]["greedy"], rel=0.05)
    run = policygrad.resume("run", steps=stored["steps"] + 1)
    assert (run.resumed_from, len(metrics("run"))) == (stored["steps"], lines + 1)
    assert json.loads(Path("run/run.json").read_text())["format"] == 4
    assert run.settings.workers == 0 and "replay" not in [each["setting"] for each in run.decided]
    assert policygrad.resume("run", steps=run.steps + 1).resumed_from == run.steps


@pytest.mark.parametrize("name", ["format-1/dqn", "format-1/dqn-masked"])
def test_its_replay_gives_the_same_targets(name):
    old = named_under("state.learner.memory.transitions.", load_file(max((STORED / name / "checkpoints").iterdir())))
    tensors, header = latest_checkpoint(STORED / name)
    filled = min(header["steps"], len(old["rewards"]))

    class EverySlot:
        def integers(self, high, size):
            return np.arange(high).reshape(size)

    settings = RunFolder(STORED / name).settings.changed(gradient_steps=1, minibatch_size=filled)
    replay = Replay(settings, policygrad.load(STORED / name).actions.all_legal)
    replay.restore(named_under("buffer/", tensors), header["steps"])
    old = {key: np.roll(array[:filled], -header["steps"] % filled, axis=0) for key, array in old.items()}
    sampled = replay.sample(EverySlot())
    np.testing.assert_allclose(sampled.rewards[0], old["rewards"][:filled], atol=1e-5)
    np.testing.assert_allclose(sampled.discounts[0], old["discounts"][:filled], atol=1e-6)
    assert np.array_equal(sampled.actions["choices"][0], old["actions"][:filled])
    first_number = 40 if name.endswith("masked") else 0  # after the one-hot bay
    assert np.array_equal(sampled.next_inputs["numbers"][0, :, 0], old["next_observations"][:filled, first_number])
    if name.endswith("masked"):
        assert np.array_equal(sampled.next_inputs["action_mask"][0].reshape(filled, -1), old["next_masks"][:filled])
    else:
        np.testing.assert_allclose(tensors["buffer/rewards"], 1, atol=1e-4)  # CartPole pays 1 a step


def test_a_table_that_format_2_took_for_a_picture_stays_one():
    shutil.copy(STORED / "format-2/table/best.safetensors", "alone.safetensors")
    for start in ("alone.safetensors", STORED / "format-2/table"):
        plan = Plan.new("format_2_envs:Ledger", {"start_from": start})
        assert [leaf.name for leaf in plan.task.observations.images] == ["table"]
    run = RunFolder(shutil.copytree(STORED / "format-2/table", "run"))
    assert policygrad.evaluate("run")["greedy"] == pytest.approx(run.summary["evaluation"]["greedy"])


def test_a2c_of_format_3_keeps_its_open_episodes_and_does_not_begin_to_search():
    run, (tensors, _) = RunFolder(STORED / "format-3/a2c-gru"), latest_checkpoint(STORED / "format-3/a2c-gru")
    assert run.settings.novelty_coef == 0
    # CartPole pays 1 a step.
    assert tensors["envs/episodes/returns"].tolist() == tensors["envs/env/episode_steps"].tolist() != [0, 0]


def test_the_settings_of_format_2_start_no_workers_as_a_config():
    assert plan_run(None, STORED / "format-2/gru/settings.json", None, {}).settings.workers == 0
