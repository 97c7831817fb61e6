"""The doctor names what went wrong, in the environment or in the settings, and approves only what it has checked."""

import itertools
import json
import re
import shlex
from pathlib import Path

import doctored_envs as envs
import numpy as np
import pytest
from cases import battery
from click.testing import CliRunner
from helpers import CASES, TESTS, python, same_weights

import policygrad
from benchmarks import doctor as benchmark
from benchmarks import faults
from policygrad.cli import analysis, experiments, policies, training
from policygrad.diagnostics.doctor.rules import RULE_IDS, exploration, outcomes, scales, task
from policygrad.diagnostics.doctor.run_stats import RunStats
from policygrad.runs import sharing
from policygrad.runs.history import History

COMMANDS = {c.name: c for module in (analysis, experiments, policies, training) for c in module.COMMANDS}
ENVS = f"{TESTS}/doctored_envs.py"
SHORT, LONG = 1000, 14_000


def command(name, *arguments):
    result = CliRunner().invoke(COMMANDS[name], list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def ids(run):
    return [finding.id for finding in policygrad.diagnose(run).findings]


def test_approval_says_what_it_rests_on():
    summary = command("train", f"{ENVS}:Match", "--steps", LONG, "--out", "run")
    assert re.search(r"greedy 10 \+/- 0, sampled .*, random [45].* \+/- 0\.\d", summary)
    said = command("doctor", "run")
    assert said.startswith("Nothing wrong.")
    low, high = map(float, re.search(r"interval (\S+) to (\S+), over 20 episodes", said).groups())
    assert 3 < low < 5 < high < 7
    assert re.search(r"1\d of 13 experiments", said)
    Path("run/audit.json").write_text("{")
    assert "Nothing wrong" not in command("doctor", "run")


def test_a_fault_of_the_environment_shows_at_once_and_comes_first(caplog):
    summary = command("train", f"{ENVS}:MatchEarlier", "--steps", LONG, "--out", "run")
    assert caplog.text.count("hidden_state") == 1
    assert "(hidden_state). Add the missing" in summary
    first, *others = json.loads(command("doctor", "run", "--json"))["findings"]
    assert (first["id"], first["change"], first["cure"]) == ("hidden_state", {}, {"memory": "gru"})
    assert first["fix"]
    assert [(finding["id"], finding["change"]) for finding in others] == [("no_better_than_random", {})]
    imported = "print([name for name in sys.modules if 'jax' in name or 'doctored' in name])"
    assert python(f"import policygrad, sys; policygrad.diagnose('run'); {imported}") == "[]"


def test_a_run_that_is_flat_at_chance_is_not_told_to_go_on():
    run = policygrad.train(envs.MatchEarlier, steps=LONG, audit=False)
    assert not (run.path / "audit.json").exists()
    (finding,) = policygrad.diagnose(run).findings
    assert (finding.id, finding.change) == ("no_better_than_random", {"memory": "gru"})


def test_the_audit_leaves_the_weights_alone_though_the_class_keeps_count(monkeypatch):
    def train(audit):
        monkeypatch.setattr(envs.Counted, "steps", itertools.count())
        return policygrad.train(envs.Counted, steps=SHORT, audit=audit), next(envs.Counted.steps)

    (audited, count), (plain, plain_count) = train(True), train(False)
    assert policygrad.diagnose(audited).findings[0].audited
    assert count == plain_count
    assert same_weights(audited, plain)


def test_a_page_does_not_quote_what_the_environment_holds():
    run = policygrad.train(envs.LoggedIn(), steps=SHORT)
    assert "token-of-the-owner" in policygrad.diagnose(run).findings[0].evidence
    page = policygrad.write_report(run).read_text()
    assert "incomplete_reset" in page
    assert "token-of" not in page
    failure = "It fails: it raised KeyError: no user jo (/home/jo/a.py, line 3). `pin` is 48151623 in a fresh copy."
    assert sharing.evidence(failure) == "It fails: it raised KeyError. `pin` is (hidden) in a fresh copy."


def test_a_reward_that_climbs_while_success_falls():
    summary = command("train", f"{ENVS}:PaidToPush", "--steps", LONG, "--no-audit", "--out", "run")
    assert re.search(r"is_success 0 \(0\.\d+\), pushes 10 ", summary)
    first = policygrad.diagnose("run").findings[0]
    assert (first.id, first.severity, first.change, first.faint) == ("reward_misleads", "problem", {}, False)


def test_a_held_out_score_far_below_the_training_one():
    def train(split):
        options = "--steps", LONG, "--no-audit", "--eval-env-arg", f"split={split}", "--out", split
        return command("train", f"{ENVS}:Memorised", *options)

    assert re.search(r"held-out environment over 20 episodes: greedy [45]", train("test"))
    train("train")
    assert (ids("test"), ids("train")) == (["overfitting"], [])
    assert re.search(r"held_out/return +[45]\S* +10 ", command("compare", "test", "train"))


def test_a_short_horizon_that_settles_for_the_small_reward():
    run = policygrad.train(envs.Patience, steps=LONG, gamma=0.3, audit=False)
    assert run.evaluation["greedy"] == 10
    assert policygrad.diagnose(run).findings[0].change == {"gamma": 0.99}


def test_odd_settings_that_do_no_harm_are_no_problem():
    assert policygrad.diagnose(policygrad.train(envs.Match, steps=LONG, gamma=0.1, lam=0, actor_lr=0.02)).problems == []


def test_a_finding_shows_once_in_training_and_its_command_cures_it(caplog):
    summary = command("train", "CartPole-v1", "--steps", "50k", "--actor-lr", 0.3, "--out", "my run")
    assert caplog.text.count("step_too_large") == 1
    assert "policygrad doctor 'my run'" in summary
    first = json.loads(command("doctor", "my run", "--json"))["findings"][0]
    assert (first["id"], first["severity"], first["change"]) == ("step_too_large", "problem", {"actor_lr": 0.001})
    assert first["faint"] is False
    cured = json.loads(command(*shlex.split(first["command"])[1:], "--json"))
    assert cured["evaluation"]["greedy"] > 450
    assert policygrad.diagnose(cured["run"]).all_clear == "Nothing wrong."


def test_a_run_that_blew_up_is_told_so():
    with pytest.raises(policygrad.RunFailed):
        policygrad.train("CartPole-v1", critic_lr=1e30, out="run")
    assert "numbers_explode" in ids("run")


def test_a_run_too_short_to_count_an_episode_is_not_blamed_on_the_reward():
    assert "no_reward" not in ids(policygrad.train("CartPole-v1", steps=100))


@pytest.mark.slow
@pytest.mark.scores
def test_verify_goes_on_where_two_settings_are_wrong():
    run, said = policygrad.train("CartPole-v1", steps=30_000, actor_lr=3e-6, gamma=0.3), []
    results = policygrad.verify(run, 3, jobs=1, announce=said.append)
    assert re.search(r"will take about \d+ seconds", said[0])
    alone = max(result["difference"] for result in results if len(result["change"]) == 1)
    assert results[-1]["change"].keys() == {"actor_lr", "gamma"}
    assert results[-1]["helped"]
    assert results[-1]["difference"] > alone + 100


@pytest.mark.slow
def test_verify_proves_that_memory_cures_hidden_state():
    run = policygrad.train(f"{ENVS}:MatchEarlier", steps=LONG)
    (result,) = json.loads(command("doctor", run.path, "--verify", "--seeds", 3, "--jobs", 1, "--json"))["verified"]
    assert (result["id"], result["change"], result["helped"]) == ("hidden_state", {"memory": "gru"}, True)
    remembering = policygrad.diagnose(result["b"])
    assert (remembering.problems, remembering.findings[0].id) == ([], "hidden_state")


@pytest.mark.slow
@pytest.mark.scores
def test_a_quick_subset_of_the_planted_faults(monkeypatch):
    monkeypatch.setenv("POLICYGRAD_BENCHMARK_JOBS", "1")
    names = "actor_lr 0.1", "actor_lr 3e-6", "gamma 0.5", "critic_lr 1", "critic_lr 1e-7", "initial_spread 20"
    kinds = [fault for fault in faults.FAULTS if fault.name in names]
    pendulum = faults.Task("Pendulum-v1", 80_000, continuous=True)
    harmed, alarms = benchmark.examine_tasks([pendulum], kinds, [7], ["ppo"], Path("planted"))
    assert len(harmed) >= 5
    assert np.mean([case.named for case in harmed]) >= 0.8, [case for case in harmed if not case.named]
    assert np.mean([case.won_back for case in harmed]) >= 0.7
    assert alarms == [False]


@pytest.mark.slow
@pytest.mark.scores
def test_a_battery_that_is_paid_to_cycle_and_one_that_knows_ten_days():
    battery.write_prices("prices.csv")
    battery.write_prices("few.csv", days=13, seed=3)
    assert ids(policygrad.train(f"{CASES}/battery.py:PaidToCycle", steps=50_000))[0] == "reward_misleads"
    arguments = {"env_args": {"prices": "few.csv"}, "eval_env_args": {"prices": "prices.csv", "split": "test"}}
    assert (
        policygrad.diagnose(policygrad.train(battery.Battery, steps=60_000, **arguments)).problems[0].id
        == "overfitting"
    )


@pytest.mark.slow
def test_a_task_whose_best_policy_is_random():
    run = policygrad.train("policygrad/ShortCorridor-v0", steps=20_000, eval_episodes=5, audit=False)
    assert "greedy_worse" in [finding.id for finding in policygrad.diagnose(run).problems]


@pytest.mark.slow
def test_a_reward_that_never_comes():
    first = policygrad.diagnose(policygrad.train("MountainCar-v0", max_episode_steps=50, steps=10_000)).findings[0]
    assert (first.id, first.severity) == ("no_reward", "problem")


def run_stats(summary=None, **columns):
    rows = [{"steps": 100 * (i + 1), **{name: float(values[i]) for name, values in columns.items()}} for i in range(40)]
    return RunStats(History(rows), {}, summary or {})


RISE, FLAT = np.linspace(0, 100, 10).tolist(), np.ones(40)
LEARNED = {"return": RISE + [100] * 30}


def scored(greedy, **info):
    scores = {"greedy": greedy, "sampled": greedy, "random": 0, "greedy_std": 0, "sampled_std": 1, "random_std": 1}
    return LEARNED | {"summary": {"evaluation": scores | {"episodes": 20, "info": info}}}


@pytest.mark.parametrize(
    ("rule", "sick", "well"),
    [
        (outcomes.policy_collapse, {"return": RISE + [100] * 20 + [5] * 10}, LEARNED),
        (outcomes.no_better_than_random, {"return": [4, 6] * 20}, LEARNED),
        (outcomes.still_improving, {"return": np.linspace(0, 100, 40)}, LEARNED),
        (outcomes.numbers_explode, {"non_finite": FLAT}, {"kl": FLAT}),
        (outcomes.stalled, LEARNED | {"entropy": [0.7] + [0.01] * 39}, LEARNED | {"entropy": 0.7 * FLAT}),
        (
            exploration.playing_safe,
            {"reward_mean": -FLAT, "reward_std": [3] * 10 + [0] * 30},
            {"reward_mean": -FLAT, "reward_std": 3 * FLAT},
        ),
        (
            scales.advantage_scale,
            {"advantage_std": 900 * FLAT, "actor_grad_norm": [10, 900] * 20},
            {"advantage_std": FLAT, "actor_grad_norm": [1, 9] * 20},
        ),
        (task.incomplete_reset, LEARNED | {"episode_length": [50] + [1] * 39}, LEARNED | {"episode_length": FLAT}),
        (
            task.quitting_pays,
            LEARNED | {"episode_length": np.linspace(50, 5, 40), "info/is_success": 0 * FLAT},
            LEARNED | {"episode_length": np.linspace(50, 5, 40), "info/is_success": FLAT},
        ),
        (task.same_episode, scored(99.87654), scored(100)),
        (task.seldom_succeeds, scored(100, is_success=0.3), scored(100, is_success=0.9)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_rules_are_pure_functions_of_the_metrics(rule, sick, well):
    assert rule(run_stats(**sick))
    assert not rule(run_stats(**well))


def test_every_rule_has_an_entry_in_the_docs():
    page = (TESTS.parent / "docs/doctor.md").read_text()
    assert [name for name in [*RULE_IDS, "seed_noise"] if f"| `{name}` |" not in page] == []
