"""`tune` on four tasks that the defaults fail."""

import json
import resource
import subprocess
import sys
from typing import Any

from benchmarks.common import ROOT, WORK, processor, publish, table

TASKS = ROOT / "benchmarks" / "tune_tasks.py"
MINUTES, JOBS = 3, 1
# The task, why the defaults fail, and the options of its search.
FAILING = [
    ("Pension", "a long horizon", ["--steps", "60k"]),
    ("Waiter", "hidden state", ["--steps", "30k"]),
    ("Adverts", "noisy rewards", ["--steps", "40k", "--best-by", "info/suited"]),
    ("Prospector", "exploration", ["--steps", "40k"]),
]


def search(task: str, options: list[str]) -> dict[str, Any]:
    """The command's result, with the CPU time that it got. A finished search is kept in `WORK`."""
    folder = WORK / "tune" / task
    if not (kept := folder.with_suffix(".json")).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        words = "tune", f"{TASKS}:{task}", "--minutes", MINUTES, "--jobs", JOBS, "--out", folder
        before = _cpu_seconds()
        command = [sys.executable, "-m", "policygrad", *map(str, words), *options, "--json"]
        result = json.loads(subprocess.check_output(command, cwd=folder.parent))
        kept.write_text(json.dumps(result | {"cpu_seconds": _cpu_seconds() - before}))
    return json.loads(kept.read_text())


def main() -> None:
    rows = []
    for task, why, options in FAILING:
        result = search(task, options)
        (before, after), (low, high) = result["means"], result["interval"]
        verdict = f"{result['verdict']}: {result['difference']:+.2f} ({low:+.2f} to {high:+.2f})"
        changes = ", ".join(f"{name} {value}" for name, value in result["challenger"]["changes"].items())
        cost = f"{result['cpu_seconds']:.0f}"
        scores = f"{before:.2f}", f"{after:.2f}"
        rows.append([f"{task}: {why}", options[1], *scores, verdict, changes, len(result["candidates"]), cost])
    header = ["task", "steps", "defaults", "challenger", "verdict", "its changes", "candidates", "CPU seconds"]
    method = f"Each task had one search with `--minutes {MINUTES} --jobs {JOBS}` ({processor()})."
    publish("tune.md", "tune", f"{method} A perfect policy scores 1.\n\n{table(header, rows)}")


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
