"""Where trials run: in local processes, as one batched program, or on a Ray cluster."""

import dataclasses
import itertools
import os
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from policygrad import runtime
from policygrad.errors import RunFailed
from policygrad.experiments.trials import Trial
from policygrad.processes import Child
from policygrad.training.plan import Plan

SAVE_SECONDS = 20


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclasses.dataclass
class Executor:
    jobs: int | None = None
    """Local processes; one per core by default."""
    ray: str | None = None
    batched: bool | None = None
    """Whether the seeds of a compiled task run as one program; by default they do on a GPU."""
    on_progress: Callable[[int, int], None] = lambda done, total: None

    def run(self, trials: Sequence[Trial]) -> None:
        """Finish whatever is unfinished. A trial that fails says so in its own folder, and stops no other."""
        todo = [trial for trial in trials if not trial.finished]
        for trial in todo:
            with trial.run.locked():  # which refuses if another command is training it
                pass
        self.on_progress(len(trials) - len(todo), len(trials))
        for done, _ in enumerate(self._finishing(todo) if todo else (), start=len(trials) - len(todo) + 1):
            self.on_progress(done, len(trials))

    def _finishing(self, trials: list[Trial]) -> Iterator[Trial]:
        if self.ray:
            from policygrad.experiments.cluster import on_ray

            return on_ray(trials, self.ray)
        batched = runtime.has_accelerator() if self.batched is None else self.batched
        if batched and all(trial.run.info["backend"] == "compiled" for trial in trials):
            return _batched(trials)
        jobs = self.jobs or max(1, cores() // max(1, trials[0].run.settings.workers))
        return _in_processes(trials, min(jobs, len(trials)))


class _Runner:
    def execute(self, trial: Trial) -> None:
        trial.execute()


def _in_processes(trials: list[Trial], jobs: int) -> Iterator[Trial]:
    """Each process takes one trial after another, so it compiles once."""
    idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
    children, stopping = [], False

    def spawn() -> None:
        children.append(Child(_Runner))
        idle.put(children[-1])

    def execute(trial: Trial) -> Trial:
        child = idle.get()
        child.send("execute", trial)
        try:
            child.receive()
            idle.put(child)
        except RunFailed as error:
            if not stopping:
                trial.fail(f"The process that trained it failed: {error}")
                child.close()
                spawn()
        return trial

    threads = ThreadPoolExecutor(jobs)
    try:
        for _ in range(jobs):
            spawn()
        for future in as_completed([threads.submit(execute, trial) for trial in trials]):
            yield future.result()
    finally:
        stopping = True
        threads.shutdown(wait=False, cancel_futures=True)
        for child in children:
            child.terminate()  # one that is still training saves a checkpoint
        for child in children:
            child.close(SAVE_SECONDS)


def _batched(trials: list[Trial]) -> Iterator[Trial]:
    from policygrad.training.batched import train_together

    for _, members in itertools.groupby(trials, key=lambda trial: trial.path.parent):
        seeds = list(members)
        runs = [trial.run for trial in seeds]
        plan = Plan.resumed(runs[0], seeds[0].source, {}, seeds[0].named_code)
        train_together(runs, [dataclasses.replace(plan, settings=run.settings) for run in runs])
        for trial in seeds:
            if not trial.run.summary:
                trial.fail("It failed before its first step.")
            trial.draw()
            yield trial
