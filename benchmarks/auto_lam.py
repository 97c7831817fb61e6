"""`lam="auto"` against fixed lambdas, by the area under the learning curve."""

from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.common import INVENTORY, WORK, Batch, own_task, short, table
from policygrad import stats
from policygrad.runs.groups import Group

FIXED = (0.5, 0.8, 0.9, 0.95, 0.99, 1.0)
SEEDS = range(100, 110)
TASKS = [
    ("CartPole-v1", "dense", 30_000),
    ("Acrobot-v1", "dense", 60_000),
    (INVENTORY, "dense", 40_000),
    ("Pendulum-v1", "continuous", 80_000),
    (own_task("Docking"), "continuous", 40_000),
    ("policygrad/DelayedReward-v0", "delayed", 50_000),
    (own_task("DelayedPendulum"), "delayed, continuous", 100_000),
    ("policygrad/NoisyReward-v0", "noisy", 40_000),
    (own_task("NoisyCartPole"), "noisy", 40_000),
]


def train(lams: Sequence[float | str], seeds: Iterable[int], folder: str = "lam") -> list[dict[float | str, Group]]:
    batch = Batch(WORK / folder)
    groups = [
        {lam: batch.add(env, {"lam": lam, "steps": steps, "eval_episodes": 10}, seeds, "default") for lam in lams}
        for env, _, steps in TASKS
    ]
    batch.train()
    return groups


def scaled_areas(groups: dict[float | str, Group]) -> dict[float | str, np.ndarray]:
    """0 is a random policy, and 1 the best fixed lambda."""
    areas = {lam: np.array(group.areas()) for lam, group in groups.items()}
    random = groups[0.95].runs[0].summary["evaluation"]["random"]
    best = max(areas[lam].mean() for lam in FIXED)
    return {lam: (values - random) / (best - random) for lam, values in areas.items()}


def main() -> None:
    lams = [*FIXED, "auto"]
    rows, means = [], []
    for (env, kind, steps), groups in zip(TASKS, train(lams, SEEDS)):
        areas = scaled_areas(groups)
        means.append([areas[lam].mean() for lam in lams])
        verdict = {"a": "worse", "b": "better"}.get(stats.compare(areas[0.95], areas["auto"]).verdict, "level")
        chosen = np.mean([history["lam"].mean() for history in groups["auto"].histories])
        rows.append([short(env), kind, f"{steps // 1000}k", *(f"{m:.2f}" for m in means[-1]), verdict, f"{chosen:.2f}"])
    rows.append(["**mean**", "", "", *(f"**{mean:.3f}**" for mean in np.mean(means, axis=0)), "", ""])
    header = ["task", "kind", "steps", *map(str, lams), "auto against 0.95", "auto's mean lambda"]
    print(table(header, rows))
