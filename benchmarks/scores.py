"""Final scores on the real environments, given only the algorithm and the steps."""

import importlib.metadata

import numpy as np

from benchmarks.common import INVENTORY, WORK, Batch, publish, short, table

FIRST_SEED = 100
# Algorithm, task, steps, the least acceptable median, seeds, evaluation episodes.
ROWS = [
    ("ppo", "CartPole-v1", 50_000, 500, 5, 100),
    ("ppo", "CartPole-v1", 100_000, 495, 5, 100),
    ("ppo", "Pendulum-v1", 100_000, -165, 5, 100),
    ("ppo", "Pendulum-v1", 200_000, -200, 5, 100),
    ("ppo", "Acrobot-v1", 300_000, -90, 5, 100),
    ("ppo", "Acrobot-v1", 1_000_000, -75, 5, 100),
    ("ppo", "MountainCar-v0", 1_000_000, -110, 5, 100),
    ("ppo", "MountainCarContinuous-v0", 100_000, 90, 5, 100),
    ("ppo", INVENTORY, 200_000, 33_000, 5, 30),
    ("a2c", "CartPole-v1", 500_000, 475, 5, 100),
    ("a2c", "Pendulum-v1", 300_000, None, 5, 100),
    ("reinforce", "CartPole-v1", 500_000, 475, 5, 100),
    ("reinforce", "Pendulum-v1", 500_000, None, 5, 100),
    ("trpo", "CartPole-v1", 100_000, 500, 5, 100),
    ("trpo", "Pendulum-v1", 100_000, -175, 5, 100),
    ("dqn", "CartPole-v1", 50_000, 500, 5, 100),
    ("dqn", "Acrobot-v1", 100_000, -80, 5, 100),
    ("ppo", "LunarLander-v3", 1_000_000, 250, 5, 100),
    ("ppo", "HalfCheetah-v5", 1_000_000, 5000, 3, 20),
    ("ppo", "Hopper-v5", 1_000_000, 2500, 3, 20),
    ("ppo", "Walker2d-v5", 1_000_000, 3500, 3, 20),
]


def main() -> None:
    batch, rows = Batch(WORK / "scores"), []
    groups = [
        batch.add(env, {"algo": algo, "steps": steps, "eval_episodes": episodes}, range(FIRST_SEED, FIRST_SEED + seeds))
        for algo, env, steps, _, seeds, episodes in ROWS
    ]
    batch.train()
    for (algo, env, steps, least, _, episodes), group in zip(ROWS, groups):
        scores = group.final_returns()
        if least is not None and np.median(scores) < least:
            print(f"{algo} on {env} is below {least:,}.")
        each = ", ".join(f"{score:.0f}" for score in scores)
        rows.append([algo, short(env), f"{steps:,}", f"**{np.median(scores):,.1f}**", each, episodes])
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("gymnasium", "mujoco", "box2d"))
    header = ["algorithm", "task", "steps", "median", "each seed", "episodes"]
    publish("performance.md", "scores", f"{table(header, rows)}\nVersions: {versions}.\n")
