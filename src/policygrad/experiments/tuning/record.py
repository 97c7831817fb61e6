"""Everything that a search knows. It is saved after each trial, so a killed search goes on from it."""

import math
import statistics
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from policygrad.runs.files import Damaged, read_json, write_atomically

FILE = "search.json"
DEFAULTS = 0
"""The number of the candidate that changes nothing."""

Stage = Literal["search", "rerun", "verdict"]
Changes = dict[str, Any]


class Advice(BaseModel):
    """A finding of the audit or the doctor."""

    id: str
    title: str
    cure: Changes
    is_fault: bool
    """It is a problem in the environment's code."""


class Outcome(BaseModel):
    status: Literal["finished", "pruned", "too_slow", "failed"]
    score: float | None = None
    """Of the greedy policy. Higher is better."""
    random: float | None = None
    levels: list[float | None] = []
    """The training score at each of the checkpoints."""
    seconds: float = 0.0
    """What a whole run takes once it is compiled."""
    setup_seconds: float = 0.0
    advice: list[Advice] = []
    error: str | None = None


class Candidate(BaseModel):
    changes: Changes
    why: str
    move: str | None = None
    """The bold move that it is, if it is one and nothing else."""


class Job(BaseModel):
    candidate: int
    stage: Stage
    seed: int
    outcome: Outcome | None = None


class Record(BaseModel):
    experiment: str
    """The fingerprint of the environment and of the user's settings."""
    minutes: float
    steps: int
    slots: int = 1
    """How many trials train at once."""
    seconds_spent: float = 0.0
    attempt: int = 1
    """It counts up when a finished search is given more time. Each attempt has its own seeds for the verdict."""
    seeds_used: int = 0
    candidates: list[Candidate] = [Candidate(changes={}, why="the defaults")]
    jobs: list[Job] = []
    challenger: int | None = None
    """The candidate that meets the defaults. Once it is named, the search proper is over."""
    finished: bool = False

    @classmethod
    def load(cls, folder: Path) -> "Record":
        try:
            return cls.model_validate(read_json(folder / FILE))
        except ValidationError:
            raise Damaged(f"{folder / FILE} is not the record of a search. Choose another --out.") from None

    def save(self, folder: Path) -> None:
        write_atomically(folder / FILE, self.model_dump_json().encode(), durable=True)

    def start_over(self, steps: int) -> None:
        self.steps, self.candidates, self.jobs, self.challenger = steps, self.candidates[:1], [], None

    def jobs_of(self, candidate: int, verdict: bool = False) -> list[Job]:
        """The verdict's jobs are kept apart, since they may choose nothing."""
        return [job for job in self.jobs if job.candidate == candidate and (job.stage == "verdict") == verdict]

    def outcomes(self, verdict: bool = False) -> dict[int, list[Outcome]]:
        """By candidate."""
        found: dict[int, list[Outcome]] = {}
        for job in self.jobs:
            if job.outcome and (job.stage == "verdict") == verdict:
                found.setdefault(job.candidate, []).append(job.outcome)
        return found

    def ranking(self) -> list[int]:
        """The candidates with a score, best first.

        Each mean is drawn towards the typical one, so one lucky run counts for less than several good ones.
        Ties go to the faster learner.
        """
        outcomes = {number: each for number, each in self.outcomes().items() if any(x.score is not None for x in each)}
        if not outcomes:
            return []
        worst = min(x.score for each in outcomes.values() for x in each if x.score is not None)
        scores = {
            number: [worst if x.score is None else x.score for x in each if x.status != "too_slow"]
            for number, each in outcomes.items()
        }
        typical = statistics.median(map(statistics.fmean, scores.values()))

        def merit(number: int) -> tuple[float, float]:
            lead = sum(score - typical for score in scores[number]) / (len(scores[number]) + 1)
            levels = [level for outcome in outcomes[number] for level in outcome.levels if level is not None]
            return lead, statistics.fmean(levels) if levels else -math.inf

        return sorted(outcomes, key=merit, reverse=True)
