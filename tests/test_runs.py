"""The run folder, and what `train` promises."""

import json
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from helpers import CUE, cli, cli_json, metrics, same_weights
from PIL import Image

import policygrad
from policygrad import BadInput
from policygrad.report import line_plot
from policygrad.runs.history import MAX_ROWS, History


def test_the_folder(cartpole):
    info, rows = json.loads((cartpole.path / "run.json").read_text()), metrics(cartpole.path)
    assert (info["format"], info["preset"], info["backend"]) == (4, "CartPole-v1", "compiled")
    assert info["versions"]["jax"]
    assert json.loads((cartpole.path / "settings.json").read_text())["seed"] == 11
    assert [row["update"] for row in rows] == list(range(1, len(rows) + 1))
    wanted = "return entropy kl clip_fraction advantage_mean advantage_std critic_fit actor_grad_norm critic_grad_norm"
    assert all(row.keys() >= set(wanted.split()) for row in rows)
    assert Image.open(cartpole.path / "curve.png").width > 500


@pytest.mark.slow
def test_the_same_seed_gives_the_same_weights_in_another_process(cartpole):
    done = cli("train", "CartPole-v1", "--steps", "5e4", "--seed", 11, "--out", "again")
    assert done.stderr == ""
    assert all(word in done.stdout for word in ("greedy", "sampled", "random", "Next: policygrad"))
    assert same_weights(cartpole.path, "again")
    assert not same_weights(cartpole.path, policygrad.train("CartPole-v1", steps=50_000, seed=12).path)


def test_a_folder_is_never_overwritten(cartpole):
    Path("notes").mkdir()
    Path("notes/thesis.txt").write_text("mine")
    for taken in (cartpole.path, "notes", "notes/thesis.txt"):
        with pytest.raises(BadInput, match="never overwritten"):
            policygrad.train("CartPole-v1", out=taken)
    with pytest.raises(BadInput, match="onnx"):
        policygrad.export(cartpole.path, cartpole.path / "policy.safetensors")


def test_eval_repeats_the_closing_scores(cartpole):
    scores = cli_json("eval", cartpole.path)
    assert [scores[name] for name in ("greedy", "sampled", "random")] == [
        cartpole.evaluation[name] for name in ("greedy", "sampled", "random")
    ]


def test_a_callback_sees_every_update_and_can_stop_the_run(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))  # so that progress is shown
    seen = []
    run = policygrad.train("CartPole-v1", callback=lambda row: (seen.append(row["update"]), len(seen) < 3)[1])
    assert (seen, run.stopped_by) == ([1, 2, 3], "callback")
    shown = capsys.readouterr().err
    assert all(words in shown for words in ("Decided: preset", "CartPole-v1 [", "evaluating"))


def test_stopping_at_a_target():
    run = policygrad.train("CartPole-v1", target_return=100)
    recent = [row["recent_return"] or 0 for row in metrics(run.path)]
    assert run.stopped_by == "target_return"
    assert recent[-1] >= 100 > max(recent[:-1])


def test_starting_from_an_earlier_policy(cartpole):
    run = policygrad.train(
        "CartPole-v1", backend="gymnasium", start_from=cartpole.path, steps=1, actor_lr=1e-9, critic_lr=1e-9
    )
    assert run.evaluation["greedy"] > 450
    assert run.policy.value([0, 0, 0, 0]) == pytest.approx(cartpole.policy.value([0, 0, 0, 0]), rel=0.05)
    with pytest.raises(BadInput, match="other spaces"):
        policygrad.train("Acrobot-v1", start_from=cartpole.path)
    with pytest.raises(BadInput, match="hidden"):
        policygrad.train("CartPole-v1", start_from=cartpole.path, hidden=8)


def test_the_best_policy_outlives_a_collapse(cartpole):
    shutil.copytree(cartpole.path, "run")
    assert policygrad.resume("run", steps=80_000, actor_lr=3.0).evaluation["greedy"] < 200
    assert policygrad.evaluate("run", best=True)["greedy"] > 450


def test_tensorboard():
    run = policygrad.train(CUE, steps=2000, tensorboard=True)
    assert b"critic_fit" in next((run.path / "tensorboard").iterdir()).read_bytes()


def test_a_long_history_is_averaged_in_bounded_memory():
    history = History({"steps": i, "episodes": 1 + 2 * (i % 2), "return": i % 2} for i in range(8 * MAX_ROWS))
    assert (len(history), history.updates) == (MAX_ROWS, 8 * MAX_ROWS)
    assert np.allclose(history["return"], 0.75)


def test_a_later_format_is_refused(cartpole):
    shutil.copytree(cartpole.path, "run")
    Path("run/run.json").write_text(Path("run/run.json").read_text().replace('"format": 4', '"format": 99'))
    with pytest.raises(BadInput, match="Upgrade"):
        policygrad.load("run")


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0, 50_000, [0, 10_000, 50_000]),
        (-1.3, 0.2, [-1.5, -1, 0.5]),
        (500, 500, [440, 460, 560]),
        (0, 0, [-1, -0.5, 1]),
    ],
)
def test_the_curves_axes_have_round_numbers_around_the_data(low, high, expected):
    assert line_plot.ticks(low, high)[[0, 1, -1]].tolist() == pytest.approx(expected)
