"""A grid of settings times seeds, with the winner confirmed on fresh ones."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from policygrad import stats
from policygrad.errors import BadInput, RunFailed
from policygrad.experiments.axes import Axis
from policygrad.experiments.compare import compare
from policygrad.experiments.executors import Executor
from policygrad.experiments.reuse import fingerprint, folder_for, share_traces
from policygrad.experiments.trials import check_count, folder_name, label
from policygrad.runs.files import strict_json, write_atomically
from policygrad.runs.folder import RUNS
from policygrad.runs.groups import Group, common_measure, common_metric, final_metric
from policygrad.runs.outputs import check_replaceable
from policygrad.training.planning.plan import Plan


def sweep(
    plan_with: Callable[[dict[Axis, Any]], Plan],
    vary: Mapping[Axis, Sequence[Any]],
    seeds: int,
    out: Path | None,
    executor: Executor,
) -> dict[str, Any]:
    """`plan_with(values)` gives one cell's plan. The same call again skips finished trials and resumes the rest."""
    names = [axis.name for axis in vary]
    if not names or not all(vary.values()) or "seed" in names:
        raise BadInput("Give values for a setting other than the seed, as in --vary lam=0.9,0.95.")
    check_count(seeds, math.prod(map(len, vary.values())))
    plans = [plan_with(dict(zip(vary, values))) for values in itertools.product(*vary.values())]
    for name in (axis.setting for axis in vary):
        if all(plan.why_unused(name) for plan in plans):
            raise BadInput(f"{plans[0].why_unused(name)}. Vary another setting.")
    share_traces(plans)
    cells: dict[str, tuple[dict[str, Any], Plan]] = {}
    for plan in plans:
        change, name = {axis.name: axis.value_in(plan.settings) for axis in vary}, _cell_name(vary, plan)
        is_taken = name in cells and cells[name][0] != change  # as by a path that differs only in its slashes
        cells[f"{name}-{fingerprint(plan)}" if is_taken else name] = change, plan
    name = folder_name(f"sweep-{plans[0].task.name}-{'-'.join(names)}-{fingerprint(*plans)}")
    folder = out or folder_for(RUNS / name, plans[0])
    check_replaceable(folder / "sweep.json", "Choose another --out.")

    def train(place: Path, chosen: Sequence[str], numbers: range) -> dict[str, Group]:
        return dict(zip(chosen, executor.train({place / name: cells[name][1] for name in chosen}, numbers)))

    first = plans[0].settings.seed
    groups = train(folder, list(cells), range(first, first + seeds))
    # An argument may change the reward, and then only the held-out score or the `best_by` figure is fair.
    figures = {final_metric(plan.settings) for plan in plans}
    figure = figures.pop() if len(figures) == 1 else None
    measures = figure or common_measure(list(groups.values())), common_metric(list(groups.values()))
    table = sorted((_row(name, cells[name][0], group, *measures) for name, group in groups.items()), key=_rank)
    if table[0]["mean"] is None:
        raise RunFailed(f"Every trial failed. {table[0]['troubles'][0]}")
    # The best of many is partly luck, so it meets the runner-up again on seeds that chose neither.
    finalists = [row["name"] for row in table[:2] if row["mean"] is not None]
    fresh = train(folder / "confirm", finalists, range(first + seeds, first + seeds + max(seeds, stats.MIN_SEEDS)))
    duel = compare(fresh[finalists[1]], fresh[finalists[0]], figure) if len(finalists) == 2 else None
    result = {
        "folder": str(folder),
        "measure": measures[0],
        "cells": table,
        "winner": table[0]["change"],
        "fresh": _row(finalists[0], table[0]["change"], fresh[finalists[0]], *measures),
        "confirmed": duel is not None and duel["verdict"] == "b",
        "confirmation": duel,
    }
    write_atomically(folder / "sweep.json", strict_json(result).encode())
    return result


def _cell_name(axes: Iterable[Axis], plan: Plan) -> str:
    """Arguments come after `env_args=` or the like, which a shared report knows to hide."""
    parts = [
        label({f"{axis.setting}={axis.argument}" if axis.argument else axis.name: axis.value_in(plan.settings)})
        for axis in sorted(axes, key=lambda axis: axis.argument is not None)
    ]
    return folder_name(",".join(parts))


def _row(name: str, change: dict[str, Any], group: Group, measure: str, metric: str) -> dict[str, Any]:
    scores, areas = (
        [x for x in values if not math.isnan(x)] for values in (group.final_returns(measure), group.areas(metric))
    )
    return {
        "name": name,
        "change": change,
        "folder": str(group.path),
        "scores": scores,
        "mean": float(np.mean(scores)) if scores else None,
        "area": float(np.mean(areas)) if areas else None,
        "troubles": group.troubles(),
    }


def _rank(row: dict[str, Any]) -> tuple[float, ...]:
    """A cell that loses seeds ranks below every cell that loses fewer. Ties go to the faster learner."""
    return len(row["troubles"]), -(row["mean"] or 0), -(row["area"] or 0)
