"""Intervals and comparisons over seeds: one score per seed, higher is better."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from policygrad.errors import BadInput

# Scores are seldom normal. Intervals built for 96% still hold 95% on skewed and two-humped ones.
CONFIDENCE = 0.96
# The chance of a verdict that a forecast of the seeds needed aims for.
ASSURANCE = 0.85
# Two seeds a side fall into opposite humps of a two-humped score one time in eight.
MIN_SEEDS = 3
MAX_SEEDS = 1000


@dataclass(frozen=True)
class Comparison:
    verdict: Literal["a", "b", "inconclusive"]
    difference: float
    """The mean of b minus the mean of a."""
    interval: tuple[float, float]
    means: tuple[float, float]
    seeds_needed: int | None
    """If inconclusive: how many more seeds a side would likely settle it. None past `MAX_SEEDS`.

    One seed tells nothing of the spread, and then this is the least that a verdict takes.
    """
    failed: tuple[int, int]
    """How many scores of each side were not finite. Each counts as the worst score seen."""


def compare(scores_a: Iterable[float], scores_b: Iterable[float]) -> Comparison:
    """The difference of means, with the wider of Welch's and Student's intervals.

    Welch's alone is too narrow when a few seeds happen to agree, and Student's alone when the spreads differ.
    """
    a, b = (np.array(list(scores), float) for scores in (scores_a, scores_b))
    if a.ndim != 1 or b.ndim != 1 or not (a.size and b.size):
        raise BadInput("compare needs a flat list of scores for each side, one per seed.")
    both = np.concatenate([a, b])
    if not np.isfinite(both).any():
        raise BadInput("Every seed failed, so there is nothing to compare.")
    failed = int((~np.isfinite(a)).sum()), int((~np.isfinite(b)).sum())
    a, b = (np.where(np.isfinite(side), side, both[np.isfinite(both)].min()) for side in (a, b))
    means, fewest = (float(a.mean()), float(b.mean())), min(a.size, b.size)
    difference = means[1] - means[0]
    if fewest == 1:
        return Comparison("inconclusive", difference, (-math.inf, math.inf), means, MIN_SEEDS - 1, failed)

    variances = float(a.var(ddof=1)), float(b.var(ddof=1))
    reach = _half_width(variances, (a.size, b.size))
    interval = difference - reach, difference + reach
    if fewest >= MIN_SEEDS and abs(difference) > reach + 1e-12 * max(map(abs, means)):
        return Comparison("b" if difference > 0 else "a", difference, interval, means, 0, failed)
    more = _more_seeds(difference, variances, (a.size, b.size))
    return Comparison("inconclusive", difference, interval, means, more, failed)


def mean_interval(samples: Iterable[float]) -> tuple[float, float, float]:
    """The mean, and the ends of its 95% interval."""
    values = np.array(list(samples), float)
    reach = t_quantile(values.size - 1) * values.std(ddof=1) / math.sqrt(values.size) if values.size > 1 else math.inf
    return float(values.mean()), float(values.mean() - reach), float(values.mean() + reach)


@functools.lru_cache
def t_quantile(freedom: float, level: float = (1 + CONFIDENCE) / 2) -> float:
    """Student's t is sqrt(freedom) x tan of an angle whose density is cos^(freedom - 1).

    SciPy has it too, but every run ends with an interval, and that import takes a tenth of a short one.
    """
    edges, width = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(freedom)), 20_001, retstep=True)
    mass = np.cumulative_sum(np.cos(edges[1:] - width / 2) ** (freedom - 1), include_initial=True)
    return math.sqrt(freedom) * math.tan(np.interp((2 * level - 1) * mass[-1], mass, edges))


def _half_width(variances: tuple[float, float], sizes: tuple[int, int]) -> float:
    if not any(variances):
        return 0.0
    errors = [variance / size for variance, size in zip(variances, sizes)]
    welch_freedom = 1 / sum((error / sum(errors)) ** 2 / (size - 1) for error, size in zip(errors, sizes))
    pooled = sum(variance * (size - 1) for variance, size in zip(variances, sizes)) / (sum(sizes) - 2)
    return max(
        t_quantile(welch_freedom) * math.sqrt(sum(errors)),
        t_quantile(sum(sizes) - 2) * math.sqrt(pooled * sum(1 / size for size in sizes)),
    )


def _more_seeds(difference: float, variances: tuple[float, float], sizes: tuple[int, int]) -> int | None:
    """The gap seen so far is itself uncertain, so the chance of a verdict is averaged over the gaps that it allows."""
    from scipy.special import stdtr, stdtrit  # slow to import, and most commands never get here

    have = min(sizes)
    if not any(variances):
        return MIN_SEEDS - have if difference and have < MIN_SEEDS else None
    totals = np.arange(max(have + 1, MIN_SEEDS), MAX_SEEDS + 1)
    counts = [np.maximum(totals, size) for size in sizes]
    error_now = sum(variance / size for variance, size in zip(variances, sizes))
    error_then = variances[0] / counts[0] + variances[1] / counts[1]
    # How far the difference may yet move, and how far from zero it must end.
    drift = np.sqrt(np.maximum(error_now - error_then, 1e-12 * error_now))
    reach = stdtrit(counts[0] + counts[1] - 2, (1 + CONFIDENCE) / 2) * np.sqrt(error_then)
    chance = sum(stdtr(sum(sizes) - 2, (side * difference - reach) / drift) for side in (1, -1))
    enough = totals[chance >= ASSURANCE]
    return int(enough[0]) - have if enough.size else None
