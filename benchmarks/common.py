"""What the benchmarks share: where they work, how they train many runs, and how a table reaches the docs."""

import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from policygrad.experiments.executors import Executor
from policygrad.experiments.reuse import fingerprint
from policygrad.experiments.trials import SeedTrial, folder_name, seed_trials
from policygrad.runs.groups import Group
from policygrad.runtime import cores
from policygrad.training.planning.plan import Plan

ROOT = Path(__file__).parents[1]
WORK = Path(os.environ.get("POLICYGRAD_BENCHMARK_WORK", ROOT / "benchmarks" / ".work"))
INVENTORY = f"{ROOT}/tests/cases/inventory.py:Inventory"


def own_task(name: str) -> str:
    return f"{ROOT}/benchmarks/tasks.py:{name}"


def short(env: str) -> str:
    return re.split("[:/]", env)[-1]


class Batch:
    """Runs to train together. Finished ones are kept in `WORK`, so delete that folder to measure afresh."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._trials: list[SeedTrial] = []

    def add(self, env: str, settings: Mapping[str, Any], seeds: Iterable[int], preset: str | None = None) -> Group:
        plan = Plan.new(env, settings, preset=preset)
        folder = self._folder / folder_name(f"{short(env)}-{fingerprint(plan)}")
        trials = seed_trials(plan, folder, seeds, plot=False)
        self._trials += [trial for trial in trials if trial not in self._trials]
        return Group(folder, [trial.run for trial in trials])

    def train(self) -> None:
        Executor(jobs()).run([trial for trial in self._trials if "error" not in trial.run.summary])


def jobs() -> int:
    return int(os.environ.get("POLICYGRAD_BENCHMARK_JOBS", cores()))


def pinned(count: int, command: Sequence[Any]) -> list[str]:
    """The command, held to `count` cores. This needs Linux."""
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:count])), *map(str, command)]


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def publish(page: str, name: str, text: str) -> None:
    """Print the text, and put it between the page's two `<!-- name -->` marks."""
    print(text)
    file, mark = ROOT / "docs" / page, f"<!-- {name} -->\n"
    before, _, after = file.read_text(encoding="utf-8").split(mark)
    file.write_text(f"{before}{mark}{text}{mark}{after}", encoding="utf-8")


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor()
