"""Which run comes next: first new candidates, then reruns of the best, then the verdict."""

from collections.abc import Sequence

from policygrad import stats
from policygrad.experiments.tuning.budget import MARGIN, MOST_VERDICT_SEEDS, Budget
from policygrad.experiments.tuning.proposals import Proposer
from policygrad.experiments.tuning.record import DEFAULTS, Job, Record, Stage

FINALISTS, MOST_RERUNS = 4, 8
# By this many candidates, new ones are bred from the leader.
BREEDING_FROM = 8
# The search's seeds count up from the user's. Each attempt's verdict has a block of its own, far above them.
VERDICT_SEEDS = 1_000_000


class Schedule:
    def __init__(self, record: Record, budget: Budget, proposer: Proposer) -> None:
        self._record, self._budget, self._proposer = record, budget, proposer
        self._has_ideas = True

    def next_job(self, running: Sequence[Job]) -> Job | None:
        """It is added to the record. None if a free worker has nothing to do for now."""
        record, budget = self._record, self._budget
        if interrupted := [job for job in record.jobs if not job.outcome and job not in running]:
            return interrupted[0]
        if record.challenger is not None:
            return self._of_verdict(record.challenger)
        if not record.jobs_of(DEFAULTS):
            return self._add(DEFAULTS, "search")

        ranking = record.ranking() or [DEFAULTS]
        rivals = [number for number in ranking if number != DEFAULTS]
        # While the defaults lead, time is better spent on finding a rival than on a sharper verdict.
        spare = budget.left - budget.for_verdict((rivals or ranking)[0], least=ranking[0] == DEFAULTS)
        has_no_rival = not rivals and all(job.candidate == DEFAULTS for job in running)
        may_search = has_no_rival or spare > budget.for_reruns + budget.for_new_candidate
        job = self._of_search(ranking[0]) if may_search else None
        return job or self._rerun(rivals, spare) or self._towards_verdict(rivals, running)

    def _of_search(self, leader: int) -> Job | None:
        record = self._record
        is_breeding = len(record.candidates) > BREEDING_FROM and not record.candidates[-1].move
        if is_breeding and len(record.jobs_of(leader)) == 1:  # its lead had better not be luck
            return self._add(leader, "rerun")
        if not (candidate := self._has_ideas and self._proposer.propose()):
            self._has_ideas = False
            return None
        record.candidates.append(candidate)
        return self._add(len(record.candidates) - 1, "search")

    def _rerun(self, rivals: Sequence[int], spare: float) -> Job | None:
        """The finalist with the fewest runs. Halfway through, their number is halved."""
        finalists = rivals[: FINALISTS if spare > self._budget.for_reruns / 2 else FINALISTS // 2]
        runs = {number: len(self._record.jobs_of(number)) for number in finalists if self._budget.cost(number) < spare}
        if len(rivals) < 2 or not runs or min(runs.values()) > MOST_RERUNS:
            return None
        return self._add(min(runs, key=runs.__getitem__), "rerun")

    def _towards_verdict(self, rivals: Sequence[int], running: Sequence[Job]) -> Job | None:
        """Name the challenger, once the last trials are in or can no longer be waited for."""
        record, budget = self._record, self._budget
        is_urgent = rivals and budget.for_verdict(rivals[0], least=True) > budget.left
        if any(job.stage != "verdict" for job in running) and not is_urgent:
            # The defaults' part of the verdict is the same whoever wins, so it fills the gap.
            is_wanted = len(record.jobs_of(DEFAULTS, verdict=True)) < stats.MIN_SEEDS and DEFAULTS in record.ranking()
            return self._add(DEFAULTS, "verdict") if is_wanted else None
        if not rivals:
            return None
        # The estimate has a margin, so a leader that only just misses it is still judged.
        fits = (x for x in rivals[:FINALISTS] if budget.for_verdict(x, least=True) < MARGIN * budget.left)
        record.challenger = next(fits, rivals[0])
        return self._of_verdict(record.challenger)

    def _of_verdict(self, challenger: int) -> Job | None:
        """Time alone decides how many seeds there are, never their scores."""
        counts = {side: len(self._record.jobs_of(side, verdict=True)) for side in (challenger, DEFAULTS)}
        side = min(counts, key=counts.__getitem__)
        fits = counts[side] < MOST_VERDICT_SEEDS and self._budget.cost(side) < self._budget.left
        return self._add(side, "verdict") if fits or counts[side] < stats.MIN_SEEDS else None

    def _add(self, candidate: int, stage: Stage) -> Job:
        record, first_seed = self._record, self._proposer.plan(DEFAULTS).settings.seed
        if stage == "verdict":
            offset = VERDICT_SEEDS * record.attempt + len(record.jobs_of(candidate, verdict=True))
        else:
            offset, record.seeds_used = record.seeds_used, record.seeds_used + 1
        record.jobs.append(Job(candidate=candidate, stage=stage, seed=(first_seed + offset) % 2**63))
        return record.jobs[-1]
