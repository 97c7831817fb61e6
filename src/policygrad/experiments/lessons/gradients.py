"""Lessons that measure the gradient itself, at half-trained CartPole policies."""

import functools
from typing import Any

import numpy as np

from policygrad.diagnostics.measure.measure import measure_run
from policygrad.experiments.lessons.classroom import Classroom, Outcome, dot_panel, judge
from policygrad.report import plots, tradeoff

EPISODES = 800


def baseline(room: Classroom) -> Outcome:
    """A baseline cuts the gradient's variance and adds no bias."""
    rows = [{row["label"]: row for row in result["estimators"]} for result in _measurements(room)]
    variances = {name: [row[name]["variance"] for row in rows] for name in ("reward-to-go", "baseline")}
    ratios = np.divide(variances["reward-to-go"], variances["baseline"])
    gaps = [row["reward-to-go"]["bias_squared_interval"] for row in rows]
    level = sum(low == 0 for low, _ in gaps)
    verdict = (
        f"That it cuts variance {judge(1 / (1 + ratios), ratios / (1 + ratios))}: by a "
        f"median factor of {np.median(ratios):.1f}. That it adds no bias "
        f"{'holds' if level >= 0.75 * len(rows) else 'is not borne out'}: the two mean gradients cannot be told apart "
        f"at {level} of {len(rows)} policies."
    )
    table: list[list[Any]] = [["policy", "variance without", "variance with", "squared gap of the means, from", "to"]]
    table += [[seed, *pair, *gap] for seed, (*pair, gap) in enumerate(zip(*variances.values(), gaps))]
    return Outcome(verdict, table, [dot_panel(variances, "Variance of one episode's gradient")])


def knobs(room: Classroom) -> Outcome:
    """Raising n or lambda lowers the bias and raises the variance."""
    results = _measurements(room)

    def column(label: str, name: str) -> list[float]:
        return [next(row[name] for row in result["estimators"] if row["label"] == label) for result in results]

    def falls(first: str, second: str, name: str) -> str:
        """Each policy has a scale of its own, so the two estimators are compared as shares of their sum."""
        a, b = (np.maximum(column(label, name), 0) for label in (first, second))
        return judge(b / (a + b), a / (a + b))

    labels = [row["label"] for row in results[0]["estimators"] if row["estimator"] in ("td", "n_step", "gae")]
    medians = {label: [np.median(column(label, name)) for name in ("bias_squared", "variance")] for label in labels}
    verdict = " ".join(
        f"From {low} to {high}, less bias {falls(low, high, 'bias_squared')}, "
        f"and more variance {falls(high, low, 'variance')}."
        for low, high in (("TD", "20-step"), ("GAE 0", "GAE 0.99"))
    )
    least = ", ".join(f"{result['recommended_lam']:g}" for result in results)
    verdict += f" Policy by policy, the least error is at lambda {least}."

    def by_n(axes: plots.Axes) -> None:
        steps = [label for label in labels if not label.startswith("GAE")]
        for index, name in enumerate(("variance of an episode", "squared bias")):
            axes.plot(
                steps,
                [max(medians[label][1 - index], 0) for label in steps],
                "o-",
                color=plots.colour(index),
                label=name,
            )
        axes.set_title("n-step: what n trades (median policy)")
        axes.legend()

    table: list[list[Any]] = [
        ["estimator", "squared bias", "variance"],
        *([label, *row] for label, row in medians.items()),
    ]
    return Outcome(verdict, table, [functools.partial(tradeoff.by_lambda, results[0]), by_n])


def _measurements(room: Classroom) -> list[dict[str, Any]]:
    (group,) = room.train("CartPole-v1", {"policy": {}}, seeds=4, steps=4000, eval_episodes=1).values()
    return [measure_run(run, episodes=EPISODES, trust_theory=False) for run in group.runs]
