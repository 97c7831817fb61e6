"""The doctor on runs that learn from replay. Most cases give a real run's folder other settings and metrics."""

import itertools
import json
import shlex
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from cases.shapes import Pinpoint

import policygrad
from benchmarks.replay_tasks import Balance
from policygrad.diagnostics.doctor.live import Watch
from policygrad.runs.folder import RunFolder
from policygrad.runs.history import History
from policygrad.training.planning.plan import Plan

SMALL = {"algo": "sac", "hidden": (32, 32), "minibatch_size": 64, "eval_episodes": 5}
UPDATES = 200
RAMP = np.linspace(0, 1, UPDATES)
ACTS = RAMP > 0.2
# A run that learned little, with nothing amiss in its critics or its temperature.
PLAIN = {
    "return": -100 + 3 * np.sin(np.arange(UPDATES)),
    "return_std": 10,
    "episodes": 1,
    "episode_length": 50,
    "reward_mean": -2,
    "reward_std": 1,
    "reward_unit": 30,
    "reward_event_rate": 1,
    "reward_roughness": 0.1,
    "value_mean": -150,
    "value_std": 10,
    "return_to_go_mean": -150,
    "return_to_go_std": 10,
    "advantage_std": 3,
    "critic_fit": -3,
    "bootstrap_gap": 0.3,
    "td_error": 0.1,
    "temperature": 0.01,
    "entropy": np.where(ACTS, -0.5, 0.67),
    "spread": np.where(ACTS, 0.4, 1),
    "saturation": 0.05,
    "actor_lr": 1e-3 * ACTS,
    "weight_change": 3e-3 * ACTS,
    "actor_grad_norm": 0.1,
    "critic_grad_norm": 1,
}


def given(settings=(), metrics=(), greedy=-100, env="Pendulum-v1", algo="sac", path="run"):
    """A finished run's folder, with these metrics in place of training."""
    shutil.rmtree(path, ignore_errors=True)
    plan = Plan.new(env, {"algo": algo, "steps": 32 * UPDATES} | dict(settings), preset="default")
    run = plan.create(Path(path))
    columns = PLAIN | dict(metrics) | {"steps": plan.settings.steps * (1 + np.arange(UPDATES)) / UPDATES}
    rows = zip(*(np.broadcast_to(column, UPDATES).tolist() for column in columns.values()))
    (run.path / "metrics.jsonl").write_text("".join(json.dumps(dict(zip(columns, row))) + "\n" for row in rows))
    scores = {"greedy": greedy, "sampled": greedy, "random": -100, "episodes": 20}
    spreads = {f"{name}_std": 10 for name in ("greedy", "sampled", "random")}
    run.write_summary({"status": "finished", "steps": plan.settings.steps, "evaluation": scores | spreads})
    return run


def findings(run):
    return policygrad.diagnose(run.path).findings


def shown_live(run):
    run.write_summary(None)
    shown = []
    watch = Watch(run, shown.append)
    watch.history = History()  # as at the run's start
    for row in run.metrics():
        watch(row)
    return [finding.id for finding in shown]


