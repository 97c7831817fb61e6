"""`tune` on four tasks that the defaults fail, and on one where they are already best."""

import json
import resource
import subprocess
import sys
from typing import Any

import numpy as np

import policygrad
from benchmarks.common import ROOT, WORK, jobs, publish, table

TASKS = ROOT / "benchmarks" / "tune_tasks.py"
MINUTES = 8
# The task, why the defaults fail, and the options of its search.
FAILING = [
    ("Pension", "a long horizon", ["--steps", "60k"]),
    ("Waiter", "hidden state", ["--steps", "30k"]),
    ("Adverts", "noisy rewards", ["--steps", "40k", "--best-by", "info/suited"]),
    ("Prospector", "exploration", ["--steps", "40k"]),
]
NULL_SEARCHES, NULL_MINUTES, NULL_OPTIONS = 10, 1.5, ["--steps", "10k"]


def search(task: str, minutes: float, options: list[str], seed: int = 0) -> dict[str, Any]:
    """The command's result, with the CPU time that it got. A finished search is kept in `WORK`."""
    folder = WORK / "tune" / f"{task}-{seed}"
    if not (kept := folder.with_suffix(".json")).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        words = "tune", f"{TASKS}:{task}", "--minutes", minutes, "--seed", seed, "--jobs", jobs(), "--out", folder
        before = _cpu_seconds()
        command = [sys.executable, "-m", "policygrad", *map(str, words), *options, "--json"]
        result = json.loads(subprocess.check_output(command, cwd=folder.parent))
        kept.write_text(json.dumps(result | {"cpu_seconds": _cpu_seconds() - before}))
    return json.loads(kept.read_text())


def null_searches() -> list[dict[str, Any]]:
    return [search("QuietAdverts", NULL_MINUTES, NULL_OPTIONS, 1000 * index) for index in range(NULL_SEARCHES)]


def main() -> None:
    rows = []
    for task, why, options in FAILING:
        result = search(task, MINUTES, options)
        (before, after), (low, high) = result["means"], result["interval"]
        verdict = f"{result['verdict']}: {result['difference']:+.2f} ({low:+.2f} to {high:+.2f})"
        changes = ", ".join(f"{name} {value}" for name, value in result["settings"].items())
        cost = f"{result['seconds']:.0f}, {result['cpu_seconds']:.0f}"
        scores = f"{before:.2f}", f"**{after:.2f}**"
        rows.append([f"{task}: {why}", options[1], *scores, verdict, changes, len(result["candidates"]), cost])
    header = ["task", "steps", "defaults", "tuned", "verdict", "what changed", "candidates", "seconds, CPU seconds"]

    nulls = null_searches()
    judged = [result for result in nulls if min(map(len, result["scores"])) >= policygrad.stats.MIN_SEEDS]
    wins = sum(result["verdict"] == "b" for result in nulls)
    publish(
        "tune.md",
        "tune",
        f"Each search had `--minutes {MINUTES}`. A perfect policy scores 1.\n\n{table(header, rows)}\n"
        f"On QuietAdverts, which the defaults solve, {wins} of {len(nulls)} searches with `--minutes {NULL_MINUTES}` "
        f"claimed a win. {len(judged)} had time for a verdict. The median one tried "
        f"{np.median([len(result['candidates']) for result in nulls]):.0f} candidates in "
        f"{np.median([result['cpu_seconds'] for result in nulls]):.0f} CPU seconds.\n",
    )


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
