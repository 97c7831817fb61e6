import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import CUE, TESTS, cli, cli_json

import policygrad
from benchmarks import doctor as benchmark
from benchmarks import faults
from policygrad.doctor.facts import Facts
from policygrad.doctor.rules import RULES, outcomes, scales
from policygrad.runs.history import History


def test_a_quick_subset_of_the_planted_faults(monkeypatch):
    monkeypatch.setenv("POLICYGRAD_BENCHMARK_JOBS", "1")
    kinds = [fault for fault in faults.FAULTS if "algo" not in fault.settings and "epochs" not in fault.settings]
    task = faults.Task("Pendulum-v1", 80_000, continuous=True)
    harmed, alarms = benchmark.examine_tasks([task], kinds, [7], ["ppo"], Path("planted"))
    assert len({case.fault.cause for case in harmed}) >= 8
    assert np.mean([case.named for case in harmed]) >= 0.8, [case for case in harmed if not case.named]
    assert np.mean([case.won_back for case in harmed]) >= 0.7
    assert alarms == [False]


def test_a_healthy_run(cartpole):
    assert cli("doctor", cartpole.path).stdout == "Nothing wrong.\n"


def test_a_run_too_short_to_count_an_episode_is_not_blamed_on_the_reward():
    findings = policygrad.diagnose(policygrad.train("CartPole-v1", steps=100).path).findings
    assert "no_reward" not in [finding.id for finding in findings]


def test_odd_settings_that_do_no_harm_are_no_problem():
    run = policygrad.train(CUE, steps=20_000, gamma=0.1, lam=0, actor_lr=0.02, normalize_observations=False)
    assert policygrad.diagnose(run.path).problems == []


def test_a_finding_shows_once_in_training_and_its_command_cures_it():
    done = cli("train", "CartPole-v1", "--steps", "50k", "--actor-lr", 0.3, "--out", "my run")
    assert done.stderr.count("step_too_large") == 1
    assert "policygrad doctor 'my run'" in done.stdout
    first = cli_json("doctor", "my run")["findings"][0]
    assert (first["id"], first["severity"], first["change"]) == ("step_too_large", "problem", {"actor_lr": 0.001})
    assert cli_json(*shlex.split(first["command"])[1:])["evaluation"]["greedy"] > 450


def test_verify_says_how_long_it_takes_and_what_helped():
    policygrad.train("CartPole-v1", steps=30_000, actor_lr=0.3, out="run")
    done = cli("doctor", "run", "--verify", "--seeds", 3, "--json")
    assert re.search(r"will take about \d+ seconds", done.stderr)
    assert json.loads(done.stdout)["verified"][0]["helped"]


@pytest.mark.parametrize(
    ("env", "settings", "finding", "severity"),
    [
        ("MountainCar-v0", {"max_episode_steps": 50, "steps": 10_000}, "no_reward", "problem"),
        ("CliffWalking-v1", {"steps": 30_000, "eval_episodes": 1}, "playing_safe", "problem"),
        ("Pendulum-v1", {"steps": 25_000}, "still_improving", "note"),
    ],
)
def test_findings_that_need_a_task_of_their_own(env, settings, finding, severity):
    first = policygrad.diagnose(policygrad.train(env, **settings).path).findings[0]
    assert (first.id, first.severity) == (finding, severity)


def test_a_task_whose_best_policy_is_random():
    run = policygrad.train("policygrad/ShortCorridor-v0", steps=20_000)
    assert "greedy_worse" in [finding.id for finding in policygrad.diagnose(run.path).problems]


def facts(settings=None, summary=None, **columns):
    rows = [{"steps": 100 * (i + 1), **{name: float(values[i]) for name, values in columns.items()}} for i in range(40)]
    return Facts(History(rows), settings or {}, summary or {})


RISE, FLAT = np.linspace(0, 100, 10).tolist(), np.ones(40)


@pytest.mark.parametrize(
    ("rule", "sick", "well"),
    [
        (outcomes.policy_collapse, {"return": RISE + [100] * 20 + [5] * 10}, {"return": RISE + [100] * 30}),
        (outcomes.no_better_than_random, {"return": [4, 6] * 20}, {"return": RISE + [100] * 30}),
        (outcomes.numbers_explode, {"non_finite": FLAT}, {"kl": FLAT}),
        (
            outcomes.stalled,
            {"return": RISE + [100] * 30, "entropy": [0.7] + [0.01] * 39},
            {"return": RISE + [100] * 30, "entropy": 0.7 * FLAT},
        ),
        (
            scales.advantage_scale,
            {"advantage_std": 900 * FLAT, "actor_grad_norm": [10, 900] * 20},
            {"advantage_std": FLAT, "actor_grad_norm": [1, 9] * 20},
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_rules_are_pure_functions_of_the_metrics(rule, sick, well):
    assert rule(facts(**sick))
    assert not rule(facts(**well))


def test_every_rule_has_an_entry_in_the_docs():
    page = (TESTS.parent / "docs/doctor.md").read_text()
    assert [name for name in [*(rule.__name__ for rule in RULES), "seed_noise"] if f"| `{name}` |" not in page] == []
