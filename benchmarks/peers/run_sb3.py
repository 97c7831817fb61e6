"""Stable-Baselines3's score with PPO, at its defaults or the RL Zoo's settings for CartPole."""

import json
import sys

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

job = json.loads(sys.argv[1])
torch.set_num_threads(1)
zoo = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
zoo |= {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
copies, settings = (8, zoo) if job["kind"] == "zoo" else (1, {})
model = PPO("MlpPolicy", make_vec_env(job["env"], copies), seed=job["seed"], **settings)
model.learn(job["steps"])
scoring = make_vec_env(job["env"], job["episodes"], seed=10_000)  # the starts that policygrad scores on
print(json.dumps({"greedy": float(evaluate_policy(model, scoring, job["episodes"])[0])}))
