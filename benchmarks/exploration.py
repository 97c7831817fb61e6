"""PPO with `--preset default` on tasks that teach doing nothing, with its search for novelty and without."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import ROOT, WORK, Batch, publish, short, table
from policygrad.runs.groups import Group

EPISODES = 20
TRAPS = f"{ROOT}/benchmarks/trap_tasks.py"


class Row(NamedTuple):
    env: str
    wanted: float
    seeds: int = 3
    seeds_without: int = 3
    steps: int = 200_000
    limit: int | None = None
    first_seed: int = 100


ROWS = [
    Row("LunarLander-v3", 200, seeds=10, seeds_without=0, steps=400_000, first_seed=200),
    Row("MountainCarContinuous-v0", 85, seeds=10, seeds_without=5),
    Row("MountainCar-v0", -130, seeds=10, seeds_without=0),
    Row("CliffWalking-v1", -20, seeds=10, seeds_without=3, limit=200),
    Row(f"{TRAPS}:ThriftyAcrobot", 70),
    Row(f"{TRAPS}:Barge", 30),
    Row(f"{TRAPS}:SwingUp", 100),
    Row(f"{TRAPS}:LavaWall", 9),
    Row(f"{TRAPS}:DoNotFall", -0.05, steps=50_000),
]


def add(batch: Batch, row: Row, seeds: int, **changes: Any) -> Group:
    settings = {"steps": row.steps, "max_episode_steps": row.limit, "eval_episodes": EPISODES} | changes
    return batch.add(row.env, settings, range(row.first_seed, row.first_seed + seeds), "default")


def cell(group: Group | None, wanted: float) -> str:
    if group is None:
        return ""
    scores = np.array(group.final_returns())
    each = ", ".join(f"{round(score, 1) + 0:g}" if abs(wanted) < 10 else str(round(score)) for score in scores)
    return f"**{np.count_nonzero(scores >= wanted)} of {len(scores)}** ({each})"


def main() -> None:
    batch = Batch(WORK / "exploration")
    defaults = [add(batch, row, row.seeds) for row in ROWS]
    without = [add(batch, row, row.seeds_without, novelty_coef=0) if row.seeds_without else None for row in ROWS]
    batch.train()
    lines = [
        [short(row.env), f"{row.steps:,}", row.wanted, *(cell(group, row.wanted) for group in groups)]
        for row, *groups in zip(ROWS, defaults, without)
    ]
    publish("performance.md", "exploration", table(["task", "steps", "wanted", "defaults", "`novelty_coef` 0"], lines))
