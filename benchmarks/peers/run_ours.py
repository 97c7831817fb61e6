"""policygrad on the same job as the peers, with normalisers, logging, checkpoints and the live doctor on."""

import json
import sys
import tempfile

import policygrad

job = {name: value for name, value in json.loads(sys.argv[1]).items() if name not in ("peer", "kind")}
with tempfile.TemporaryDirectory() as folder:
    runs = [
        policygrad.train("CartPole-v1", preset="default", out=f"{folder}/{seed}", seed=seed, eval_episodes=1, **job)
        for seed in range(3)
    ]
print(json.dumps({"version": policygrad.__version__, "speed": max(run.steps_per_second or 0 for run in runs)}))
