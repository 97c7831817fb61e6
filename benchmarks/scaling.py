"""How time and memory scale with workers, cores and steps, and how long the analyses take. Run nothing else."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import policygrad
from benchmarks import peers
from benchmarks.common import INVENTORY, ROOT, pinned, publish, table

COMMAND = [sys.executable, "-m", "policygrad"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(*arguments: Any, cores: int = 2) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(pinned(cores, [*COMMAND, *arguments]), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"policygrad {arguments} failed")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)


def speed(*arguments: Any) -> float:
    return peers.ask(pinned(2, [*COMMAND, "train", *arguments, "--json"]))["steps_per_second"]


def main() -> None:
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            publish("performance.md", "scaling", table(["what", "measured", "ratio"], _rows()))
        finally:
            os.chdir(home)


def _rows() -> list[list[str]]:
    one, two = (
        speed(f"{ROOT}/benchmarks/slow_task.py:Slow", "--steps", 6000, "--eval-episodes", 1, "--workers", n)
        for n in (1, 2)
    )
    rows = [["1 and 2 workers, 1 ms of work a step", f"{one:,.0f} and {two:,.0f} steps a second", f"{two / one:.2f}"]]

    for name, env, steps in (("compiled CartPole", "CartPole-v1", 400_000), ("the inventory task", INVENTORY, 100_000)):
        cost("train", env, "--steps", 1)  # fills the compilation cache
        short, long = (cost("train", env, "--steps", factor * steps) for factor in (1, 10))
        what = f"{steps:,} and ten times the steps, {name}"
        rows += [
            [f"{what}: {kind}", f"{a:,.1f} and {b:,.1f} {unit}", f"{b / a:.2f}"]
            for kind, unit, a, b in zip(("time", "peak memory"), ("s", "MB"), short, long)
        ]

    for steps in (200_000, 1_000_000):
        one, two = (cost("train", "CartPole-v1", "--seeds", 8, "--steps", steps, cores=n).seconds for n in (1, 2))
        what = f"8 seeds of {steps:,} CartPole steps, on 1 and 2 cores"
        rows.append([what, f"{one:.1f} and {two:.1f} s", f"{one / two:.2f}"])

    for name, env in (("compiled CartPole", "CartPole-v1"), ("the inventory task", INVENTORY)):
        rounds = [[_speed_with(env, lam) for lam in (0.95, "auto")] for _ in range(6)]
        fixed, auto = map(max, zip(*rounds))
        measured = f"{fixed:,.0f} and {auto:,.0f} steps a second"
        rows.append([f"lambda 0.95 and `auto`, {name}, best of six", measured, f"{fixed / auto:.2f}"])

    cost("train", "CartPole-v1", "--out", "solved")
    rows.append(["`measure` on a CartPole run", f"{cost('measure', 'solved').seconds:.1f} s", ""])
    cost("train", "CartPole-v1", "--algo", "a2c", "--steps", 10_000 * 128, "--out", "long")
    rows.append(["`doctor` on 10,000 updates", f"{cost('doctor', 'long').seconds:.1f} s", ""])
    return rows


def _speed_with(env: str, lam: float | str) -> float:
    return policygrad.train(env, steps=50_000, preset="default", lam=lam, eval_episodes=1).steps_per_second or 0
