"""The exact mean and variance of each estimator on a tabular task, cyclic or not, by linear algebra.

An estimator is written as a few quantities of "the episode from here on". Each is a linear function of the same
quantities one step later, so the expected product of any two solves one linear system over the states.
"""

import functools
import math
from typing import Any

import numpy as np

from policygrad.diagnostics.measure import candidates as listed
from policygrad.diagnostics.measure.candidates import EstimatorSpec
from policygrad.diagnostics.measure.moments import Estimate, Score
from policygrad.diagnostics.measure.sampled import Scores
from policygrad.diagnostics.measure.tabular import Tabular

# quantity -> {the quantity one step later -> its coefficient on each transition}. "one" is the constant 1.
Recursion = dict[str, dict[str, Any]]


def exact_scores(task: Tabular, candidates: list[EstimatorSpec], critic: np.ndarray) -> Scores:
    def moments(candidate: EstimatorSpec, gamma: float) -> tuple[np.ndarray, float]:
        return _moments(task, _recursion(task, candidate, critic, gamma))

    to_go = EstimatorSpec("reward_to_go")
    target, undiscounted = moments(to_go, task.gamma)[0], moments(to_go, 1)[0]
    return Scores(
        {c: _score(*moments(c, task.gamma), target, c.is_target) for c in candidates},
        {gamma: _score(*moments(to_go, gamma), undiscounted, gamma == 1) for gamma in listed.gammas(task.gamma)},
        Estimate.exact(target @ target),
        None,
        task.mean_length,
    )


def true_values(task: Tabular, gamma: float) -> np.ndarray:
    """Of each state, and then 0 for the end."""
    expected_rewards = np.bincount(task.sources, task.chances * task.rewards)
    return np.append(np.linalg.solve(np.eye(task.states) - gamma * task.moves, expected_rewards), 0)


def _recursion(task: Tabular, candidate: EstimatorSpec, critic: np.ndarray, gamma: float) -> Recursion:
    reward, value, later, score = (
        task.rewards[:, None],
        critic[task.sources, None],
        critic[task.targets, None],
        task.scores,
    )
    if candidate.estimator == "whole_return":
        return {
            "return": {"one": reward, "return": 1},
            "scores": {"one": score, "scores": 1},
            "gradient": {"one": reward * score, "return": score, "scores": reward, "gradient": 1},
        }
    if candidate.estimator == "n_step":
        n = candidate.n or 1
        returns = {"1": {"one": reward + gamma * later}} | {
            str(k): {"one": reward, str(k - 1): gamma} for k in range(2, n)
        }
        return returns | {"gradient": {"one": (reward - value) * score, str(n - 1): gamma * score, "gradient": 1}}
    if candidate.estimator in ("reward_to_go", "discounted"):
        term, rate = reward, gamma
    else:  # the baseline is GAE at 1, and TD is GAE at 0
        term, rate = (
            reward + gamma * later - value,
            gamma * (1 if candidate.estimator == "baseline" else candidate.lam or 0),
        )
    carried = gamma if candidate.estimator == "discounted" else 1
    return {
        "weight": {"one": term, "weight": rate},
        "gradient": {"one": term * score, "weight": rate * score, "gradient": carried},
    }


def _moments(task: Tabular, recursion: Recursion) -> tuple[np.ndarray, float]:
    rules = recursion | {"one": {"one": 1}}
    first_of_state = np.searchsorted(task.sources, np.arange(task.states))

    @functools.cache
    def product(a: str, b: str) -> np.ndarray:
        """The expected product from each state, and then from the end."""
        if a == b == "one":
            return np.ones((task.states + 1, 1))
        known = sum(
            rules[a][i] * rules[b][j] * product(*sorted((i, j)))[task.targets]
            for i in rules[a]
            for j in rules[b]
            if (i, j) != (a, b)
        )
        expected = np.add.reduceat(task.chances[:, None] * known, first_of_state)
        if itself := rules[a].get(a, 0) * rules[b].get(b, 0):
            expected = np.linalg.solve(np.eye(task.states) - itself * task.moves, expected)
        return np.pad(expected, ((0, 1), (0, 0)))

    mean = product("gradient", "one")[0]
    return mean, float(product("gradient", "gradient")[0].sum() - mean @ mean)


def _score(mean: np.ndarray, variance: float, target: np.ndarray, is_target: bool) -> Score:
    lengths = math.sqrt((mean @ mean) * (target @ target))
    cosine = 1 if is_target else mean @ target / lengths if lengths else math.nan
    bias = 0 if is_target else (mean - target) @ (mean - target)
    return Score(Estimate.exact(bias), Estimate.exact(variance), Estimate.exact(cosine), mean)
