"""A run survives kills, signals, full disks and damaged files."""

import json
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
from helpers import CUE, cli, cli_json, line_count, metrics, same_weights, start, wait_for

import policygrad
from policygrad import BadInput

STEPS = 80_000


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return policygrad.train(
        "CartPole-v1", steps=STEPS, eval_episodes=1, out=tmp_path_factory.mktemp("whole") / "run"
    ).path


@pytest.mark.slow
@pytest.mark.parametrize("trial", range(1, 6))
def test_kill_9(trial, uninterrupted):
    rng = random.Random(trial)
    every = rng.choice([0, 0, 0.05, 30])  # with 0, most of the time goes to writing checkpoints
    process = start(
        "train", "CartPole-v1", "--steps", STEPS, "--eval-episodes", 1, "--checkpoint-seconds", every, "--out", "run"
    )
    lines = 0 if trial < 2 else rng.randrange(line_count(uninterrupted) // (4 if every == 0 else 1))
    wait_for(lambda: Path("run").exists() and line_count("run") >= lines)
    time.sleep(rng.random() * 0.02)
    process.kill()
    process.communicate()
    policygrad.resume("run", checkpoint_seconds=30)
    assert same_weights("run", uninterrupted)
    assert metrics("run") == metrics(uninterrupted)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"algo": "dqn"}, {"algo": "reinforce"}, {"algo": "trpo"}, {"lam": "auto"}], ids=str
)
def test_every_rule_resumes_bit_for_bit(settings):
    whole = policygrad.train("CartPole-v1", steps=8000, eval_episodes=1, **settings)
    part = policygrad.train(
        "CartPole-v1", steps=8000, eval_episodes=1, callback=lambda row: row["update"] < 2, **settings
    )
    assert 0 < policygrad.resume(part.path).resumed_from < 8000
    assert same_weights(whole.path, part.path)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_signals_on_the_gymnasium_back_end(number):
    process = start("train", CUE, "--steps", "1e8", "--out", "run", "--checkpoint-seconds", 0 if number == 9 else 999)
    wait_for(lambda: line_count("run") >= 3)
    assert "Another process" in cli("resume", "run", status=2).stderr
    process.send_signal(number)
    _, errors = process.communicate(timeout=60)
    lines = line_count("run")
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert "policygrad resume run" in errors
        assert "Traceback" not in errors
    result = cli_json("resume", "run", "--steps", 1024 * (lines + 2))
    assert result["resumed_from"] >= 1024 * (lines - (number == signal.SIGKILL))
    assert [row["update"] for row in metrics("run")] == list(range(1, lines + 3))


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_checkpoint_falls_back_to_the_previous_one(damage, uninterrupted, caplog):
    shutil.copytree(uninterrupted, "run")
    for file in (max(Path("run/checkpoints").iterdir()), Path("run/policy.safetensors")):
        data = file.read_bytes()
        file.write_bytes(data[:100] if damage == "cut" else data[:-900] + bytes([data[-900] ^ 1]) + data[-899:])
    assert policygrad.load("run").act([0, 0, 0.1, 1]) == 1
    assert 0 < policygrad.resume("run").resumed_from < STEPS
    assert "is damaged. Falling back" in caplog.text
    assert same_weights("run", uninterrupted)


def test_with_no_whole_checkpoint_the_policy_is_left_alone(uninterrupted):
    shutil.copytree(uninterrupted, "run")
    for file in Path("run/checkpoints").iterdir():
        file.write_bytes(b"")
    with pytest.raises(BadInput, match="--start-from"):
        policygrad.resume("run")
    assert same_weights("run", uninterrupted)


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint(uninterrupted):
    run = policygrad.train("CartPole-v1", steps=STEPS, eval_episodes=1, callback=lambda row: row["update"] < 3)

    def no_room_for_a_checkpoint():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    errors = cli("resume", run.path, status=1, preexec_fn=no_room_for_a_checkpoint).stderr
    assert "Cannot write" in errors
    assert "The last good checkpoint stays" in errors
    assert policygrad.resume(run.path).resumed_from == run.steps
    assert same_weights(run.path, uninterrupted)


def test_extending_stretches_the_schedules_and_records_the_changes(cartpole):
    shutil.copytree(cartpole.path, "run")
    lines = line_count("run")
    policygrad.resume("run", steps=2 * cartpole.steps, lam="0.9:0.5")
    first_new = metrics("run")[lines]
    assert first_new["actor_lr"] == pytest.approx(cartpole.settings.actor_lr / 2)
    assert first_new["lam"] == pytest.approx(0.7)
    (change,) = json.loads(Path("run/run.json").read_text())["changes"]
    assert (change["step"], set(change["settings"])) == (cartpole.steps, {"steps", "lam"})


@pytest.mark.parametrize(
    "change",
    [
        {"hidden": 8},
        {"seed": 1},
        {"algo": "a2c"},
        {"backend": "gymnasium"},
        {"workers": 2},
        {"max_kl": 1},
        {"steps": 10},
    ],
    ids=str,
)
def test_a_change_that_cannot_apply_is_refused(change, cartpole):
    shutil.copytree(cartpole.path, "run")
    with pytest.raises(BadInput):
        policygrad.resume("run", **{"steps": 60_000} | change)
    assert Path("run/settings.json").read_text() == (cartpole.path / "settings.json").read_text()


def test_resuming_a_finished_run_keeps_its_record():
    run = policygrad.train("CartPole-v1", steps=2048, eval_episodes=1)
    assert policygrad.resume(run.path).steps_per_second == run.steps_per_second
