"""Lessons that measure the gradient itself, at half-trained CartPole policies."""

import functools
from typing import Any

import numpy as np

from policygrad.diagnostics.measure.measure import measure_run
from policygrad.experiments.lessons.common import LessonResult, LessonRunner, dot_panel, judge
from policygrad.report import bias_variance, plots

EPISODES = 800


def baseline(runner: LessonRunner) -> LessonResult:
    """A baseline cuts the gradient's variance and adds no bias."""
    rows = [{row["label"]: row for row in result["estimators"]} for result in _measurements(runner)]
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
    return LessonResult(verdict, table, [dot_panel(variances, "Variance of one episode's gradient")])


def n_and_lambda(runner: LessonRunner) -> LessonResult:
    """Raising n or lambda lowers the bias and raises the variance."""
    results = _measurements(runner)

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
        bias, variance = np.maximum([medians[label] for label in steps], 0).T
        axes.plot(steps, variance, "o-", color=plots.colour(0), label="variance of an episode")
        axes.plot(steps, bias, "o-", color=plots.colour(1), label="squared bias")
        axes.set_title("n-step: what n trades (median policy)")
        axes.legend()

    table: list[list[Any]] = [["estimator", "squared bias", "variance"]]
    table += [[label, *row] for label, row in medians.items()]
    return LessonResult(verdict, table, [functools.partial(bias_variance.by_lambda, results[0]), by_n])


def _measurements(runner: LessonRunner) -> list[dict[str, Any]]:
    (group,) = runner.train("CartPole-v1", {"policy": {}}, seeds=4, steps=4000, eval_episodes=1).values()
    return [measure_run(run, episodes=EPISODES, trust_theory=False) for run in group.runs]
