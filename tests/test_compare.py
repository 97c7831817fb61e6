"""Both sides of a comparison are scored in the same way."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import TESTS

import policygrad


def seeds(name, row, **evaluation):
    """Three copies of a stored run, with these metrics and this closing evaluation."""
    for seed in range(3):
        run = Path(shutil.copytree(TESTS / "stored" / "format-1/ppo", f"{name}/seed-{seed}"))
        summary = json.loads((run / "summary.json").read_text())
        summary["evaluation"] |= evaluation
        (run / "summary.json").write_text(json.dumps(summary))
        (run / "metrics.jsonl").write_text("".join(json.dumps(row | {"steps": n}) + "\n" for n in range(1, 21)))
    return name


def recorded(name, **update):
    for seed in range(3):
        with policygrad.Recorder(f"{name}/seed-{seed}") as recorder:
            recorder.update(**update)
    return name


def test_another_trainers_training_returns_meet_our_training_returns():
    ours, theirs = seeds("ours", {"return": 100}, greedy=500), recorded("theirs", episode_returns=[200], steps=20)
    result = policygrad.compare(ours, theirs)
    assert (result["verdict"], result["means"], result["measure"]) == ("b", (100, 200), "return")


def test_scores_cut_at_different_steps_are_not_compared():
    short = seeds("short", {"reward_mean": 0.9}, greedy=90, step_cap=100, cut_episodes=15)
    long = seeds("long", {"reward_mean": 0.5}, greedy=500, step_cap=1000, cut_episodes=15)
    result = policygrad.compare(short, long)
    assert (result["verdict"], result["measure"]) == ("a", "reward_mean")
    assert result["means"] == pytest.approx((0.9, 0.5))


def test_caps_that_cut_nothing_do_not_matter():
    result = policygrad.compare(seeds("a", {}, greedy=1, step_cap=100), seeds("b", {}, greedy=2, step_cap=1000))
    assert result["means"] == (1, 2)


def test_a_list_of_runs_is_a_side():
    first, second = (sorted(Path(seeds(name, {}, greedy=score)).iterdir()) for name, score in (("a", 1), ("b", 2)))
    assert policygrad.compare(first, second)["verdict"] == "b"


def test_returns_never_meet_rewards_per_step():
    with pytest.raises(policygrad.BadInput, match="share no score"):
        policygrad.compare(seeds("ours", {"reward_mean": 1}), recorded("theirs", episode_returns=[200], steps=20))
