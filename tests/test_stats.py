import numpy as np
import pytest
from scipy.special import stdtrit
from scipy.stats import t, ttest_ind

from policygrad import stats

# Each has a standard deviation of 1.
SCORES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.exponential(size=n),
    "two humps": lambda rng, n: (2 * (rng.random(n) < 0.5) + 0.2 * rng.normal(size=n)) / 1.04**0.5,
    "two unequal humps": lambda rng, n: (rng.random(n) < 0.8) / 0.4,
}


@pytest.fixture
def quick_quantile(monkeypatch):
    """For thousands of comparisons. The last test here shows that SciPy's quantile is ours."""
    monkeypatch.setattr(stats, "t_quantile", lambda freedom: stdtrit(freedom, (1 + stats.CONFIDENCE) / 2))


def verdicts(kind, seeds, gap=0, repeats=3000):
    rng = np.random.default_rng(1)
    a, b = (SCORES[kind](rng, repeats * n).reshape(repeats, n) for n in seeds)
    return np.array([stats.compare(*pair).verdict for pair in zip(a, b + gap)])


@pytest.mark.parametrize("seeds", [(3, 3), (5, 5), (10, 10), (3, 10)], ids=str)
@pytest.mark.parametrize("kind", SCORES)
def test_equal_settings_rarely_get_a_winner(kind, seeds, monkeypatch, quick_quantile):
    monkeypatch.setattr(stats, "MAX_SEEDS", 0)  # counting the seeds still needed is the slow part
    assert np.mean(verdicts(kind, seeds) != "inconclusive") <= 0.06


@pytest.mark.parametrize("kind", SCORES)
def test_a_gap_of_two_deviations_is_found(kind, quick_quantile):
    assert np.mean(verdicts(kind, (10, 10), gap=2, repeats=1000) == "b") >= 0.9


def test_the_interval_is_welchs_where_that_is_wider():
    a, b = [1, 2, 3, 4], [5, 9, 20, 14]
    assert stats.compare(a, b).interval == pytest.approx(ttest_ind(b, a, equal_var=False).confidence_interval(0.96))


@pytest.mark.parametrize(("gap", "seeds"), [(0.5, 3), (0.5, 5), (0.5, 10), (1, 5)])
def test_the_seeds_said_to_be_needed_do_settle_it(gap, seeds):
    rng, settled, asked = np.random.default_rng(2), [], []
    for _ in range(200):
        a, b = rng.normal(size=(2, stats.MAX_SEEDS)) + np.array([[0], [gap]])
        if more := stats.compare(a[:seeds], b[:seeds]).seeds_needed:
            asked.append(more)
            settled.append(stats.compare(a[: seeds + more], b[: seeds + more]).verdict == "b")
    assert len(asked) > 100
    assert np.mean(settled) >= 0.75
    assert np.median(asked) < 400


def test_edge_cases():
    assert stats.compare([500] * 3, [500] * 3).verdict == "inconclusive"
    assert stats.compare([500] * 3, [9] * 3).verdict == "a"
    assert stats.compare([1], [100]).verdict == "inconclusive"
    diverged = stats.compare([1, 2, 3], [10, np.nan, np.nan])
    assert (diverged.failed, diverged.means) == ((0, 2), (2, 4))


@pytest.mark.parametrize("freedom", [1, 1.3, 2, 4.7, 19, 300, 10**6])
@pytest.mark.parametrize("level", [0.6, 0.975, 0.999])
def test_the_quantile_is_students(freedom, level):
    assert stats.t_quantile(freedom, level) == pytest.approx(t.ppf(level, freedom), rel=1e-4)
