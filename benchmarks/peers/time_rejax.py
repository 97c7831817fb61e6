"""rejax's PPO on CartPole, with its evaluation switched off."""

import importlib.metadata
import json
import sys
import time

import jax
from rejax import PPO

job = json.loads(sys.argv[1])
algorithm = PPO.create(
    env="CartPole-v1",
    total_timesteps=job["steps"],
    eval_freq=job["steps"],
    skip_initial_evaluation=True,
    num_envs=job["num_envs"],
    num_steps=job["rollout_steps"],
    num_epochs=job["epochs"],
    num_minibatches=job["num_envs"] * job["rollout_steps"] // job["minibatch_size"],
    agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
).replace(eval_callback=lambda *_: ())
train, seconds = jax.jit(algorithm.train), []
for seed in range(4):
    started = time.perf_counter()
    jax.block_until_ready(train(jax.random.PRNGKey(seed)))
    seconds.append(time.perf_counter() - started)
print(json.dumps({"version": importlib.metadata.version("rejax"), "speed": job["steps"] / min(seconds[1:])}))
