"""SAC and hindsight replay with no preset, and SAC's return against CPU time beside SBX's."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.common import ROOT, WORK, jobs, publish, short, table
from policygrad.report.plots import COLOURS, Axes, render

SEEDS = range(300, 303)
# The defaults for these tasks were tuned on the seeds above.
OTHER_SEEDS = dict.fromkeys(["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"], range(500, 503))
ROWS = [
    ("sac", "Pendulum-v1", 10_000),
    ("sac", "MountainCarContinuous-v0", 50_000),
    ("sac", "LunarLanderContinuous-v3", 100_000),
    ("sac", "HalfCheetah-v5", 100_000),
    ("sac", "Hopper-v5", 100_000),
    ("sac", "Walker2d-v5", 100_000),
    ("sac", f"{ROOT}/tests/cases/shapes.py:Pinpoint", 20_000),
    ("dqn", f"{ROOT}/benchmarks/goal_tasks.py:FlipBits", 100_000),
]
# SBX has by then spent about as much CPU time as we do on the whole run.
RACE, PEER_STEPS, PEER_SEED = "HalfCheetah-v5", 30_000, 100


def measured(peer: str, algo: str, env: str, steps: int, seed: int) -> dict[str, Any]:
    """In a process of its own, whose whole CPU time counts. Results are kept in `WORK`."""
    file = WORK / "off_policy" / f"{peer}-{short(env)}-{steps}-{seed}.json"
    if not file.exists():
        episodes = 100 if ".py:" in env else 10
        job = {"peer": peer, "algo": algo, "env": env, "steps": steps, "seed": seed, "eval_episodes": episodes}
        script = Path(peers.__file__).with_name("run_off_policy.py")
        result = peers.ask([peers.interpreter(peer), str(script), json.dumps(job)], env=peers.ONE_THREAD)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(result))
    return dict(json.loads(file.read_text()))


def main() -> None:
    with ThreadPoolExecutor(jobs()) as pool:
        theirs = pool.submit(measured, "sbx", "sac", RACE, PEER_STEPS, PEER_SEED)
        pending = {
            row: [pool.submit(measured, "policygrad", *row, seed) for seed in OTHER_SEEDS.get(row[1], SEEDS)]
            for row in ROWS
        }
    results = {row: [future.result() for future in futures] for row, futures in pending.items()}
    header = ["algorithm", "task", "steps", "median", "each seed", "CPU-seconds"]
    publish("off-policy.md", "scores", table(header, (_line(*row, runs) for row, runs in results.items())))
    _plot(next(runs for row, runs in results.items() if row[1] == RACE), theirs.result())


def _line(algo: str, env: str, steps: int, runs: list[dict[str, Any]]) -> list[str]:
    key, form = ("success", "{:.0%}") if ".py:" in env else ("greedy", "{:,.0f}")
    scores, seconds = [run[key] for run in runs], np.median([run["cpu_seconds"] for run in runs])
    median, each = form.format(np.median(scores)), "; ".join(map(form.format, scores))
    return [algo, short(env), f"{steps:,}", f"**{median}**", each, f"{seconds:.0f}"]


def _plot(ours: list[dict[str, Any]], theirs: dict[str, Any]) -> None:
    def against(column: int, label: str) -> Any:
        def panel(axes: Axes) -> None:
            for name, runs, colour in [("policygrad", ours, COLOURS[0]), ("SBX", [theirs], COLOURS[1])]:
                for run in runs:
                    curve = np.array(run["curve"])
                    axes.plot(curve[:, column], curve[:, 2], color=colour, label=name if run is runs[0] else None)
            axes.set(xlabel=label, ylabel="training return", title=f"SAC on {RACE}, a line for each seed")
            axes.legend()

        return panel

    (ROOT / "docs/images/sac.png").write_bytes(render([against(1, "CPU-seconds"), against(0, "steps")]))
    per_step = [np.diff(np.array(run["curve"])[[4, -1], :2], axis=0)[0] for run in (*ours, theirs)]
    *our_cost, their_cost = (1000 * seconds / steps for steps, seconds in per_step)
    text = (
        f"A step with its gradient step takes {np.median(our_cost):.1f} ms of CPU time here, and {their_cost:.1f} ms "
        f"with SBX {theirs['version']}'s defaults.\n"
    )
    publish("off-policy.md", "cost", text)
