"""Every lesson, with its verdict."""

import time

import policygrad
from benchmarks.common import WORK, jobs, publish, table
from policygrad.cli.text import number
from policygrad.experiments.lessons import LESSONS


def main() -> None:
    rows = []
    for name in LESSONS:
        started = time.perf_counter()
        result = policygrad.run_lesson(name, out=WORK / "lessons" / name, jobs=jobs())
        print(f"{name}: {time.perf_counter() - started:.0f} s")
        rows.append([f"`{name}`", result["claim"], result["verdict"]])
        if name == "families":
            header, *lines = result["table"]
            publish("ladder.md", "families", table(header, [[line[0], *map(number, line[1:])] for line in lines]))
    publish("experiments.md", "lessons", table(["lesson", "claim", "verdict"], rows))