HOT = {"entropy": 0.66}
CASES = [
    ("long_warmup", {"warmup_steps": 6000}, {}, "warmup_steps"),
    ("too_few_gradient_steps", {"gradient_steps": 1}, {}, "gradient_steps"),
    ("too_few_gradient_steps", {"actor_every": 100}, {}, "actor_every"),
    ("too_many_gradient_steps", {"gradient_steps": 1000}, {}, "gradient_steps"),
    ("step_too_large", {"actor_lr": 0.5}, {}, "actor_lr"),
    ("step_too_large", {"actor_lr": 0.5, "critic_lr": 0.5}, {}, "actor_lr critic_lr"),
    ("step_too_small", {"actor_lr": 1e-5}, HOT, "actor_lr"),
    ("step_too_small", {"actor_lr": 1e-5, "critic_lr": 1e-5}, HOT, "actor_lr critic_lr"),
    ("step_too_small", {"max_grad_norm": 1e-8}, {"weight_change": 1e-5 * ACTS}, "max_grad_norm"),
    ("critic_diverges", {"critic_lr": 0.5}, {"td_error": 5, "value_mean": 3000}, "critic_lr"),
    ("critic_lags", {"critic_lr": 1e-6}, {}, "critic_lr"),
    ("temperature_runs_away", {"initial_temperature": 10}, HOT | {"temperature": 10 - RAMP}, "initial_temperature"),
    ("temperature_runs_away", {"target_entropy": 2}, HOT | {"temperature": 0.01 + RAMP}, "target_entropy"),
    ("temperature_collapses", {"target_entropy": -20}, {"entropy": -8}, "target_entropy"),
    (
        "temperature_collapses",
        {"initial_temperature": 1e-7},
        {"entropy": -8, "temperature": 1e-7},
        "initial_temperature",
    ),
    ("temperature_runs_away", {"spread": "fixed"}, {"entropy": -1, "temperature": 0.01 + 50 * RAMP}, "spread"),
    ("values_outgrow_returns", {"gamma": 1}, {"value_mean": -5000 * RAMP}, "gamma"),
    ("values_outgrow_returns", {"batch_norm": False}, {"value_mean": 3000 * RAMP}, "batch_norm"),
    ("values_outgrow_returns", {"pessimism": 0}, {"value_mean": 3000 * RAMP}, "pessimism"),
    ("values_outgrow_returns", {}, {"value_mean": 3000 * RAMP}, "target_rate"),
    ("values_outgrow_returns", {"pessimism": 0}, {"value_mean": -3000 * RAMP}, "target_rate"),
    ("target_lags", {"target_rate": 1e-4}, {}, "target_rate"),
    ("replay_too_small", {"replay_size": 300}, {}, "replay_size"),
    ("minibatch_too_small", {"minibatch_size": 2}, {}, "minibatch_size"),
    ("stale_returns", {"n_steps": 30}, {}, "n_steps"),
    ("reward_scale", {"normalize_rewards": False}, {"reward_mean": -1e4}, "normalize_rewards"),
    ("exploration_collapse", {"spread": "fixed", "initial_spread": 0.01}, {"spread": 0.01}, "initial_spread"),
]


@pytest.mark.parametrize(("cause", "settings", "metrics", "changed"), CASES)
def test_the_first_finding_names_the_cause_and_its_command_makes_the_change(cause, settings, metrics, changed):
    first = findings(given(settings, metrics))[0]
    assert (first.id, first.severity, list(first.change)) == (cause, "problem", changed.split())
    options = [word for word in shlex.split(first.command) if word.startswith("--")]
    assert options == ["--config", *(f"--{name.replace('_', '-')}" for name in first.change)]


def test_sound_critics_and_a_warm_up_are_not_blamed():
    """Over an update's few steps the critics fit badly, and in the warm-up the actor does not move."""
    run = given(metrics={"return": -100 + 90 * np.minimum(3 * RAMP, 1)}, greedy=-10)
    assert (findings(run), shown_live(run)) == ([], [])
    assert shown_live(given({"actor_lr": 1e-6, "critic_lr": 1e-6})) == ["step_too_small"]


def test_a_rising_run_with_one_episode_in_each_update_is_not_taken_for_solved():
    run = given({"replay_size": 100}, {"return": -100 + 50 * RAMP, "return_std": 0})
    assert shown_live(run) == ["replay_too_small"]


def test_a_doubtful_setting_is_only_a_note_in_a_run_that_went_well():
    run = given({"n_steps": 30}, {"return": -100 + 90 * np.minimum(3 * RAMP, 1)}, greedy=-10)
    assert [(finding.id, finding.severity) for finding in findings(run)] == [("stale_returns", "note")]


def test_the_end_of_the_warm_up_is_not_taken_for_learning():
    run = given(metrics={"return": np.where(ACTS, -100, -300)})
    assert "no_better_than_random" in [finding.id for finding in findings(run)]


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "env"), [("sac", "Pendulum-v1"), ("dqn", "CartPole-v1")])
def test_no_rule_offers_a_setting_that_the_algorithm_does_not_use(algo, env):
    idle = {"entropy_coef": 1, "value_coef": 1e-6, "joint_clip": True, "clip_range": 9, "normalize_advantages": False}
    sick = [
        {},
        {"critic_grad_norm": 1e-9, "value_mean": -1, "value_std": 0},
        {"reward_std": 0, "critic_grad_norm": 1e6},
    ]
    offered = set()
    for (_, settings, metrics, _), more in zip(CASES, itertools.cycle(sick)):
        run = given(idle | settings, metrics | more, env=env, algo=algo)
        offered |= {name for finding in findings(run) for name in finding.cure}
    assert len(offered) > 6
    assert [name for name in offered if run.why_unused(name)] == []


