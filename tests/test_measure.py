import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import CASES, cli, cli_json
from PIL import Image

import policygrad
from policygrad.diagnostics.measure.moments import GradientMoments

EXACT = CASES / "exact_gradient.json"
KNOWN = json.loads(EXACT.read_text())


def corridor(right=0.5):
    moves = [[0, 1], [2, 0], [1, None]]
    task = {
        "gamma": 1,
        "logits": [[0, np.log(right / (1 - right))]],
        "logit_rows": [0, 0, 0],
        "outcomes": [[[[1, after, -1]] for after in state] for state in moves],
        "given_critic": [-5, -9, -1],
    }
    Path("corridor.json").write_text(json.dumps(task))
    return "corridor.json"


def test_exact_mode_reproduces_the_enumeration():
    result = cli_json("measure", EXACT)
    given, true = ({row["label"]: row for row in result[key]} for key in ("estimators", "true_critic_estimators"))
    rows = {
        "whole undiscounted return, no baseline": given["whole return"],
        "reward-to-go, no baseline": given["reward-to-go"],
        "reward-to-go times gamma^t, no baseline": given["reward-to-go x gamma^t"],
        "2-step, given critic": given["2-step"],
    }
    for name, table in (("given", given), ("true", true)):
        rows |= {f"gae lam={lam}, {name} critic": table[f"GAE {lam}"] for lam in (0, 0.5, 0.95, 1)}
    assert rows.keys() == KNOWN["estimators"].keys()
    for name, known in KNOWN["estimators"].items():
        for key, value in known.items():
            assert rows[name][key] == pytest.approx(value, abs=1e-6), (name, key)
    for key in ("true_critic", "gradient_of_undiscounted_return", "gradient_of_discounted_return"):
        assert result[key] == pytest.approx(KNOWN[key], abs=1e-6)


@pytest.mark.parametrize("p", [0.2, 0.5, 2 - 2**0.5])
def test_the_short_corridors_closed_form(p):
    result = policygrad.measure(corridor(p))
    slope = (2 * p * (1 - p) - (2 * p - 4) * (1 - 2 * p)) / (p * (1 - p)) ** 2
    assert result["expected_return"] == pytest.approx((2 * p - 4) / (p * (1 - p)), abs=1e-6)
    assert result["gradient_of_undiscounted_return"][1] == pytest.approx(slope * p * (1 - p), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("task", [lambda: EXACT, corridor], ids=["acyclic", "cyclic"])
def test_sampled_intervals_cover_the_exact_values(task):
    exact, repeats = policygrad.measure(task()), [policygrad.measure(task(), 500, seed=seed) for seed in range(200)]
    for table in ("estimators", "gammas"):
        for index, row in enumerate(exact[table]):
            for name in ("bias_squared", "variance", "cosine", "error"):
                low, high = np.array([repeat[table][index][f"{name}_interval"] for repeat in repeats]).T
                assert np.mean((low - 1e-9 <= row[name]) & (row[name] <= high + 1e-9)) >= 0.9, (row, name)
            estimates = [repeat[table][index]["bias_squared"] for repeat in repeats]
            assert np.mean(estimates) == pytest.approx(row["bias_squared"], abs=4 * np.std(estimates) / 200**0.5 + 1e-9)


def test_it_says_what_the_data_cannot_tell():
    few = policygrad.measure(EXACT, 16, batch_episodes=20)
    assert all(row["episodes_to_tell_apart"] is None or row["episodes_to_tell_apart"] > 16 for row in few["estimators"])
    assert "cannot tell" in few["notes"][0]


def test_memory_does_not_grow_with_episodes():
    def peak(episodes):
        tracemalloc.start()
        meter = GradientMoments(3, 1000, 0)
        for _ in range(episodes):
            meter.add(np.ones((1, 3, 1000)))
        return (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0]

    assert peak(1000) < 1.1 * peak(100)


@pytest.mark.slow
def test_a_runs_gradient_matches_the_closed_form():
    run = policygrad.train("policygrad/ShortCorridor-v0", gamma=1, steps=1, hidden=[], actor_lr=1e-9, eval_episodes=1)
    result = policygrad.measure(run.path, 3000)
    row = next(row for row in result["estimators"] if row["label"] == "reward-to-go")
    exact = next(row for row in policygrad.measure(corridor())["estimators"] if row["label"] == "reward-to-go")
    assert row["variance_interval"][0] < exact["variance"] < row["variance_interval"][1]


@pytest.mark.slow
def test_measuring_an_earlier_checkpoint(cartpole):
    shutil.copytree(cartpole.path, "run")
    output = cli("measure", "run", "--step", 1, "--episodes", 64).stdout
    result = json.loads(Path("run/measure.json").read_text())
    variance = {row["label"]: row["variance"] for row in result["estimators"]}
    assert result["step"] < cartpole.steps / 2
    assert variance["whole return"] > variance["reward-to-go"] > max(variance["baseline"], variance["TD"])
    assert all(words in output for words in ("Recommended lambda", "horizon", "time limit"))
    assert Image.open("run/measure.png").width > 1000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gamma": 2}, "gamma"),
        ({"given_critic": [0]}, "each of the 4 states"),
        ({"outcomes": [[[[0.5, None, 0]]] * 2] * 4}, "add up to 0.5"),
        ({"outcomes": [[[[1, 9, 0]]] * 2] * 4}, "must lead to"),
        ({"outcomes": [[[[1, 0, 0]]] * 2] * 4}, "never end"),
    ],
)
def test_a_bad_task_file(change, message):
    Path("task.json").write_text(json.dumps(KNOWN | change))
    with pytest.raises(policygrad.BadInput, match=message):
        policygrad.measure("task.json")
