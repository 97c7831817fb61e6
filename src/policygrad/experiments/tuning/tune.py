"""A search from its first trial to its config file, in a folder of its own."""

import contextlib
import dataclasses
import hashlib
import importlib
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import filelock

from policygrad.errors import BadInput
from policygrad.experiments.executors import Executor
from policygrad.experiments.reuse import fingerprint, folder_for, same_data
from policygrad.experiments.trials import folder_name
from policygrad.experiments.tuning import record as records
from policygrad.experiments.tuning.conclusion import conclude
from policygrad.experiments.tuning.proposals import Proposer
from policygrad.experiments.tuning.record import Changes, Record
from policygrad.experiments.tuning.search import TRIALS, Search, run_path
from policygrad.runs import inputs
from policygrad.runs.files import writing
from policygrad.runs.folder import Busy, check_free
from policygrad.training.planning.plan import Plan

# A slow start shows a slow machine, and adds to both of these. A search that was stopped gets the first back, for
# starting its workers again. The second is kept for the plot and for leaving.
RESTART_SECONDS, RESTART_PER_START = 10, 3
CLOSING_SECONDS, CLOSING_PER_START, MOST_CLOSING_SECONDS = 1.5, 0.8, 12
LEAVING_RAY_SECONDS = 2


@dataclasses.dataclass(frozen=True)
class Request:
    plan_with: Callable[[Changes], Plan]
    """The plan of the user's settings with these changes."""
    given: Collection[str]
    """The settings that the user gave, which the config file repeats."""
    fixed: Collection[str]
    """Those of them that the search may not change."""
    preset: str | None
    minutes: float
    started: float
    """When the user asked, by `time.monotonic`."""


def tune(request: Request, out: Path | None, executor: Executor, show: Callable[..., None]) -> dict[str, Any]:
    """`show(seconds, total, remark)` is told how it goes."""
    base = request.plan_with({})
    facts = fingerprint(base), base.settings.seed, sorted(request.fixed)
    experiment = hashlib.sha256(repr(facts).encode()).hexdigest()[:6]
    folder = out or folder_for(Path("runs", folder_name(f"tune-{base.task.name}-{experiment}")), base)
    fresh = Record(experiment=experiment, minutes=request.minutes, steps=base.settings.steps)
    if not Proposer(fresh, base, request.plan_with, request.fixed).propose():
        raise BadInput("Every setting that tune searches is fixed. Leave out those that it may change.")
    with _owning(folder, fresh, same_data(folder, base)) as record:
        was_finished = record.finished
        proposer = Proposer(record, base, request.plan_with, request.fixed)
        if not was_finished:
            _search(request, record, folder, proposer, executor, show)
        result = conclude(record, folder, base, request.given, request.preset, is_new=not was_finished)
        record.finished = True
        record.save(folder)
    return result | {"seconds": time.monotonic() - request.started}


def _search(
    request: Request, record: Record, folder: Path, proposer: Proposer, executor: Executor, show: Callable[..., None]
) -> None:
    total, start = 60 * request.minutes, time.monotonic() - request.started
    allowed = min(total - record.seconds_spent + RESTART_SECONDS + RESTART_PER_START * start, total)
    closing = min(CLOSING_SECONDS + CLOSING_PER_START * start, MOST_CLOSING_SECONDS)
    closing += LEAVING_RAY_SECONDS if executor.ray else 0

    def tick() -> None:
        importlib.import_module("policygrad.report.tuning")  # slow, and better now than after the deadline
        doing = "searching" if record.challenger is None else "judging the best against the defaults"
        show(total - search.budget.left - closing, total, f"{len(record.outcomes())} candidates tried, {doing}")

    pool = executor.pool(proposer.plan(records.DEFAULTS).settings.worker_count)
    record.slots = pool.slots
    is_interrupted = False
    try:
        search = Search(record, folder, proposer, request.fixed, pool, request.started + allowed - closing)
        search.run(tick)
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        pool.close(save=is_interrupted)
    for journal in (folder / TRIALS).glob("*/inputs/*.jsonl"):  # the trials go, and what they read stays
        inputs.append(folder / "inputs" / journal.name, {**inputs.read(journal)})
    for job in record.jobs:
        if not job.outcome:
            shutil.rmtree(run_path(folder, record, job), ignore_errors=True)
    # A trial that was cut off stays on the record, and has its turn if the search is given more time.
    record.jobs = [job for job in record.jobs if job.outcome or job.stage != "verdict"]
    shutil.rmtree(folder / TRIALS, ignore_errors=True)


@contextlib.contextmanager
def _owning(folder: Path, fresh: Record, has_same_data: bool) -> Iterator[Record]:
    """The folder's record, which is `fresh` unless the same search began there before."""
    if not (folder / records.FILE).exists():
        check_free(folder)
        fresh.save(folder)
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    with writing(folder):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise Busy(f"Another process is searching in {folder}. Wait for it, or stop it first.") from None
    try:
        record = Record.load(folder)
        is_same = record.experiment == fresh.experiment and has_same_data
        if not is_same and not record.outcomes():  # it failed, and the user has mended that
            record = fresh
            for part in (TRIALS, "inputs"):
                shutil.rmtree(folder / part, ignore_errors=True)
        elif not is_same:
            raise BadInput(
                f"{folder} holds a search with another environment or other settings, and it is kept. "
                "Choose another --out."
            )
        if record.finished and fresh.minutes > record.minutes:
            _reopen(record, fresh.steps)
        if not record.finished and fresh.minutes != record.minutes:
            record.minutes, record.seconds_spent = fresh.minutes, 0
        yield record
    finally:
        lock.release()


def _reopen(record: Record, steps: int) -> None:
    """With more time the search goes on, and its winner is judged on new seeds."""
    record.finished, record.challenger, record.attempt = False, None, record.attempt + 1
    record.jobs = [job for job in record.jobs if job.stage != "verdict"]
    for job in record.jobs:
        if job.outcome and job.outcome.status == "too_slow":
            job.outcome = None
    if record.steps != steps:  # its runs had been shortened
        record.start_over(steps)
