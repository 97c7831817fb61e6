"""Stable-Baselines3's or SBX's PPO, on the job that the first argument describes."""

import importlib
import json
import sys
import time

import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

job = json.loads(sys.argv[1])
library = importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx"}[job["peer"]])
torch.set_num_threads(1)
result = {"version": library.__version__}

if job["kind"] == "speed":
    shape = {"n_steps": job["rollout_steps"], "batch_size": job["minibatch_size"], "n_epochs": job["epochs"]}
    network = {"policy_kwargs": {"net_arch": [64, 64]}}
    model = library.PPO("MlpPolicy", make_vec_env("CartPole-v1", job["num_envs"]), **shape, **network)
    model.learn(4096)
    speeds = []
    for _ in range(3):
        started = time.perf_counter()
        model.learn(job["steps"])
        speeds.append(model.num_timesteps / (time.perf_counter() - started))
    result["speed"] = max(speeds)
else:
    zoo = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
    zoo |= {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
    copies, settings = (8, zoo) if job["kind"] == "zoo" else (1, {})
    model = library.PPO("MlpPolicy", make_vec_env(job["env"], copies), seed=job["seed"], **settings)
    model.learn(job["steps"])
    scoring = make_vec_env(job["env"], job["episodes"], seed=10_000)  # the starts that policygrad scores on
    result["greedy"] = float(evaluate_policy(model, scoring, job["episodes"])[0])
print(json.dumps(result))
