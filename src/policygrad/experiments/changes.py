"""Rerun with one change at a time, compare, and write the journal."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policygrad.errors import BadInput
from policygrad.experiments.compare import compare, in_words
from policygrad.experiments.executors import Executor
from policygrad.experiments.reuse import fingerprint, folder_for, same_environment, share_traces
from policygrad.experiments.trials import check_count, folder_name, label
from policygrad.runs import journal
from policygrad.runs.folder import RunPath
from policygrad.runs.groups import Group
from policygrad.runtime import cores
from policygrad.settings import canonical
from policygrad.training.planning.plan import Plan

DEFAULT_SEEDS = 5
START_SECONDS, CLOSING_SECONDS = 6, 1.5


@dataclass
class Arm:
    changes: dict[str, Any]
    plan: Plan
    folder: Path
    why: str


class Experiment:
    """A run's own settings against changed ones, on the same seeds."""

    def __init__(
        self, run: RunPath | Sequence[RunPath], seeds: int | None = None, env: Any = None, out: Path | None = None
    ) -> None:
        self.group = Group.open(run)
        first = self.group.runs[0]
        self.base = Plan.stored(first, env)
        place = self.group.path if self.group.path.name.strip(".") else self.group.path.resolve()
        self.folder = out or place.with_name(f"{place.name}-tries")
        own = [run.settings.seed for run in self.group.runs]
        count = seeds or max(DEFAULT_SEEDS if len(own) < 3 else 0, len(own))
        check_count(count)
        same = all(run.settings.changed(seed=own[0]) == self.base.settings for run in self.group.runs)
        unedited = all(same_environment(run, self.base) for run in self.group.runs)
        self._reuses = len(own) == count > 1 and same and unedited and not self.group.troubles()
        self._reuses &= not any(run.info["changes"] for run in self.group.runs)
        # A single run is here because it looked bad, so its own seed would flatter any change.
        self.seeds = own if self._reuses else list(range(max(own) + 1, max(own) + 1 + count))
        self.arms: list[Arm] = []
        self._has_run = False

    def add(self, changes: Mapping[str, Any], why: str) -> None:
        """Checks the changes, and trains nothing yet."""
        own_names = self.base.settings.algo_args
        if own := [name for name in changes if name.startswith("algo.") or name in own_names]:
            arguments = {name.removeprefix("algo."): changes[name] for name in own}
            changes = {name: x for name, x in changes.items() if name not in own} | {"algo_args": arguments}
        names = [canonical(name) for name in changes]
        plan = self.base.changed(dict(zip(names, changes.values())))
        typed = {name: getattr(plan.settings, name) for name in names}
        for name, value in typed.items():
            if name == "seed":
                raise BadInput("Seeds are already varied here. Change another setting, or use --seeds.")
            if value == getattr(self.base.settings, name):
                raise BadInput(f"{name} is already {value} in {self.group.path}. Give another value.")
        if all(map(plan.why_unused, names)):
            raise BadInput(f"{plan.why_unused(names[0])}. Change another setting.")
        share_traces([self.base, plan])
        folder = folder_for(self.folder / folder_name(f"{label(typed)}-{fingerprint(plan)}"), plan)
        self.arms.append(Arm(typed, plan, folder, why))

    def estimated_seconds(self) -> float:
        speed = self.group.runs[0].summary.get("steps_per_second") or 10_000
        plans = [arm.plan for arm in self.arms] + ([] if self._reuses or self._has_run else [self.base])
        each = [plan.settings.steps / speed + CLOSING_SECONDS for plan in plans]
        return START_SECONDS + sum(each) * math.ceil(len(self.seeds) * len(each) / cores()) / len(each)

    def run(self, executor: Executor) -> list[dict[str, Any]]:
        """One comparison per arm, in which a is the original. More arms may be added and run afterwards."""
        arms, self.arms, self._has_run = self.arms, [], True
        plans = {arm.folder: arm.plan for arm in arms}
        original = folder_for(self.folder / f"original-{fingerprint(self.base)}", self.base)
        plans |= {} if self._reuses else {original: self.base}
        groups = dict(zip(plans, executor.train(plans, self.seeds, audit=True)))
        return [self._judge(arm, groups.get(original, self.group), groups[arm.folder]) for arm in arms]

    def _judge(self, arm: Arm, before: Group, after: Group) -> dict[str, Any]:
        result = compare(before, after) | {"change": arm.changes}
        old = self.base.settings
        outcome = f"final return {in_words(result, ('the original', 'the change'))}"
        entry = journal.Entry(
            datetime.datetime.now().astimezone().isoformat(" ", "seconds"),
            f"{self.base.task.name} with {old.algo}, {old.steps:,} steps, {len(self.seeds)} seeds ({self.group.path})",
            " and ".join(f"{name} {getattr(old, name)} -> {value}" for name, value in arm.changes.items()),
            arm.why,
            outcome + (f"; {len(result['troubles'])} seeds did not finish" if result["troubles"] else ""),
        )
        journal.append(entry, [self.group.path, arm.folder])
        return result | {"journal": entry.lines}
