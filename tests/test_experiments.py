import json
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import CUE, TESTS, cli, cli_json, gone, line_count, same_weights, start, wait_for

import policygrad
from policygrad import BadInput

pytestmark = pytest.mark.slow

QUICK = {"steps": 8000, "eval_episodes": 5}


def test_a_seed_is_the_same_alone_and_in_a_group(cartpole):
    result = cli_json("train", "CartPole-v1", "--steps", "50k", "--seed", 10, "--seeds", 3, "--out", "group")
    assert [run["run"] for run in result["runs"]] == [f"group/seed-{seed}" for seed in (10, 11, 12)]
    assert same_weights("group/seed-11", cartpole.path)
    assert policygrad.diagnose("group").problems == []


@pytest.mark.parametrize("algo", ["ppo", "reinforce"])
def test_seeds_as_one_batched_program_match_seeds_alone(algo):
    short = {"algo": algo, "steps": 2000, "eval_episodes": 1}
    together = policygrad.train_seeds("CartPole-v1", 2, batched=True, **short)
    alone = policygrad.train("CartPole-v1", seed=1, **short)
    assert together[1].steps == alone.steps
    assert not same_weights(*(run.path for run in together))
    for name, weight in alone.policy.weights.items():
        np.testing.assert_allclose(together[1].policy.weights[name], weight, atol=3e-3)


def test_stopping_a_group_saves_it_and_leaves_no_process():
    process = start("train", CUE, "--steps", "1e8", "--seeds", 3, "--jobs", 2, "--out", "group")
    wait_for(lambda: line_count("group/seed-0") and line_count("group/seed-1"))
    children = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGTERM)
    assert "policygrad resume group" in process.communicate(timeout=60)[1]
    assert len(children) == 2
    assert all(map(gone, children))
    assert json.loads(Path("group/seed-1/summary.json").read_text())["status"] == "interrupted"


def test_resume_extends_every_seed_of_a_group():
    policygrad.train_seeds("CartPole-v1", 2, out="group", jobs=1, steps=2048, eval_episodes=1)
    runs = cli_json("resume", "group", "--steps", 4096, "--jobs", 1)["runs"]
    assert [(run["resumed_from"], run["steps"], line_count(run["run"])) for run in runs] == [(2048, 4096, 4)] * 2


def test_compare_lists_what_differs_and_counts_a_failed_seed():
    policygrad.train_seeds("CartPole-v1", 3, out="a", jobs=1, **QUICK, actor_lr=0.5, lam=0.5)
    policygrad.train_seeds("CartPole-v1", 3, out="b", jobs=1, steps=30_000, eval_episodes=5)
    result = cli_json("compare", "a", "b")
    assert result["verdict"] == result["area"]["verdict"] == "b"
    assert 0 < result["interval"][0] <= result["difference"] <= result["interval"][1]
    assert result["settings"].keys() == {"actor_lr", "lam", "steps"}

    Path("b/seed-0/summary.json").write_text('{"status": "failed", "error": "it blew up"}')
    text = cli("compare", "a", "b").stdout
    assert all(words in text for words in ("More than one setting", "it blew up", "inconclusive"))


def test_two_changes_run_alone_and_together_and_reach_the_journal():
    policygrad.train("CartPole-v1", out="run", **QUICK)
    why = "<b>bold</b> [link](x)\n# heading"
    result = cli_json("try", "run", "--set", "gamma=0.9", "--set", "lam=0.5", "--why", why, "--seeds", 3)
    assert [arm["change"] for arm in result["arms"]] == [{"gamma": 0.9}, {"lam": 0.5}, {"gamma": 0.9, "lam": 0.5}]
    assert [set(arm["settings"]) for arm in result["arms"]] == [{"gamma"}, {"lam"}, {"gamma", "lam"}]
    assert [entry["why"] for entry in cli_json("journal")["entries"]] == [why] * 3
    cli("journal", "--out", "journal.md")
    assert r"&lt;b&gt;bold&lt;/b&gt; \[link\](x) # heading" in Path("journal.md").read_text()


@pytest.mark.parametrize(
    ("change", "words"), [({"lam": 0.95}, "already"), ({"epsilon": 0.5}, "no effect"), ({"lamb": 1}, "mean lam")]
)
def test_a_pointless_try_is_refused(change, words, cartpole):
    with pytest.raises(BadInput, match=words):
        policygrad.try_change(cartpole.path, change)


def test_a_sweep_outlives_a_failure_resumes_and_confirms_its_winner():
    arguments = ("sweep", "CartPole-v1", "--vary", "actor_lr=0.5,1e-3,1e38", "--steps", "20k", "--out", "sweep")
    process = start(*arguments)
    wait_for(lambda: Path("sweep/actor_lr=0.5/seed-0/curve.png").exists())
    process.terminate()
    process.communicate()
    done = Path("sweep/actor_lr=0.5/seed-0/summary.json").stat().st_mtime_ns
    result = cli_json(*arguments)
    assert Path("sweep/actor_lr=0.5/seed-0/summary.json").stat().st_mtime_ns == done
    assert (result["winner"], result["confirmed"]) == ({"actor_lr": 1e-3}, True)
    assert [len(cell["troubles"]) for cell in result["cells"]] == [0, 0, 3]
    assert {path.name for path in Path("sweep/confirm/actor_lr=0.001").iterdir()} == {"seed-3", "seed-4", "seed-5"}
    assert "another gamma" in cli(*arguments, "--gamma", 0.9, status=2).stderr


def test_a_sweep_varies_an_argument_and_ranks_by_the_held_out_score():
    """Longer episodes pay more in training. The held-out ones are all alike."""
    grid = "--vary", "length=4,40", "--eval-env-arg", "length=7"
    result = cli_json("sweep", f"{TESTS}/own_envs.py:Plain", *grid, "--steps", 2000, "--seeds", 1, "--jobs", 1)
    assert result["measure"] == "held_out/return"
    assert {cell["change"]["length"]: cell["mean"] for cell in result["cells"]} == {4: 7, 40: 7}
    assert sorted(round(cell["area"] / 25) for cell in result["cells"]) == [0, 1]
    for vary, fixed, words in [
        ("lenght", {}, "Did you mean length"),
        ("env.length", {"length": 3}, "varied and fixed"),
    ]:
        with pytest.raises(BadInput, match=words):
            policygrad.sweep(f"{TESTS}/own_envs.py:Plain", {vary: [1, 2]}, env_args=fixed)


def test_a_process_that_dies_fails_only_its_own_trial():
    cells = [{"trouble": "die"}, {"trouble": "none"}]
    result = policygrad.sweep(f"{TESTS}/own_envs.py:Troubled", {"env_args": cells}, seeds=1, steps=4000, jobs=1)
    assert result["winner"] == {"env_args": cells[1]}
    assert "died (exit status 3)" in result["cells"][1]["troubles"][0]
