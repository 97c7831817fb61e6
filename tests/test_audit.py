"""The audit names each planted slip first, and finds no problem in the sound tasks beside them."""

import json
import random
import re
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from cases import awkward_envs, battery, flawed_envs, reported, shapes, slips
from click.testing import CliRunner
from gymnasium import spaces
from helpers import CASES, python
from projects import TINY

import policygrad
from policygrad.cli.audit import audit as command
from policygrad.diagnostics.audit.checks import CHECKS
from policygrad.diagnostics.audit.env_factory import EnvFactory
from policygrad.diagnostics.audit.run import QUICK_STEPS, quick_audit, run_audit
from policygrad.runs.audit import read_audit
from policygrad.runs.folder import RunFolder

NO_HURRY = 300  # seconds, so that a busy machine changes no result


def audit(env, steps=QUICK_STEPS, **options):
    return policygrad.audit(env, steps=steps, seconds=NO_HURRY, **options)


def audit_class(kind, steps=QUICK_STEPS):
    return run_audit(EnvFactory(kind.__name__, kind), steps=steps, seconds=NO_HURRY)


def ids(findings):
    return [finding.id for finding in findings]


def each(quick, slow):
    marked = [pytest.param(kind, marks=pytest.mark.slow) for kind in slow]
    return pytest.mark.parametrize("kind", [*quick, *marked], ids=lambda kind: kind.__name__)


@each(flawed_envs.FLAWED, slips.FLAWED)
def test_a_slip_is_the_one_problem_that_comes_first(kind):
    result = audit_class(kind)
    assert ids(result.problems)[:1] == [kind.finding], result
    assert kind not in flawed_envs.FLAWED or len(result.problems) == 1
    assert re.search(r"seed=\d|Seeds \d|reset\(\)", result.findings[0].evidence)


@each(flawed_envs.SOUND, [*slips.SOUND, shapes.Forage, shapes.Recall, shapes.Workshop, shapes.Pinpoint])
def test_a_sound_task_has_no_problem(kind):
    result = audit_class(kind)
    assert result.problems == []
    assert len(result.checked) >= 10
    assert kind not in flawed_envs.SOUND or (result.findings, result.unchecked) == ([], {})


@pytest.mark.slow
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Blackjack-v1", "CliffWalking-v1"])
def test_stock_tasks_have_no_problem(env):
    assert audit(env).problems == []


@pytest.mark.slow
def test_the_default_budget_tells_a_lag_from_hidden_state():
    assert policygrad.audit(flawed_envs.Lagged, seconds=NO_HURRY).findings == []


def test_the_evidence_can_be_reproduced():
    evidence = audit(flawed_envs.ClockNotReset, 3000).findings[0].evidence
    assert re.search(r"`t` is 0 in a fresh copy and [1-9]\d* in a used one", evidence)
    evidence = audit(flawed_envs.AlwaysSeed42, 3000).findings[0].evidence
    start = float(re.search(r"observation\[0\] always starts at (\S+),", evidence)[1])
    assert start == pytest.approx(flawed_envs.AlwaysSeed42().reset()[0][0], rel=1e-3)


def test_a_result_repeats_and_reads_by_key_by_attribute_and_as_json():
    first, second = (audit(flawed_envs.WrongBounds, 3000, seed=4) for _ in range(2))
    assert first == second
    assert first.steps <= 3000 and not first.out_of_time
    assert first["findings"][0]["fix"] == first.findings[0].fix
    assert json.loads(json.dumps(first.as_dict()))["findings"][0]["id"] == "outside_space"
    assert sorted([*first.checked, *first.unchecked]) == sorted(check.id for check in CHECKS)


def test_global_generators_are_named_last_and_left_as_they_were():
    class Both(slips.DeskOnGlobalDice, slips.DeskTotalled):
        pass

    before = random.getstate(), np.random.get_state()[1].tolist()
    result = audit(Both)
    assert ids(result.problems) == ["cumulative_reward", "unseeded"]
    assert "global generator" in result.problems[1].evidence
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_one_copy_at_a_time_and_all_closed():
    result = audit(reported.OneLicence, 3000)
    assert "the simulator is in use" in result.unchecked["shared_state"]
    assert "incomplete_reset" in result.checked
    assert not reported.OneLicence.in_use


def test_an_instance_that_cannot_be_copied():
    env = flawed_envs.ClockNotReset()
    env.lock = threading.Lock()
    assert read_audit(RunFolder(policygrad.train(env, **TINY | {"num_envs": 1})))["checked"] == []
    env.t = 0
    assert ids(audit(env, 3000).problems) == ["incomplete_reset"]


def test_a_slow_task_keeps_to_the_time_and_says_what_was_left():
    class Slow(flawed_envs.Ferry):
        def step(self, action):
            time.sleep(0.02)
            return super().step(action)

    result = policygrad.audit(Slow, seconds=0.5)
    assert result.steps < 60 and result.out_of_time
    assert "budget" in result.unchecked["hidden_state"]
    assert result.findings == []


