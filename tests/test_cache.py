"""Compiled code serves the next process, but only for the very same program."""

import os
import subprocess
import sys

from helpers import same_weights

TRAIN = """
import sys, jax.monitoring, policygrad
from policygrad.networks import mlp
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
if sys.argv[1] == "patched":
    mlp.ACTIVATIONS["tanh"] = mlp.ACTIVATIONS["relu"]
policygrad.train("CartPole-v1", algo="a2c", hidden=[4], activation="tanh", steps=256, eval_episodes=1, out=sys.argv[1])
assert not {"matplotlib", "scipy.special"} & sys.modules.keys()
print(sum(event.endswith("cache_hits") for event in events))
"""


def test_a_repeated_run_finds_its_programs_and_a_patched_one_gets_its_own():
    def found_by(run):
        own_cache = os.environ | {"POLICYGRAD_CACHE": "cache"}
        return int(subprocess.check_output([sys.executable, "-c", TRAIN, run], env=own_cache))

    first, second, _ = map(found_by, ("first", "second", "patched"))
    assert not same_weights("first", "patched")
    assert same_weights("first", "second")
    assert first == 0 < second
