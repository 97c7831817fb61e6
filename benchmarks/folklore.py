"""Folklore's cures against the doctor's, on the planted faults where they differ."""

import numpy as np

from benchmarks.common import WORK, Batch, table
from benchmarks.doctor import SEEDS, Harmed, examine_tasks
from benchmarks.faults import FAULTS, TUNING, planted
from policygrad.runs.groups import Group

# The symptom, the fault that brings it about, and what folklore would change.
CURES = [
    ("entropy drops, progress stops", "actor_lr 0.1", {"entropy_coef": 0.05}),
    ("entropy drops, progress stops", "actor_lr 0.1", {"lam": 0.8}),
    ("entropy falls fast", "actor_lr 0.1", {"value_coef": 0.25}),
    ("entropy falls fast", "actor_lr 0.1", {"lam": 0.99}),
    ("advantages stay off zero", "critic_lr 1e-7", {"lam": 0.8}),
    ("a smooth, very slow climb", "actor_lr 3e-6", {"lam": 0.98}),
]


def main() -> None:
    faults = [fault for fault in FAULTS if any(fault.name == name for _, name, _ in CURES)]
    harmed, batch = examine_tasks(TUNING, faults, SEEDS, ["ppo"], WORK / "doctor")[0], Batch(WORK / "doctor")
    trials = [
        [
            (case, batch.add(case.task.env, planted(case.task, case.fault) | cure, [case.seed], "default"))
            for case in harmed
            if case.fault.name == name
        ]
        for _, name, cure in CURES
    ]
    batch.train()
    rows = [
        [
            symptom,
            name,
            len(cases),
            *(f"{setting} {value}" for setting, value in cure.items()),
            _won_back(cases),
            _won_back([(case, case.cured) for case, _ in cases]),
        ]
        for (symptom, name, cure), cases in zip(CURES, trials)
    ]
    header = ["symptom", "planted", "harmed runs", "folklore's cure", "wins back", "the doctor's wins back"]
    print(table(header, rows))


def _won_back(cases: list[tuple[Harmed, Group | None]]) -> str:
    shares = [
        (cured.final_returns()[0] - case.score) / (case.healthy_score - case.score) if cured else 0
        for case, cured in cases
    ]
    return f"{np.median(np.nan_to_num(shares)):.0%}"
