import numpy as np
import pytest
from scipy.stats import ttest_ind

from policygrad import stats

# Each has a standard deviation of 1.
SCORES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.exponential(size=n),
    "two humps": lambda rng, n: (2 * (rng.random(n) < 0.5) + 0.2 * rng.normal(size=n)) / 1.04**0.5,
    "two unequal humps": lambda rng, n: (rng.random(n) < 0.8) / 0.4,
}


def verdicts(kind, seeds, gap=0, repeats=3000):
    rng = np.random.default_rng(1)
    a, b = (SCORES[kind](rng, repeats * n).reshape(repeats, n) for n in seeds)
    return np.array([stats.compare(*pair).verdict for pair in zip(a, b + gap)])


@pytest.mark.parametrize("seeds", [(3, 3), (5, 5), (10, 10), (3, 10)], ids=str)
@pytest.mark.parametrize("kind", SCORES)
def test_equal_settings_rarely_get_a_winner(kind, seeds, monkeypatch):
    monkeypatch.setattr(stats, "MAX_SEEDS", 0)  # counting the seeds still needed is the slow part
    assert np.mean(verdicts(kind, seeds) != "inconclusive") <= 0.06


@pytest.mark.parametrize("kind", SCORES)
def test_a_gap_of_two_deviations_is_found(kind):
    assert np.mean(verdicts(kind, (10, 10), gap=2, repeats=1000) == "b") >= 0.9


def test_the_interval_is_welchs_where_that_is_wider():
    a, b = [1, 2, 3, 4], [5, 9, 20, 14]
    assert stats.compare(a, b).interval == pytest.approx(ttest_ind(b, a, equal_var=False).confidence_interval(0.96))


def test_seeds_needed_follows_the_textbook():
    result = stats.compare([-1, 0, 1], [0, 1, 2])  # a gap of one deviation takes 18 a side, at 96% and a power of 80%
    assert (result.verdict, result.seeds_needed) == ("inconclusive", 15)


def test_edge_cases():
    assert stats.compare([500] * 3, [500] * 3).verdict == "inconclusive"
    assert stats.compare([500] * 3, [9] * 3).verdict == "a"
    assert stats.compare([1], [100]).verdict == "inconclusive"
    diverged = stats.compare([1, 2, 3], [10, np.nan, np.nan])
    assert (diverged.failed, diverged.means) == ((0, 2), (2, 4))
