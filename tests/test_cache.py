"""What one process has traced serves the next, unless anything that it depends on has changed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import same_weights
from own_envs import Target

import policygrad
from policygrad.algorithms import ppo
from policygrad.envs.jax_vector import JaxCopies
from policygrad.networks import normalizer
from policygrad.programs.fingerprints import fingerprint
from policygrad.training.plan import Plan

TRAIN = """
import sys, jax.monitoring, policygrad
events = []
jax.monitoring.register_event_duration_secs_listener(lambda event, seconds, **_: events.append(event))
policygrad.train("CartPole-v1", algo="a2c", hidden=[], steps=256, eval_episodes=1, out=sys.argv[1])
assert not {"matplotlib", "scipy.special"} & sys.modules.keys()
print(sum("jaxpr_trace" in event for event in events))
"""


def test_a_repeated_run_traces_nothing_and_a_damaged_cache_only_costs_time():
    def traces_in(run):
        own_cache = os.environ | {"POLICYGRAD_CACHE": "cache"}
        return int(subprocess.check_output([sys.executable, "-c", TRAIN, run], env=own_cache))

    assert traces_in("first") > 0 == traces_in("second")
    for file in Path("cache/traces").iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert traces_in("third") > 0
    assert same_weights("first", "second") and same_weights("first", "third")


def test_settings_and_spaces_count_by_their_values():
    def of(env="CartPole-v1", **settings):
        return fingerprint(Plan.new(env, settings, preset="default").algorithm)

    assert of() == of(actor_lr=0.1)
    assert len({None, of(), of(hidden=(8,)), of(algo="a2c"), of(estimator="td"), of("Acrobot-v1")}) == 6


def test_a_users_code_is_never_kept():
    plan = Plan.new(Target, {})
    assert fingerprint(plan.algorithm) and not fingerprint(plan.algorithm, JaxCopies.of(plan.task))
    assert not fingerprint(type("PPO", (ppo.PPO,), {"__module__": __name__})(**vars(plan.algorithm)))
    assert not fingerprint(lambda: 0)


def test_a_replaced_constant_or_method_counts(monkeypatch):
    before = fingerprint()
    monkeypatch.setattr(normalizer, "CLIP", 5.0)
    assert fingerprint() not in (before, None)
    monkeypatch.setattr(ppo.PPO, "objective", lambda self, ratio, advantages, hyper: ratio)
    assert fingerprint() is None


@pytest.mark.slow
def test_an_edit_of_the_source_counts():
    def of_copy():
        code = "from policygrad.programs.fingerprints import fingerprint; print(fingerprint())"
        return subprocess.check_output([sys.executable, "-c", code])

    shutil.copytree(Path(policygrad.__file__).parent, "policygrad")
    before, edited = of_copy(), Path("policygrad/estimators.py")
    edited.write_text(edited.read_text().replace("+", "-", 1))
    assert before != of_copy()
