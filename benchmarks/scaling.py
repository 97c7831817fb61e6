"""How time and memory scale with workers, cores and steps, and how long the analyses take. Run nothing else."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import policygrad
from benchmarks import peers
from benchmarks.common import INVENTORY, ROOT, pinned, publish, table
from benchmarks.speed_shapes import SHAPES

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
    slow = f"{ROOT}/benchmarks/slow_task.py:Slow", "--steps", 30_000, "--eval-episodes", 1
    alone, shared = _medians([functools.partial(speed, *slow, "--workers", workers) for workers in (0, 2)], 3)
    what = "`workers` 0 and 2, 1 ms of work a step, 30,000 steps"
    rows = [[what, f"{alone:,.0f} and {shared:,.0f} steps a second", f"{shared / alone:.2f}"]]

    for name, env, steps in (("compiled CartPole", "CartPole-v1", 400_000), ("the inventory task", INVENTORY, 100_000)):
        cost("train", env, "--steps", 1)  # fills the compilation cache
        short, long = (cost("train", env, "--steps", factor * steps) for factor in (1, 10))
        what = f"{steps:,} and ten times the steps, {name}"
        rows += [
            [f"{what}: {kind}", f"{a:,.1f} and {b:,.1f} {unit}", f"{b / a:.2f}"]
            for kind, unit, a, b in zip(("time", "peak memory"), ("s", "MB"), short, long)
        ]

    rows += [_one_run_on_two_cores(), _seeds_on_two_cores(), _repeated_run()]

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


def _one_run_on_two_cores() -> list[str]:
    shape = SHAPES["HalfCheetah, 2 x 256"]
    with contextlib.ExitStack() as stack:
        job = {"env": shape.env, "settings": shape.settings, "steps": 75_000}
        runs = [stack.enter_context(peers.warm("policygrad", cores, **job))[1] for cores in (1, 2)]
        one, two = _medians(runs, 3)
    what = "one HalfCheetah run of 75,000 steps, 2 x 256, on 1 and 2 cores"
    return [what, f"{one:,.0f} and {two:,.0f} steps a second", f"{two / one:.2f}"]


def _seeds_on_two_cores() -> list[str]:
    arguments = "train", "CartPole-v1", "--seeds", 8, "--steps", 500_000
    one, two = (cost(*arguments, cores=cores).seconds for cores in (1, 2))
    return ["8 seeds of 500,000 CartPole steps, on 1 and 2 cores", f"{one:.1f} and {two:.1f} s", f"{one / two:.2f}"]


def _repeated_run() -> list[str]:
    imports = pinned(1, [sys.executable, "-c", "import jax, gymnasium"])
    floor, ours = _medians(
        [
            lambda: timeit.timeit(lambda: subprocess.run(imports, check=True), number=1),
            lambda: cost("train", "CartPole-v1", "--steps", 2048, cores=1).seconds,
        ],
        5,
    )
    what = "importing JAX and Gymnasium, and a repeated run of 2,048 steps"
    return [what, f"{floor:.2f} and {ours:.2f} s", f"{ours / floor:.2f}"]


def _medians(measurements: Sequence[Callable[[], float]], rounds: int) -> np.ndarray:
    return np.median([[measure() for measure in measurements] for _ in range(rounds)], axis=0)


def _speed_with(env: str, lam: float | str) -> float:
    return policygrad.train(env, steps=50_000, preset="default", lam=lam, eval_episodes=1).steps_per_second or 0
