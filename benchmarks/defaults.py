"""PPO with `--preset default` against Stable-Baselines3's defaults, at equal steps."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import peers
from benchmarks.common import WORK, Batch, jobs, publish, table

TASKS = ("Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "LunarLander-v3")
STEPS, SEEDS, EPISODES = 102_400, range(100, 103), 50


def theirs(env: str, seed: int) -> float:
    file = WORK / "defaults" / f"sb3-{env}-{seed}.json"
    if not file.exists():
        result = peers.ask(
            peers.command("sb3", "run_sb3.py", kind="defaults", env=env, seed=seed, steps=STEPS, episodes=EPISODES)
        )
        file.write_text(json.dumps(result))
    return json.loads(file.read_text())["greedy"]


def main() -> None:
    batch, rows = Batch(WORK / "defaults"), []
    groups = [batch.add(env, {"steps": STEPS, "eval_episodes": EPISODES}, SEEDS, "default") for env in TASKS]
    batch.train()
    peers.interpreter("sb3")
    with ThreadPoolExecutor(jobs()) as threads:
        pending = [[threads.submit(theirs, env, seed) for seed in SEEDS] for env in TASKS]
    for env, group, futures in zip(TASKS, groups, pending):
        sides = group.final_returns(), [future.result() for future in futures]
        rows.append([env, *(f"**{np.median(side):.1f}** ({', '.join(f'{x:.0f}' for x in side)})" for side in sides)])
    publish("performance.md", "defaults", table(["task", "policygrad", "Stable-Baselines3"], rows))
