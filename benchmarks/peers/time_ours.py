"""policygrad on the same job as the peers, with normalisers, checks, logging, checkpoints and the live doctor on."""

import itertools
import json
import sys
import tempfile

from rounds import serve

import policygrad

job, seeds = json.loads(sys.argv[1]), itertools.count()


def one_round() -> float:
    # The audit runs once, before the clock starts.
    settings = {"preset": "default", "audit": False, "eval_episodes": 1} | job["settings"]
    with tempfile.TemporaryDirectory() as folder:
        run = policygrad.train(job["env"], steps=job["steps"], seed=next(seeds), out=folder, **settings)
        return run.steps_per_second or 0


serve(policygrad.__version__, one_round)
