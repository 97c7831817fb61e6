"""A search from its first trial to its config file."""

import dataclasses
import hashlib
import importlib
import math
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from policygrad.errors import BadInput
from policygrad.experiments.executors import Executor
from policygrad.experiments.reuse import fingerprint, folder_for, same_data
from policygrad.experiments.trials import folder_name
from policygrad.experiments.tuning.conclusion import conclude
from policygrad.experiments.tuning.folder import SearchFolder, SearchState
from policygrad.experiments.tuning.proposals import Proposer
from policygrad.experiments.tuning.search import Tuner
from policygrad.experiments.tuning.space import Changes, rounded
from policygrad.training.planning.plan import Plan

# A slow start shows a slow machine, and adds to both of these. A search that was stopped gets the first back, for
# starting its workers again. The second is kept for the plot and for leaving.
RESTART_SECONDS, RESTART_PER_START = 10, 3
CLOSING_SECONDS, CLOSING_PER_START, MOST_CLOSING_SECONDS = 1.5, 0.8, 12
LEAVING_RAY_SECONDS = 2
# Runs are never shortened below these.
FEWEST_UPDATES, FEWEST_STEPS = 4, 2000


@dataclasses.dataclass(frozen=True)
class TuningRequest:
    plan_with: Callable[[Changes], Plan]
    """The plan of the user's settings with these changes."""
    given: Collection[str]
    """The settings that the user gave, which the config file repeats."""
    fixed: Collection[str]
    """Those that the search may not change. One of the `algo_args` is named like "algo_args.beta"."""
    preset: str | None
    minutes: float
    started: float
    """When the user asked, by `time.monotonic`."""


def tune(request: TuningRequest, out: Path | None, executor: Executor, show: Callable[..., None]) -> dict[str, Any]:
    """`show(seconds, total, remark)` is told how it goes."""
    proposer = Proposer(request.plan_with, request.fixed)
    base = proposer.base
    if not proposer.free_params(base) and not any(proposer.moves.values()):
        raise BadInput("Every setting that tune searches is fixed. Leave out those that it may change.")
    steps, seed = base.settings.steps, base.settings.seed
    experiment = hashlib.sha256(repr((fingerprint(base), seed, sorted(request.fixed))).encode()).hexdigest()[:6]
    path = out or folder_for(Path("runs", folder_name(f"tune-{base.task.name}-{experiment}")), base)
    fresh = SearchState(experiment=experiment, minutes=request.minutes, steps=steps)
    with SearchFolder.open(path, fresh, same_data(path, base)) as folder:
        if not folder.state.finished:
            _search(request, folder, proposer, executor, show)
        result = conclude(folder, base, request.given, request.preset)
        folder.save(finished=True)
    return result | {"seconds": time.monotonic() - request.started}


def _search(
    request: TuningRequest, folder: SearchFolder, proposer: Proposer, executor: Executor, show: Callable[..., None]
) -> None:
    total, start, settings = 60 * request.minutes, time.monotonic() - request.started, proposer.base.settings
    allowed = min(total - folder.state.seconds_spent + RESTART_SECONDS + RESTART_PER_START * start, total)
    closing = min(CLOSING_SECONDS + CLOSING_PER_START * start, MOST_CLOSING_SECONDS)
    deadline = request.started + allowed - closing - (LEAVING_RAY_SECONDS if executor.ray else 0)
    fewest_steps = max(FEWEST_UPDATES * settings.batch_size, FEWEST_STEPS)

    def tick() -> None:
        importlib.import_module("policygrad.report.tuning")  # slow, and better now than after the deadline
        doing = "judging the best against the defaults" if folder.verdict.candidates else "searching"
        seconds = total - closing - (deadline - time.monotonic())
        show(seconds, total, f"{len(folder.study.candidates)} candidates tried, {doing}")

    while True:
        may_shorten = "steps" not in request.fixed and folder.state.steps == settings.steps > fewest_steps
        pool, is_interrupted = executor.pool(settings.worker_count), False
        try:
            folder.state.slots = pool.slots
            affordable = (deadline - time.monotonic()) / folder.state.ample_rounds
            tuner = Tuner(folder, proposer, pool, deadline, 1.5 * affordable if may_shorten else math.inf)
            too_slow = tuner.run(tick)
        except KeyboardInterrupt:
            is_interrupted = True
            raise
        finally:
            pool.close(save=is_interrupted)
        tuner.remove_unfinished()
        if not (too_slow and may_shorten):
            return
        folder.start_over(max(int(rounded(settings.steps * affordable / too_slow)), fewest_steps))