def as_ones_own(run, without=()):
    """The same run, by an algorithm in a file that does not exist, and that has fewer settings."""
    traits = run.info["traits"] | {"uses": sorted(run.traits.uses - set(without))}
    (run.path / "run.json").write_text(json.dumps(run.info | {"traits": traits}))
    (run.path / "settings.json").write_text(json.dumps(run.recorded_settings | {"algo": "mine.py:Mine"}))
    return RunFolder(run.path)


@pytest.mark.parametrize(
    ("algo", "settings", "metrics", "cause"),
    [
        ("ppo", {"actor_lr": 0.5}, {"kl": 2}, "step_too_large"),
        ("reinforce", {"actor_lr": 0.5}, {"kl": 2}, "step_too_large"),
        ("sac", {"critic_lr": 1e-6}, {}, "critic_lags"),
    ],
)
def test_an_algorithm_of_ones_own_gets_the_advice_of_the_one_that_it_varies(algo, settings, metrics, cause):
    run = given(settings, metrics, algo=algo)
    built_in, own = findings(run)[0], findings(as_ones_own(run))[0]
    assert (own.id, own.change) == (cause, built_in.change)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_an_algorithm_with_no_optional_setting_or_metric_gets_the_general_rules(algo):
    optional = dict.fromkeys(PLAIN.keys() - {"return", "return_std", "episodes", "episode_length"})
    run = given({"gamma": 0.1, "actor_lr": 0.5}, optional | {"reward_event_rate": 0.02}, algo=algo)
    diagnosis = policygrad.diagnose(as_ones_own(run, without=run.traits.uses - {"actor_every"}).path)
    assert (diagnosis.findings[0].id, diagnosis.findings[0].change) == ("short_horizon", {"gamma": 0.99})
    assert "step_too_large" in diagnosis.unjudged


@pytest.mark.parametrize("algo", ["ppo", "reinforce", "sac"])
def test_seeds_that_differ_get_a_change_that_a_vector_environment_can_take(algo):
    envs = gym.make_vec("Pendulum-v1", 2, vectorization_mode="sync")
    for seed, greedy in enumerate([-100, -10]):
        given({"seed": seed}, greedy=greedy, env=envs, algo=algo, path=f"seeds/{seed}")
    (noise,) = [finding for finding in policygrad.diagnose("seeds").findings if finding.id == "seed_noise"]
    assert noise.change
    Plan.new(envs, {"algo": algo}).changed(noise.change)


@pytest.mark.slow
def test_a_goal_task_without_hindsight_is_told_of_it():
    run = policygrad.train(Pinpoint, steps=320, hindsight=False, **SMALL)
    first = findings(run)[0]
    assert (first.id, first.severity, first.change["hindsight"]) == ("no_hindsight", "problem", True)
    cured, usual = Plan.stored(RunFolder(run.path)).changed(first.change), Plan.new(Pinpoint, SMALL | {"steps": 320})
    assert cured.settings == usual.settings


@pytest.mark.slow
def test_a_real_run_is_warned_reported_and_cured(caplog):
    run = policygrad.train(Balance, steps=3000, actor_lr=1e-6, critic_lr=1e-6, **SMALL)
    assert caplog.text.count("doctor:") == caplog.text.count("step_too_small") == 1
    assert 0 < np.mean([row["saturation"] for row in RunFolder(run.path).metrics()]) < 0.1
    page = policygrad.write_report(run).read_text()
    assert all(words in page for words in ("step_too_small", 'alt="Temperature"', 'alt="TD error'))
    assert "KL per update" not in page
    cured = policygrad.train(Balance, steps=3000, **SMALL, **findings(run)[0].change)
    assert cured.evaluation["greedy"] > 3 * run.evaluation["greedy"]
    assert policygrad.diagnose(cured).problems == []
    assert caplog.text.count("doctor:") == 1
