"""Lessons that train with one setting, or the algorithm, changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from policygrad.experiments.lessons.common import LessonResult, LessonRunner, curve_panel, curves_of, dot_panel, judge
from policygrad.runs.groups import Group
from policygrad.runs.history import History

FAMILIES, FAMILY_STEPS = ("reinforce", "a2c", "ppo", "trpo", "dqn"), 70_000


def gamma(runner: LessonRunner) -> LessonResult:
    """Gamma sets the horizon, 1 / (1 - gamma): a policy cannot work for a reward that comes much later."""
    arms = {f"horizon {1 / (1 - gamma):.0f}": {"gamma": gamma} for gamma in (0.5, 0.8, 0.95, 0.99)}
    groups = runner.train("Pendulum-v1", arms, seeds=5, steps=100_000)
    scores = {name: group.final_returns() for name, group in groups.items()}
    verdict = (
        f"Swinging up takes tens of steps. That a horizon of 2 does worse than one of 20 "
        f"{judge(scores['horizon 2'], scores['horizon 20'])}. That longer is always better, 100 against 20, "
        f"{judge(groups['horizon 20'].areas(), groups['horizon 100'].areas())}, by the area under the curve."
    )
    return LessonResult(verdict, _table(groups), [curve_panel(curves_of(groups), "Pendulum: training return")])


def spread(runner: LessonRunner) -> LessonResult:
    """A small fixed Gaussian spread kills exploration."""
    arms: dict[str, Any] = {f"fixed at {size}": {"spread": "fixed", "initial_spread": size} for size in (0.01, 0.1)}
    groups = runner.train("Pendulum-v1", arms | {"learned": {}}, seeds=5, steps=80_000)
    learned = groups["learned"].final_returns()
    verdict = " ".join(
        f"For a spread {name}, the claim {judge(group.final_returns(), learned)}."
        for name, group in groups.items()
        if name != "learned"
    )
    return LessonResult(verdict, _table(groups), [curve_panel(curves_of(groups), "Pendulum: training return")])


def families(runner: LessonRunner) -> LessonResult:
    """Q-learning needs the fewest samples, actor-critic more, and REINFORCE the most."""
    groups = runner.train("CartPole-v1", {algo: {"algo": algo} for algo in FAMILIES}, seeds=8, steps=FAMILY_STEPS)
    steps = {algo: [_steps_to(400, history) for history in group.histories] for algo, group in groups.items()}
    table: list[list[Any]] = [
        ["algorithm", "steps to 400", "fastest seed", "slowest seed", "seconds to 400", "final", "worst final"]
    ]
    for algo, group in groups.items():
        seconds = [count / run.summary["steps_per_second"] for count, run in zip(steps[algo], group.runs)]
        reached, finals = steps[algo], group.final_returns()
        speed = np.median(reached), min(reached), max(reached), round(np.median(seconds), 2)
        table.append([algo, *speed, np.median(finals), min(finals)])
    verdict = (
        f"That actor-critic needs fewer samples than REINFORCE {judge(steps['a2c'], steps['reinforce'])}. "
        f"That DQN needs fewer than A2C {judge(steps['dqn'], steps['a2c'])}; "
        f"fewer than PPO {judge(steps['dqn'], steps['ppo'])}."
    )
    return LessonResult(
        verdict, table, [curve_panel(curves_of(groups), "CartPole: training return"), dot_panel(steps, "Steps to 400")]
    )


def _steps_to(level: float, history: History) -> float:
    """When the last 20 episodes first averaged `level`; the whole run if they never did."""
    reached = np.flatnonzero(history["recent_return"] >= level)
    return float(history["steps"][reached[0] if reached.size else -1])


def _table(groups: Mapping[str, Group]) -> list[list[Any]]:
    rows = [[name, np.median(group.final_returns()), np.median(group.areas())] for name, group in groups.items()]
    return [["setting", "median final return", "median area under the curve"], *rows]
