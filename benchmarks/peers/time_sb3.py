"""Stable-Baselines3, SBX or sb3-contrib, with policygrad's settings put into their words."""

import importlib
import json
import runpy
import sys
import time

import torch
from rounds import serve
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.preprocessing import is_image_space

job = json.loads(sys.argv[1])
settings = job["settings"]
library = importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx", "contrib": "sb3_contrib"}[job["peer"]])
torch.set_num_threads(1)

file, _, name = job["env"].rpartition(":")
envs = make_vec_env(runpy.run_path(file)[name] if file else name, settings["num_envs"])
network, batch = {"net_arch": settings["hidden"]}, {"batch_size": settings["minibatch_size"]}
if settings.get("algo") == "sac":
    model = library.SAC("MlpPolicy", envs, policy_kwargs=network, **batch)
else:
    batch |= {"n_steps": settings["rollout_steps"], "n_epochs": settings["epochs"]}
    if settings.get("memory"):  # one recurrent layer for actor and critic, as ours is
        network |= {"lstm_hidden_size": settings["memory_size"], "shared_lstm": True, "enable_critic_lstm": False}
        model = library.RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs=network, **batch)
    else:
        policy = "CnnPolicy" if is_image_space(envs.observation_space) else "MlpPolicy"
        model = library.PPO(policy, envs, policy_kwargs=network, **batch)


def one_round() -> float:
    started, before = time.perf_counter(), model.num_timesteps
    model.learn(job["steps"], reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.perf_counter() - started)


serve(library.__version__, one_round)
