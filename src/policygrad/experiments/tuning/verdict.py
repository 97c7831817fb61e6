"""What a search comes to: the challenger against the defaults, on seeds and episodes that chose nothing."""

import dataclasses
import math
import statistics
from collections.abc import Sequence

from policygrad import stats
from policygrad.experiments.tuning.record import Outcome

# A smaller gain, as a share of what the defaults gain on a random policy, is not worth a change of settings.
LEAST_GAIN = 0.01


def judge(defaults: Sequence[Outcome], tuned: Sequence[Outcome]) -> stats.Comparison | None:
    """A run with no score counts as the worst seen, a random policy's included. None if a side has yet to run."""
    both = [*defaults, *tuned]
    scores = [outcome.score for outcome in both if outcome.score is not None]
    if not (defaults and tuned and scores):
        return None
    randoms = [outcome.random for outcome in both if outcome.random is not None]
    by_chance = statistics.fmean(randoms) if randoms else math.nan
    floor = min([*scores, by_chance] if randoms else scores)
    result = stats.compare(*([floor if x.score is None else x.score for x in side] for side in (defaults, tuned)))
    is_trifling = result.verdict == "b" and result.difference < LEAST_GAIN * (result.means[0] - by_chance)
    return dataclasses.replace(result, verdict="inconclusive") if is_trifling else result
