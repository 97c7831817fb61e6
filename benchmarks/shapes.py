"""Scores on tasks with pictures, hidden state or hybrid actions, with no preset and no setting but the memory."""

import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.common import ROOT, WORK, Batch, publish, table
from policygrad.settings import FIRST_EVAL_SEED

SEEDS, EPISODES = range(100, 103), 100
CASES, OTHERS = ROOT / "tests" / "cases", ROOT / "benchmarks" / "shape_tasks.py"
# The task, what it needs, its address, steps, memory.
ROWS = [
    ("Forage", "64 x 64 pixels", f"{CASES}/shapes.py:Forage", 300_000, "none"),
    ("Recall", "memory and masks", f"{CASES}/shapes.py:Recall", 100_000, "gru"),
    ("Workshop", "a hybrid action", f"{CASES}/shapes.py:Workshop", 100_000, "none"),
    ("Hybrid battery", "a Dict observation and action", f"{CASES}/battery.py:Hybrid", 200_000, "none"),
    ("MiniGrid DoorKey-5x5", "a symbolic grid", f"{OTHERS}:door_key", 100_000, "none"),
    ("MinAtar Breakout", "10 x 10 flags", f"{OTHERS}:breakout", 1_000_000, "none"),
    ("POPGym RepeatPreviousEasy", "memory", f"{OTHERS}:repeat_previous", 300_000, "gru"),
    ("POPGym PositionOnlyCartPoleEasy", "memory", f"{OTHERS}:position_only_cart_pole", 300_000, "gru"),
]


def main() -> None:
    sys.path.append(str(CASES))
    import battery

    prices = WORK / "shapes" / "prices.csv"
    prices.parent.mkdir(parents=True, exist_ok=True)
    battery.write_prices(prices)
    batch, groups = Batch(WORK / "shapes"), []
    for _, _, env, steps, memory in ROWS:
        arguments = {"prices": str(prices)} if "battery" in env else {}
        settings = {"steps": steps, "memory": memory, "eval_episodes": EPISODES, "env_args": arguments}
        groups.append(batch.add(env, settings, SEEDS))
    batch.train()

    rows = []
    for (name, needs, _, steps, memory), group in zip(ROWS, groups):
        scores = group.final_returns()
        each = ", ".join(f"{score:.3g}" for score in scores)
        rows.append([name, needs, memory, f"{steps:,}", f"**{np.median(scores):.3g}**", each])
    rule = np.mean([_return_of(battery.by_the_clock, battery.Battery(str(prices)), i) for i in range(EPISODES)])
    text = table(["task", "what it needs", "memory", "steps", "median", "each seed"], rows)
    publish("networks.md", "shapes", f"{text}\nThe battery's rule of thumb makes {rule:.3g} on the same episodes.\n")


def _return_of(rule: Callable[[Any], int], env: gym.Env, episode: int) -> float:
    (observation, _), total, over = env.reset(seed=FIRST_EVAL_SEED + episode), 0.0, False
    while not over:
        observation, reward, _, over, _ = env.step(rule(observation))
        total += reward
    return total
