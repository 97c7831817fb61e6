"""How the time is shared out, by what the trials so far have cost."""

import math
import statistics
import time

from policygrad import stats
from policygrad.experiments.tuning.record import DEFAULTS, Outcome, Record

VERDICT_SHARE, RERUN_SHARE = 0.3, 0.2
MOST_VERDICT_SEEDS = 10
SLOWEST = 6  # times the defaults' cost
MARGIN, HANDOVER_SECONDS = 1.15, 0.15
# In runs of the defaults: a search that is worth its name, and one so small that reruns would starve it.
AMPLE_RUNS, SCANT_RUNS = 30, 16


def ample_rounds(slots: int) -> float:
    """The runs per worker of a proper search. On a cluster too, later trials must learn from earlier ones."""
    return max(AMPLE_RUNS / slots, 8)


class Budget:
    def __init__(self, record: Record, slots: int, deadline: float) -> None:
        """No trial goes on past the `deadline`, which is a reading of `time.monotonic`."""
        self._record, self._slots, self._deadline = record, slots, deadline

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def cost(self, candidate: int) -> float:
        """The seconds of one more run. Until a candidate has run, the others stand in for it."""
        finished = self._finished()
        recent = (self._finished(candidate) or finished)[-3:]
        if not recent:
            return 0.0
        # Some tasks compile anew in every run.
        setup = min(outcome.setup_seconds for outcome in finished) if len(finished) > self._slots else 0
        return MARGIN * (statistics.fmean(outcome.seconds for outcome in recent) + setup) + HANDOVER_SECONDS

    def for_verdict(self, challenger: int, least: bool = False) -> float:
        """The seconds to keep for it: its usual share, or with `least` enough for any verdict at all."""
        own, other = self.cost(challenger), self.cost(DEFAULTS)
        affordable = int(VERDICT_SHARE * self._total * self._slots / max(own + other, 1e-3))
        seeds = stats.MIN_SEEDS if least else min(max(affordable, stats.MIN_SEEDS), MOST_VERDICT_SEEDS)
        begun = len(self._record.jobs_of(DEFAULTS, verdict=True))
        work = seeds * own + max(seeds - begun, 0) * other
        # Another worker finds the program in the cache, which takes a fraction of the time.
        compiling = min((outcome.setup_seconds for outcome in self._finished(challenger)), default=0)
        return max(work / self._slots + max(own, other) / 2, own, other) + compiling / 5

    @property
    def for_new_candidate(self) -> float:
        """It may have to compile, which holds up one worker of several."""
        setups = [first.setup_seconds for first, *_ in self._record.outcomes().values()]
        return self.cost(DEFAULTS) + (statistics.median(setups) / self._slots if setups else 0)

    @property
    def for_reruns(self) -> float:
        spare = self._total - SCANT_RUNS * self.cost(DEFAULTS) / self._slots
        return min(max(spare, 0), RERUN_SHARE * self._total)

    @property
    def longest_judgeable(self) -> float:
        """The cost of the defaults at which there is time for one round of trials and the least verdict."""
        return self.left / (MARGIN * (1 + math.ceil(2 * stats.MIN_SEEDS / self._slots)))

    @property
    def ample_cost(self) -> float:
        """The cost of the defaults at which there is time for a proper search."""
        return self.left / ample_rounds(self._slots)

    @property
    def longest_candidate(self) -> float:
        """A slower one could not be judged in time, or would crowd out the rest."""
        if not (usual := self.cost(DEFAULTS)):
            return self.longest_judgeable
        rounds = stats.MIN_SEEDS / self._slots
        judgeable = (self.left - rounds * usual) / (MARGIN * (1 + math.ceil(rounds)))
        leaders = (1.5 * self.cost(leader) for leader in self._record.ranking()[:1])
        return max(min(judgeable, max(SLOWEST * usual, self._total / 10, *leaders)), 1.5 * usual)

    @property
    def _total(self) -> float:
        return 60 * self._record.minutes

    def _finished(self, candidate: int | None = None) -> list[Outcome]:
        outcomes = (job.outcome for job in self._record.jobs if candidate in (None, job.candidate))
        return [outcome for outcome in outcomes if outcome and outcome.status == "finished"]
