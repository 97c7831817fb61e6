"""Speed beside the peers on every shape, on one core. Run nothing else meanwhile."""

import contextlib
import os
import sys
import tempfile
import time
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.common import ROOT, pinned, processor, publish, table
from benchmarks.speed_shapes import SHAPES, Shape
from policygrad.report import plots

ROUNDS = 3  # a shared machine has slow moments, which should not fall on one contender alone


def main() -> None:
    for peer in peers.REQUIREMENTS:
        peers.interpreter(peer)
    rows, ratios, versions = [], {}, {}
    for name, shape in SHAPES.items():
        speeds = _race(shape, versions)
        ours = speeds.pop("policygrad")
        limit = peers.ask(pinned(1, peers.command("policygrad", "limit.py", env=shape.env, settings=shape.settings)))
        against = {peers.NAMES[peer]: float(np.median(ours / theirs)) for peer, theirs in speeds.items()}
        ratios[name] = min(against.values())
        cells = ", ".join(f"**{ratio:.1f}** x {peer}" for peer, ratio in against.items())
        most = 1 / (limit["env"] + limit["arithmetic"])
        costs = f"{1e6 * limit['env']:.0f} + {1e6 * limit['arithmetic']:.3g}"
        rows.append([name, f"{np.median(ours):,.0f}", cells, costs, f"{np.median(ours) / most:.0%}"])
        print(*rows[-1], flush=True)
    header = [
        "shape",
        "steps a second",
        "against each peer",
        "limit: environment + arithmetic, µs a step",
        "share of it",
    ]
    made_with = ", ".join(f"{peers.NAMES.get(peer, peer)} {version}" for peer, version in versions.items())
    machine = f"{processor()}, {limit['flops'] / 1e9:.0f} GFLOPS a core"
    publish("performance.md", "speed", f"{table(header, rows)}\nMeasured on: {machine}. Versions: {made_with}.\n")
    (ROOT / "docs/images/speed.png").write_bytes(plots.render([_bars(ratios)], size=(8, 4)))
    header = ["cores", "run", "seconds", "greedy return", "share of Stable-Baselines3's time"]
    publish("performance.md", "whole-command", table(header, [*_whole_command(1), *_whole_command(2)]))


def _race(shape: Shape, versions: dict[str, str]) -> dict[str, np.ndarray]:
    """Each contender's steps a second in each round."""
    with contextlib.ExitStack() as stack:
        contenders = {}
        for peer, steps in shape.steps.items():
            job = {"env": shape.env, "settings": shape.settings, "steps": steps}
            versions[peer], contenders[peer] = stack.enter_context(peers.warm(peer, **job))
        rounds = np.array([[one_round() for one_round in contenders.values()] for _ in range(ROUNDS)])
    return dict(zip(contenders, rounds.T))


def _whole_command(cores: int) -> list[list[Any]]:
    def timed(arguments: list[str], **options: Any) -> tuple[float, float]:
        started = time.perf_counter()
        result = peers.ask(pinned(cores, arguments), **options)
        return time.perf_counter() - started, result.get("evaluation", result)["greedy"]

    job = {"kind": "zoo", "env": "CartPole-v1", "steps": 100_000, "seed": 0, "episodes": 20}
    results = {"Stable-Baselines3": timed(peers.command("sb3", "run_sb3.py", **job))}
    ours = [sys.executable, "-m", "policygrad", "train", "CartPole-v1", "--steps", "100000", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        for name in ("policygrad, first run", "policygrad, second run"):
            results[name] = timed(ours, cwd=folder, env=os.environ | {"POLICYGRAD_CACHE": f"{folder}/cache"})
    theirs = results["Stable-Baselines3"][0]
    return [
        [cores, name, f"{s:.1f}", f"{greedy:.0f}", f"1 / {theirs / s:.1f}"] for name, (s, greedy) in results.items()
    ]


def _bars(ratios: dict[str, float]) -> plots.Panel:
    def panel(axes: plots.Axes) -> None:
        axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color=plots.colour(0)), fmt="%.1f", padding=3)
        axes.axvline(1, color=plots.colour(6), linewidth=1)
        axes.set(xlabel="times as fast as the fastest peer, one core")
        axes.invert_yaxis()
        axes.margins(x=0.08)

    return panel
