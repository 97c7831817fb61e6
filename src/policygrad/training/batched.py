"""Several seeds of one setting as one program, a `vmap` of the same training step. That keeps a GPU busy."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from policygrad.compilation.program import Program
from policygrad.envs.records import recording
from policygrad.errors import RunFailed
from policygrad.runs.checkpoints import latest_checkpoint
from policygrad.runs.folder import RunFolder
from policygrad.training import loop
from policygrad.training.auditing import audit_runs
from policygrad.training.checkpointing.progress import Attempt
from policygrad.training.planning.plan import Plan
from policygrad.training.scoring.final_scores import rehearse
from policygrad.training.signals import Signals
from policygrad.training.train_step import counters_for, train_seeds
from policygrad.training.trainer import Trainer
from policygrad.training.updaters import DeviceUpdater, Pace, records_of


def train_together(runs: Sequence[RunFolder], plans: Sequence[Plan]) -> None:
    """Each run keeps its own folder and checkpoints. One that fails stops no other."""
    with contextlib.ExitStack() as stack:
        audit_runs(plans[0], runs)
        rehearsed = rehearse(plans[0])
        signals, trainers = stack.enter_context(Signals()), []
        for run, plan in zip(runs, plans):
            stack.enter_context(run.locked())
            stack.enter_context(recording(run, plan.task, plan.held_out))
            trainers.append(stack.enter_context(Trainer.open(run, plan, latest_checkpoint(run.path, set_aside=True))))
            trainers[-1].take_up(rehearsed if run is runs[0] else 0)
            trainers[-1].imitate_if_due()
        seeds, started, failed = _Seeds(trainers), time.perf_counter(), set()
        try:
            while live := {each for each in trainers if not each.stop_reason and each not in failed}:
                for trainer, attempt in seeds.attempt(live).items():
                    try:
                        with loop.saving_on_failure(trainer, signals):
                            loop.keep(trainer, attempt or _updater(trainer).fail(trainer.progress), signals)
                    except RunFailed:
                        failed.add(trainer)
                        signals.release()
        except KeyboardInterrupt:
            for trainer in trainers:
                trainer.saver.save()
            raise
        seconds = time.perf_counter() - started - seeds.compile_seconds
        for trainer in (trainer for trainer in trainers if trainer not in failed):
            with contextlib.suppress(RunFailed), loop.saving_on_failure(trainer, signals):
                loop.finish(trainer, signals, time.perf_counter() - seconds)


class _Seeds:
    """The runs' states, stacked on the device."""

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        setup, self._trainers = _updater(trainers[0]).setup, trainers
        self._train, self._row = Program(train_seeds, setup), Program(_row)
        inputs = [_updater(trainer).inputs(trainer.progress) for trainer in trainers]
        self._carries, self._constants = jax.tree.map(lambda *leaves: np.stack(leaves), *inputs)
        self._pace = Pace(trainers[0].settings)

    @property
    def compile_seconds(self) -> float:
        return self._train.compile_seconds + self._row.compile_seconds

    def attempt(self, live: set[Trainer]) -> dict[Trainer, Attempt | None]:
        """None for a run whose next update is not sound."""
        started = time.perf_counter() - self.compile_seconds
        carries, reports, examples = self._call([self._pace.updates * (each in live) for each in self._trainers])
        made, sound = np.count_nonzero(reports.steps, axis=1), reports.is_sound.sum(axis=1)
        self._pace.measured(made.max(), time.perf_counter() - self.compile_seconds - started)
        if (sound < made).any():
            carries, reports, examples = self._call(sound.tolist())
        self._carries = carries

        def attempt_of(index: int) -> Attempt:
            carry, own_examples = self._row((carries, examples), np.int32(index))
            return Attempt(records_of(_row(reports, index)), carry.state, carry.env_state, own_examples)

        return {each: attempt_of(i) if sound[i] else None for i, each in enumerate(self._trainers) if each in live}

    def _call(self, most_updates: list[int]) -> Any:
        counters = [
            counters_for(each.progress.updates, each.progress.steps, most, each.next_pause - each.progress.steps)
            for each, most in zip(self._trainers, most_updates)
        ]
        carries, reports, examples = self._train(self._carries, self._constants, np.array(counters))
        return carries, jax.device_get(reports), examples


def _updater(trainer: Trainer) -> DeviceUpdater:
    assert isinstance(trainer.updater, DeviceUpdater)
    return trainer.updater


def _row(stacked: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], stacked)
