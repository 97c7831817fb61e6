"""A run, or a folder of seeds, as one score per seed."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from policygrad.errors import BadInput
from policygrad.runs.folder import RunFolder, RunPath, runs_in
from policygrad.runs.history import History
from policygrad.runs.inputs import read_other_data
from policygrad.settings import Settings

CURVE_POINTS = 50


@dataclass
class Group:
    path: Path
    runs: list[RunFolder]

    @classmethod
    def open(cls, path: RunPath | Sequence[RunPath]) -> "Group":
        """A list of runs, as `train_seeds` returns, goes by the name of their folder."""
        if not (runs := runs_in(path)):
            raise BadInput("The list of runs is empty. Give at least one.")
        return cls(Path(path).expanduser() if isinstance(path, str | os.PathLike) else runs[0].path.parent, runs)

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
            if not run.is_finished
        ]

    def final_returns(self, measure: str | None = None) -> list[float]:
        """Greedy scores, a `final_figure`, or the last tenth of a training metric. NaN for a seed that did not finish.

        To set several groups side by side, give each their `common_measure`.
        """
        if (measure := measure or common_measure([self])) == "greedy":
            return [run.summary["evaluation"]["greedy"] if run.is_finished else math.nan for run in self.runs]
        if "/" in measure:
            sign, name = -1 if measure.startswith("-") else 1, measure.removeprefix("-")
            return [sign * _info_metrics(run).get(name, math.nan) for run in self.runs]
        return [float(curve[-CURVE_POINTS // 10 :].mean()) for curve in self._curves(measure)]

    def info_metrics(self) -> dict[str, list[float]]:
        """The finished seeds' greedy `info/NAME`, and their `held_out/return` and `held_out/info/NAME`."""
        found: dict[str, list[float]] = {}
        for run in self.runs:
            for name, value in _info_metrics(run).items():
                found.setdefault(name, []).append(value)
        return found

    def areas(self, metric: str | None = None) -> list[float]:
        """The area under each learning curve, divided by its length: the mean return during training."""
        return [float(curve.mean()) for curve in self._curves(metric or common_metric([self]))]

    def _curves(self, metric: str) -> Iterator[np.ndarray]:
        """Each seed's metric at evenly spaced steps. NaN if it did not finish, or never logged that."""
        for run, history in zip(self.runs, self.histories):
            if run.is_finished and metric in history:
                middles = (np.arange(CURVE_POINTS) + 0.5) / CURVE_POINTS * history["steps"][-1]
                yield np.interp(middles, *history.curve(metric, CURVE_POINTS))
            else:
                yield np.full(CURVE_POINTS, np.nan)


def final_metric(settings: Settings) -> str | None:
    """The name in `Group.info_metrics` that the user asked to be judged by, if any. With a minus, lower is better."""
    sign, name = "-" * settings.best_by.startswith("-"), settings.best_by.removeprefix("-")
    if settings.has_held_out_env:
        return f"{sign}held_out/{name}"
    return settings.best_by if name != "return" else None


def common_measure(groups: Sequence[Group]) -> str:
    """A final score that means the same for every finished run: `greedy`, `return` or `reward_mean`."""
    evaluations = [run.summary.get("evaluation", {}) for group in groups for run in group.runs if run.is_finished]
    if not all("greedy" in evaluation for evaluation in evaluations):
        return common_metric(groups)
    caps = {evaluation.get("step_cap") for evaluation in evaluations}
    cut = [evaluation.get("cut_greedy_episodes", evaluation.get("cut_episodes")) for evaluation in evaluations]
    if len(caps) == 1 or not any(cut):
        return "greedy"
    # A return that was cut short grows with the cap. And where episodes stopped ending, the logged returns are old.
    last_tenths = (history["return"][-max(len(history) // 10, 1) :] for history in _finished_histories(groups))
    still_ending = all(np.isfinite(returns).any() for returns in last_tenths)
    return "return" if still_ending else "reward_mean"


def common_metric(groups: Sequence[Group]) -> str:
    """The training return, unless some run has none, as when its episodes never end."""
    return "return" if all("return" in history for history in _finished_histories(groups)) else "reward_mean"


def differences(groups: Sequence[Group]) -> dict[str, list[Any]]:
    """The settings that differ, with each group's value."""
    each = [group.settings for group in groups]
    values = {name: [settings.get(name) for settings in each] for settings in each for name in settings}
    differing = {name: seen for name, seen in values.items() if seen.count(seen[0]) < len(seen)}
    code = [(group.runs[0].info["env"]["sha256"] or "")[:8] for group in groups]
    for index, group in enumerate(groups):
        code[index] += " with other data" if read_other_data(groups[0].runs[0], group.runs[0]) else ""
    return differing | ({"env source": code} if "env" not in differing and len(set(code) - {""}) > 1 else {})


def _info_metrics(run: RunFolder) -> dict[str, float]:
    summary = run.summary if run.is_finished else {}
    info_metrics = {f"info/{name}": value for name, value in summary.get("evaluation", {}).get("info", {}).items()}
    if held_out := summary.get("held_out"):
        info_metrics["held_out/return"] = held_out["greedy"]
        info_metrics |= {f"held_out/info/{name}": value for name, value in held_out["info"].items()}
    return info_metrics


def _finished_histories(groups: Sequence[Group]) -> list[History]:
    return [history for group in groups for run, history in zip(group.runs, group.histories) if run.is_finished]
