"""What lessons share: training a few arms, plotting them, and putting a comparison into words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from policygrad import stats
from policygrad.errors import RunFailed
from policygrad.experiments.executors import Executor
from policygrad.experiments.reuse import fingerprint
from policygrad.experiments.trials import folder_name
from policygrad.report import plots
from policygrad.runs.groups import Group
from policygrad.training.planning.plan import Plan

Curve = tuple[np.ndarray, np.ndarray]


class LessonResult(NamedTuple):
    verdict: str
    table: list[list[Any]]
    """The header, then the rows."""
    panels: list[plots.Panel]


@dataclass
class LessonRunner:
    """Where a lesson trains, and on how many seeds if the user has chosen that."""

    folder: Path
    executor: Executor
    seeds: int | None

    def train(
        self, env: str, arms: Mapping[str, Mapping[str, Any]], seeds: int, preset: str = "default", **shared: Any
    ) -> dict[str, Group]:
        plans = {name: Plan.new(env, {**shared, **settings}, preset=preset) for name, settings in arms.items()}
        folders = {self.folder / folder_name(f"{name}-{fingerprint(plan)}"): plan for name, plan in plans.items()}
        groups = dict(zip(arms, self.executor.train(folders, range(self.seeds or seeds))))
        if troubles := [trouble for group in groups.values() for trouble in group.troubles()]:
            raise RunFailed(troubles[0])
        return groups


def curves_of(groups: Mapping[str, Group]) -> dict[str, list[Curve]]:
    return {name: [history.curve("return", 60) for history in group.histories] for name, group in groups.items()}


def curve_panel(curves: Mapping[str, Sequence[Curve]], title: str) -> plots.Panel:
    def panel(axes: plots.Axes) -> None:
        for index, (name, seeds) in enumerate(curves.items()):
            plots.band(axes, seeds, index, name)
        plots.over_steps(axes, title)
        axes.legend()

    return panel


def dot_panel(values: Mapping[str, Sequence[float]], title: str) -> plots.Panel:
    def panel(axes: plots.Axes) -> None:
        for index, seeds in enumerate(values.values()):
            places = index + np.linspace(-0.12, 0.12, len(seeds))
            axes.plot(places, seeds, "o", color=plots.colour(index), alpha=0.7)
            axes.hlines(np.median(seeds), index - 0.25, index + 0.25, color="black")
        axes.set_xticks(range(len(values)), list(values))
        axes.set_title(f"{title} (seeds, and their median)")
        axes.set_ylim(bottom=min(0, *map(min, values.values())) * 1.05)

    return panel


def judge(lower: Iterable[float], higher: Iterable[float]) -> str:
    """On the claim that the first values are lower than the second."""
    words = {"b": "holds", "a": "is wrong: it comes out backwards", "inconclusive": "is not borne out by these seeds"}
    return words[stats.compare(lower, higher).verdict]
