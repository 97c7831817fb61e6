"""Lessons on the textbook REINFORCE: CartPole, one episode per update."""

from typing import Any

import numpy as np

from policygrad.experiments.lessons.common import LessonResult, LessonRunner, dot_panel, judge

SOLVED, MOST_STEPS = 475, 800_000
RAW = {"normalize_advantages": False}
WITH_BASELINE = RAW | {"baseline": True}


def convergence(runner: LessonRunner) -> LessonResult:
    """Without a baseline REINFORCE does not converge in 2,000 episodes; with one it is stable in 500."""
    episodes, result = _race(runner, {"no baseline": RAW, "baseline": WITH_BASELINE | {"critic_lr": 1e-2}})
    without, with_one = (np.median(counts) for counts in episodes.values())
    return result._replace(
        verdict=f"That a baseline converges sooner {judge(episodes['baseline'], episodes['no baseline'])}. "
        f"The median is {without:,.0f} episodes without one, "
        f"so the 2,000 {'holds' if without >= 2000 else 'is wrong'}, "
        f"and {with_one:,.0f} with one, so the 500 {'holds' if with_one <= 500 else 'is optimistic'}."
    )


def baseline_lr(runner: LessonRunner) -> LessonResult:
    """The baseline should learn ten times slower than the policy."""
    episodes, result = _race(
        runner, {f"x{factor:g}": WITH_BASELINE | {"critic_lr": factor * 1e-3} for factor in (0.1, 1, 10)}
    )
    return result._replace(
        verdict=f"The claim {judge(episodes['x0.1'], episodes['x10'])}. A baseline ten times slower needs a median of "
        f"{np.median(episodes['x0.1']):,.0f} episodes, and one ten times faster {np.median(episodes['x10']):,.0f}."
    )


def standardise(runner: LessonRunner) -> LessonResult:
    """Standardising the returns makes REINFORCE converge sooner."""
    episodes, result = _race(runner, {"raw": RAW, "standardised": {}})
    return result._replace(
        verdict=f"The claim {judge(episodes['standardised'], episodes['raw'])}: a median of "
        f"{np.median(episodes['standardised']):,.0f} episodes against {np.median(episodes['raw']):,.0f}."
    )


def _race(runner: LessonRunner, arms: dict[str, dict[str, Any]]) -> tuple[dict[str, list[float]], LessonResult]:
    """Episodes until the last 20 average `SOLVED`. A seed that never gets there counts with all that it played."""
    shared = {"steps": MOST_STEPS, "target_return": SOLVED, "eval_episodes": 1}
    groups = runner.train("CartPole-v1", arms, seeds=12, preset="classic-reinforce", **shared)
    episodes = {name: [float(h.episode_counts().sum()) for h in group.histories] for name, group in groups.items()}
    solved = {
        name: sum(r.summary["stopped_by"] == "target_return" for r in group.runs) for name, group in groups.items()
    }
    rows = [
        [name, np.median(counts), min(counts), max(counts), f"{solved[name]} of {len(counts)}"]
        for name, counts in episodes.items()
    ]
    table: list[list[Any]] = [["setting", "median episodes", "fewest", "most", "seeds that got there"], *rows]
    return episodes, LessonResult("", table, [dot_panel(episodes, f"Episodes to a return of {SOLVED}")])
