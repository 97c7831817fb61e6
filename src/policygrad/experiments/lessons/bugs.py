"""Lessons that plant a classic bug. The trainer has no switch for one, so they use a small one made of its parts."""

from typing import Any

import numpy as np

from policygrad.experiments.lessons.common import LessonResult, LessonRunner, curve_panel, dot_panel, judge


def stop_gradient(runner: LessonRunner) -> LessonResult:
    """Without a stop-gradient on the advantage, the policy loss corrupts the critic, and learning suffers."""
    return _against_sound(runner, "no stop-gradient")


def trace(runner: LessonRunner) -> LessonResult:
    """A GAE trace that runs on into the next episode corrupts the critic, and learning suffers."""
    return _against_sound(runner, "trace crosses episodes")


def _against_sound(runner: LessonRunner, bug: str) -> LessonResult:
    from policygrad.experiments.lessons.buggy_trainer import train

    runs = {name: [train(name, seed) for seed in range(runner.seeds or 20)] for name in ("sound", bug)}
    areas = {name: [float(run.curve[1].mean()) for run in seeds] for name, seeds in runs.items()}
    offsets = {name: [run.critic_offset for run in seeds] for name, seeds in runs.items()}
    table: list[list[Any]] = [["code", "mean training return", "critic's offset"]]
    table += [[name, np.mean(areas[name]), np.mean(offsets[name])] for name in runs]
    curves = {name: [run.curve for run in seeds] for name, seeds in runs.items()}
    panels = [curve_panel(curves, "CartPole: training return"), dot_panel(offsets, "The critic's offset")]
    verdict = (
        f"That the critic is further off {judge(offsets['sound'], offsets[bug])}. "
        f"That learning suffers {judge(areas[bug], areas['sound'])}."
    )
    return LessonResult(verdict, table, panels)
