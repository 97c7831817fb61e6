"""Several seeds of one setting as one compiled program, which is how a GPU is kept busy."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from policygrad.envs.task import Task
from policygrad.errors import RunFailed
from policygrad.runs.checkpoints import latest_checkpoint
from policygrad.runs.folder import RunFolder
from policygrad.training import loop, programs
from policygrad.training.backends import Compiled, Outcome
from policygrad.training.signals import Signals
from policygrad.training.trainer import Trainer


def train_together(runs: Sequence[RunFolder], task: Task) -> None:
    """Each run keeps its own folder and checkpoints. One that ends or fails rides along, and is no longer recorded."""
    with contextlib.ExitStack() as stack:
        signals, trainers = stack.enter_context(Signals()), []
        for run in runs:
            stack.enter_context(run.locked())
            saved = latest_checkpoint(run.path, set_aside=True)
            trainers.append(stack.enter_context(Trainer.open(run, task, run.settings, saved)))
        first, failed = trainers[0], set()
        assert isinstance(first.backend, Compiled)
        program = programs.Program(programs.collect_and_learn_seeds, first.recipe, first.backend.collector)
        state = _stack([trainer.progress.arrays[:2] for trainer in trainers])
        started = time.perf_counter()
        try:
            while live := [i for i, trainer in enumerate(trainers) if not trainer.stop_reason and i not in failed]:
                outcomes = program(*state, *_stack([trainer.inputs() for trainer in trainers]))
                state, (leaves, tree) = outcomes[:2], jax.tree.flatten(jax.device_get(outcomes))
                for i in live:
                    try:
                        with loop.saving_on_failure(trainers[i], signals):
                            signals.hold()
                            trainers[i].accept(Outcome(*jax.tree.unflatten(tree, [leaf[i] for leaf in leaves])))
                    except RunFailed:
                        failed.add(i)
                    signals.release()
        except KeyboardInterrupt:
            for trainer in trainers:
                trainer.save()
            raise
        seconds = time.perf_counter() - started - program.compile_seconds
        for trainer in (trainer for i, trainer in enumerate(trainers) if i not in failed):
            with contextlib.suppress(RunFailed), loop.saving_on_failure(trainer, signals):
                loop.finish(trainer, signals, time.perf_counter() - seconds)


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
