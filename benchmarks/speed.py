"""Speed beside the peers, on one core. Run nothing else meanwhile."""

import itertools
import os
import sys
import tempfile
import time
from typing import Any

from benchmarks import peers
from benchmarks.common import ROOT, pinned, processor, publish, table
from policygrad.report import figures

ROWS = {
    "16 x 128, 256, 4": {"num_envs": 16, "rollout_steps": 128, "minibatch_size": 256, "epochs": 4},
    "1 x 2048, 64, 10": {"num_envs": 1, "rollout_steps": 2048, "minibatch_size": 64, "epochs": 10},
}
# Each contender's steps on the first row, for a second or two of work. The second row gets a quarter.
CONTENDERS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "Stable-Baselines3": ("sb3", 16_384, {}),
    "SBX": ("sbx", 32_768, {}),
    "policygrad, Gymnasium": ("policygrad", 163_840, {"backend": "gymnasium"}),
    "rejax": ("rejax", 819_200, {}),
    "policygrad, compiled": ("policygrad", 819_200, {"backend": "compiled"}),
}
ROUNDS = 2  # a shared machine has slow minutes, which should not fall on one contender alone
RATIOS = [
    ("policygrad, compiled", "rejax"),
    ("policygrad, Gymnasium", "Stable-Baselines3"),
    ("policygrad, Gymnasium", "SBX"),
]


def main() -> None:
    for peer in peers.REQUIREMENTS:
        peers.interpreter(peer)
    speeds, versions = {name: [0.0] * len(ROWS) for name in CONTENDERS}, {}
    for _, (index, shape), name in itertools.product(range(ROUNDS), enumerate(ROWS.values()), CONTENDERS):
        peer, steps, extra = CONTENDERS[name]
        result = peers.ask(pinned(1, peers.command(peer, kind="speed", steps=steps // 4**index, **shape, **extra)))
        speeds[name][index], versions[name] = max(speeds[name][index], result["speed"]), result["version"]
    limit = peers.ask(pinned(1, [sys.executable, ROOT / "benchmarks/peers/run_matmul.py"]))["flops"]

    rows = [[f"{name} {versions[name]}", *(f"{speed:,.0f}" for speed in row)] for name, row in speeds.items()]
    rows += [[f"**{a} / {b}**", *(f"**{x / y:.2f}**" for x, y in zip(speeds[a], speeds[b]))] for a, b in RATIOS]
    shares = (
        speed * _flops(shape["epochs"]) / limit for speed, shape in zip(speeds["policygrad, compiled"], ROWS.values())
    )
    rows.append([f"compiled, as a share of the core's {limit / 1e9:.0f} GFLOPS", *(f"{share:.0%}" for share in shares)])
    publish("performance.md", "speed", f"{table(['steps a second', *ROWS], rows)}\nMeasured on: {processor()}.\n")
    (ROOT / "docs/images/speed.png").write_bytes(figures.render([_bars(speeds, i) for i in range(2)], size=(5.5, 2.8)))
    publish(
        "performance.md",
        "whole-command",
        table(
            ["cores", "run", "seconds", "greedy return", "share of Stable-Baselines3's time"],
            [*_whole_command(1), *_whole_command(2)],
        ),
    )


def _flops(epochs: int) -> int:
    """Per step: both networks forwards once, then forwards and twice backwards in each epoch."""
    forwards = 2 * (2 * (4 * 64 + 64 * 64) + 64 * 3)
    return forwards * (1 + 3 * epochs)


def _whole_command(cores: int) -> list[list[Any]]:
    def timed(arguments: list[str], **options: Any) -> tuple[float, float]:
        started = time.perf_counter()
        result = peers.ask(pinned(cores, arguments), **options)
        return time.perf_counter() - started, result.get("evaluation", result)["greedy"]

    results = {
        "Stable-Baselines3": timed(
            peers.command("sb3", kind="zoo", env="CartPole-v1", steps=100_000, seed=0, episodes=20)
        )
    }
    ours = [sys.executable, "-m", "policygrad", "train", "CartPole-v1", "--steps", "100000", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        for name in ("policygrad, first run", "policygrad, second run"):
            results[name] = timed(ours, cwd=folder, env=os.environ | {"POLICYGRAD_CACHE": f"{folder}/cache"})
    theirs = results["Stable-Baselines3"][0]
    return [
        [cores, name, f"{s:.1f}", f"{greedy:.0f}", f"1 / {theirs / s:.1f}"] for name, (s, greedy) in results.items()
    ]


def _bars(speeds: dict[str, list[float]], row: int) -> figures.Panel:
    def panel(axes: figures.Axes) -> None:
        colours = [figures.colour(0 if "policygrad" in name else 7) for name in speeds]
        bars = axes.barh(list(speeds), [speed[row] / 1000 for speed in speeds.values()], color=colours)
        axes.bar_label(bars, fmt="%.3g", padding=3)
        axes.set(title=list(ROWS)[row], xlabel="thousand steps a second, one core")
        axes.margins(x=0.12)

    return panel
