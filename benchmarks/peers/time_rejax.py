"""rejax's PPO, with its evaluation switched off."""

import importlib.metadata
import json
import sys
import time

import jax
from rejax import PPO
from rounds import serve

job = json.loads(sys.argv[1])
settings = job["settings"]
algorithm = PPO.create(
    env=job["env"],
    total_timesteps=job["steps"],
    eval_freq=job["steps"],
    skip_initial_evaluation=True,
    num_envs=settings["num_envs"],
    num_steps=settings["rollout_steps"],
    num_epochs=settings["epochs"],
    num_minibatches=settings["num_envs"] * settings["rollout_steps"] // settings["minibatch_size"],
    agent_kwargs={"activation": settings["activation"], "hidden_layer_sizes": tuple(settings["hidden"])},
).replace(eval_callback=lambda *_: ())
train = jax.jit(algorithm.train)


def one_round() -> float:
    started = time.perf_counter()
    jax.block_until_ready(train(jax.random.PRNGKey(0)))
    return job["steps"] / (time.perf_counter() - started)


serve(importlib.metadata.version("rejax"), one_round)