def test_episodes_that_never_end():
    assert "had not ended" in audit(reported.Endless, 3000).unchecked["timeout_as_termination"]
    assert "timeout_as_termination" in audit(reported.Endless, 3000, max_episode_steps=20).checked


@pytest.mark.parametrize(
    ("kind", "words"), [(awkward_envs.NanReward, "reward holds nan"), (awkward_envs.OldGymApi, "old Gym API")]
)
def test_a_failing_task_is_an_error_but_not_before_training(kind, words):
    with pytest.raises(policygrad.EnvironmentFault, match=words):
        audit(kind)
    assert words in quick_audit(EnvFactory("it", kind))["unchecked"]["hidden_state"]


def test_a_step_that_blocks_is_named_and_ends_the_run():
    with pytest.raises(policygrad.EnvironmentFault, match=r"in the audit: it hung.*reported\.py, line \d+"):
        policygrad.train(reported.WaitsForAKey, worker_timeout=0.5, out="run")
    assert not Path("run").exists()


class BuildsItsCache(reported.Lamp):
    def reset(self, **arguments):
        if not Path("cache").exists():
            with Path("cache").open("w") as cache:
                for row in range(20):
                    time.sleep(0.06)
                    cache.write(f"{row}\n")
        return super().reset(**arguments)


@pytest.mark.parametrize("audited", [True, False])
def test_a_slow_first_reset_is_never_interrupted(audited):
    run = policygrad.train(BuildsItsCache, audit=audited, worker_timeout=0.5, **TINY | {"steps": 640})
    assert len(Path("cache").read_text().split()) == 20
    assert (run.env_steps["audit"] > 50) == audited


def test_masks_are_obeyed_in_every_form():
    class Nested(flawed_envs.Ferry):
        action_space = spaces.Dict(push=spaces.Box(-1, 1, (2,)), sail=spaces.Tuple([spaces.Discrete(3, start=1)]))

        def action_masks(self):
            return {"sail": (np.arange(3) != self.t % 3,)}

        def thrust(self, action):
            assert self.action_space.contains(action) and action["sail"][0] - 1 != self.t % 3
            return action["push"] * action["sail"][0] / 3

    prices = np.random.default_rng(0).random(2000)
    wrapped = EnvFactory("wrapped", lambda: gym.wrappers.RecordEpisodeStatistics(battery.Masked(prices)))
    assert run_audit(wrapped, steps=3000, seconds=NO_HURRY).problems == []
    for kind in (Nested, slips.Noughts, awkward_envs.MaskedActions):
        assert audit_class(kind, 3000).problems == []


def test_pictures():
    class Still(shapes.Forage):
        def observe(self):
            self.image = self.image if self.t else super().observe()
            return self.image

    class Unscaled(shapes.Forage):
        observation_space = spaces.Box(0, 1, (64, 64, 3))

    assert ids(audit_class(Still, 6000).problems) == ["frozen_observation"]
    assert "observation.max() is 255" in audit_class(Unscaled, 2000).problems[0].evidence


def test_a_jax_environment():
    import jax

    class Drift(policygrad.JaxEnv):
        observation_space, action_space = spaces.Box(-20, 20, (1,)), spaces.Box(-1, 1, (2,))
        max_episode_steps = 10

        def reset(self, key):
            return jax.random.normal(key, (1,))

        def step(self, state, action, key):
            return state + action[0], -abs(state[0] + action[0]), False

        def observe(self, state):
            return state

    (problem,) = audit(Drift(), 6000).problems
    assert (problem.id, problem.evidence.split()[0]) == ("action_ignored", "action[1]")


def test_the_command_and_the_assertion():
    def run(*arguments):
        return CliRunner().invoke(command, [*arguments, "--steps", "2000"])

    faulty = run(f"{CASES}/flawed_envs.py:OwnGenerator", "--json")
    assert (faulty.exit_code, json.loads(faulty.stdout)["findings"][0]["id"]) == (1, "unseeded")
    sound = run("FrozenLake-v1", "--env-arg", "is_slippery=False", "--seed", "2", "--max-episode-steps", "30")
    assert (sound.exit_code, sound.stdout[:16]) == (0, "No problem found")
    with pytest.raises(AssertionError, match="outside_space"):
        policygrad.testing.assert_sound_env(flawed_envs.WrongBounds, steps=2000)
    policygrad.testing.assert_sound_env(flawed_envs.WrongBounds, ignore=["outside_space"], steps=2000)


@pytest.mark.parametrize("budget", [{"steps": 0}, {"seconds": float("nan")}, {"seed": -1}])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(policygrad.BadInput, match=next(iter(budget))):
        policygrad.audit("CartPole-v1", **budget)


@pytest.mark.slow
def test_an_audit_imports_no_jax():
    code = "import sys, policygrad; policygrad.audit('CartPole-v1', steps=2000); print('jax' in sys.modules)"
    assert python(code) == "False"
