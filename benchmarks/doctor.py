"""The doctor on planted faults: does the first finding name the cause, and does its change win the return back?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common import WORK, Batch, publish, short, table
from benchmarks.faults import FAULTS, HELD_OUT, SAC_FAULTS, SAC_HELD_OUT, Fault, Task, healthy, planted
from policygrad.diagnostics.doctor.diagnosis import examine
from policygrad.diagnostics.doctor.finding import Finding
from policygrad.runs.groups import Group

SEEDS, SAC_SEEDS = range(3), range(2)
ALGOS = ("ppo", "a2c", "reinforce", "trpo", "dqn")
KEPT_SHARE = 0.8  # a run that keeps less of the healthy gain over random is harmed


@dataclass
class Harmed:
    task: Task
    fault: Fault
    seed: int
    finding: Finding | None
    score: float
    healthy_score: float
    cured: Group | None = None

    @property
    def named(self) -> bool:
        return self.finding is not None and self.finding.id in self.fault.cause.split()

    @property
    def won_back(self) -> bool:
        return self.cured is not None and self.cured.final_returns()[0] >= (self.score + self.healthy_score) / 2


def examine_tasks(
    tasks: Sequence[Task], faults: Sequence[Fault], seeds: Iterable[int], algos: Sequence[str], folder: Path
) -> tuple[list[Harmed], list[bool]]:
    """The harmed runs, and for each healthy run whether it was told of a problem. The first algorithm is the usual."""
    batch = Batch(folder)
    sound = {
        (task, algo): batch.add(task.env, healthy(task, algo), seeds, "default")
        for task in tasks
        for algo in algos
        if not (algo == "dqn" and task.continuous)
    }
    faulty = [
        (task, fault, batch.add(task.env, planted(task, fault), seeds, "default"))
        for task in tasks
        for fault in faults
        if task.continuous or not fault.continuous_only
    ]
    batch.train()
    random = {task: sound[task, algos[0]].runs[0].summary["evaluation"]["random"] for task in tasks}
    noise = {task: _standard_error(sound[task, algos[0]]) for task in tasks}
    medians = {key: float(np.median(group.final_returns())) for key, group in sound.items()}
    best_gain = {task: max(m for (other, _), m in medians.items() if other == task) - random[task] for task in tasks}

    alarms = [
        any(finding.severity == "problem" for finding in examine(run, history)[0])
        for (task, _), group in sound.items()
        for run, history, score in zip(group.runs, group.histories, group.final_returns())
        if score - random[task] >= KEPT_SHARE * best_gain[task]
    ]
    harmed = []
    for task, fault, group in faulty:
        reference = medians[task, fault.settings.get("algo", "ppo")]
        for run, history, score in zip(group.runs, group.histories, group.final_returns()):
            score = random[task] if np.isnan(score) else score  # a run that blew up
            gain = reference - random[task]
            if gain > best_gain[task] / 2 and reference - score > max((1 - KEPT_SHARE) * gain, 2 * noise[task]):
                first = next(iter(examine(run, history)[0]), None)
                case = Harmed(task, fault, run.settings.seed, first, score, reference)
                if first and first.cure:
                    case.cured = batch.add(task.env, planted(task, fault) | first.cure, [case.seed], "default")
                harmed.append(case)
    batch.train()
    return harmed, alarms


def _standard_error(group: Group) -> float:
    scores = [run.summary["evaluation"] for run in group.runs]
    return float(np.median([score["greedy_std"] / score["episodes"] ** 0.5 for score in scores]))


def main() -> None:
    score("planted-faults", HELD_OUT, FAULTS, SEEDS, ALGOS)
    score("planted-in-sac", SAC_HELD_OUT, SAC_FAULTS, SAC_SEEDS, ["sac"])


def score(mark: str, tasks: Sequence[Task], faults: Sequence[Fault], seeds: range, algos: Sequence[str]) -> None:
    harmed, alarms = examine_tasks(tasks, faults, seeds, algos, WORK / "doctor")

    def counts(cases: list[Harmed]) -> list[str]:
        totals = sum(case.named for case in cases), sum(case.won_back for case in cases)
        return [str(len(cases)), *(f"{n} ({n / max(len(cases), 1):.0%})" for n in totals)]

    for case in (case for case in harmed if not case.named):
        print(f"{short(case.task.env)}, {case.fault.name}: {case.finding.id if case.finding else 'no finding'}")
    header = ["harmed runs", "named", "won back"]
    print(table(["planted", *header], [[f.name, *counts([c for c in harmed if c.fault == f])] for f in faults]))
    names = ", ".join(short(task.env) for task in tasks)
    row = [names, len(faults), *counts(harmed), f"{sum(alarms)} of {len(alarms)}"]
    publish("doctor.md", mark, table(["planted in", "kinds of fault", *header, "healthy runs with a problem"], [row]))
