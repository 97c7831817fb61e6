"""A run, or a folder of seeds, as one score per seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from policygrad.runs.folder import RunFolder, runs_in
from policygrad.runs.history import History


@dataclass
class Group:
    path: Path
    runs: list[RunFolder]

    @classmethod
    def open(cls, path: Path | str) -> "Group":
        return cls(Path(path), runs_in(path))

    @cached_property
    def histories(self) -> list[History]:
        return [History(run.metrics()) for run in self.runs]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings, environment and trainer. Where seeds disagree, the value lists what they have."""
        each = [
            run.recorded_settings | {"env": run.info["env"]["name"], "trainer": run.info["trainer"]}
            for run in self.runs
        ]
        values = {name: [settings.get(name) for settings in each] for name in each[0] if name != "seed"}
        return {name: seen[0] if seen.count(seen[0]) == len(seen) else {"mixed": seen} for name, seen in values.items()}

    def troubles(self) -> list[str]:
        """A line for each seed that did not finish."""
        return [
            f"{run.path} failed: {run.summary['error']}" if "error" in run.summary else f"{run.path} is unfinished."
            for run in self.runs
            if run.summary.get("status") != "finished"
        ]

    def final_returns(self) -> list[float]:
        """Greedy scores, or the last tenth of training where there are none. NaN for a seed that did not finish."""
        return [
            run.summary["evaluation"]["greedy"] if "evaluation" in run.summary else _stretch(run, history, -1)
            for run, history in zip(self.runs, self.histories)
        ]

    def areas(self) -> list[float]:
        """The area under each learning curve, divided by its length: the mean return during training."""
        return [_stretch(run, history, 0) for run, history in zip(self.runs, self.histories)]


def return_curve(history: History, points: int) -> np.ndarray:
    """The training return at evenly spaced steps. A task whose episodes never end has its reward per step."""
    steps, returns = history.curve("return" if "return" in history else "reward_mean", points)
    if not len(steps):
        return np.full(points, np.nan)
    return np.interp((np.arange(points) + 0.5) / points * history["steps"][-1], steps, returns)


def differences(groups: Sequence[Group]) -> dict[str, list[Any]]:
    """The settings that differ, with each group's value."""
    each = [group.settings for group in groups]
    values = {name: [settings.get(name) for settings in each] for settings in each for name in settings}
    differing = {name: seen for name, seen in values.items() if seen.count(seen[0]) < len(seen)}
    code = [(group.runs[0].info["env"]["sha256"] or "")[:8] for group in groups]
    return differing | ({"env source": code} if "env" not in differing and len(set(code) - {""}) > 1 else {})


def _stretch(run: RunFolder, history: History, first_tenth: int) -> float:
    if run.summary.get("status") != "finished":
        return math.nan
    return float(return_curve(history, 50).reshape(10, 5)[first_tenth:].mean())
