"""Several seeds of one setting as batched programs, which is how a GPU is kept busy."""

import contextlib
import functools
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.collect.compiled import CompiledRunner, collect, draw_seeds
from policygrad.collect.runner import Collected
from policygrad.compilation.program import Program
from policygrad.envs.adapters.jax_vector import JaxEnvs
from policygrad.envs.records import recording
from policygrad.errors import RunFailed
from policygrad.runs.checkpoints import latest_checkpoint
from policygrad.runs.folder import RunFolder
from policygrad.training import loop
from policygrad.training.auditing import audit_runs
from policygrad.training.planning.plan import Plan
from policygrad.training.scoring.final_scores import rehearse
from policygrad.training.signals import Signals
from policygrad.training.trainer import Trainer


def train_together(runs: Sequence[RunFolder], plans: Sequence[Plan]) -> None:
    """Each run keeps its own folder and checkpoints. One that ends or fails rides along, and is no longer recorded."""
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
        assert isinstance(trainers[0].runner, CompiledRunner)
        programs = trainers[0].runner.program(_collect_seeds), Program(_learn_seeds, trainers[0].algorithm)
        started, failed = time.perf_counter(), set()
        try:
            while live := [trainer for trainer in trainers if not trainer.stop_reason and trainer not in failed]:
                # A live seed stands in for one that has ended, so that the shapes stay the same.
                results = _attempt(live + live[:1] * (len(trainers) - len(live)), *programs)
                for trainer, result in zip(live, results):
                    try:
                        with loop.saving_on_failure(trainer, signals):
                            outcome = trainer.review(*result)
                            signals.hold()
                            trainer.accept(outcome)
                    except RunFailed:
                        failed.add(trainer)
                    signals.release()
        except KeyboardInterrupt:
            for trainer in trainers:
                trainer.saver.save()
            raise
        seconds = time.perf_counter() - started - sum(program.compile_seconds for program in programs)
        for trainer in (trainer for trainer in trainers if trainer not in failed):
            with contextlib.suppress(RunFailed), loop.saving_on_failure(trainer, signals):
                loop.finish(trainer, signals, time.perf_counter() - seconds)


def _attempt(trainers: Sequence[Trainer], collect_seeds: Program, learn_seeds: Program) -> list[tuple[Any, ...]]:
    noises, rngs = zip(*(trainer.draw() for trainer in trainers))
    agents = _stack([trainer.progress.state.agent for trainer in trainers])
    runner_states = _stack([trainer.progress.runner_state for trainer in trainers])
    stacked = collect_seeds(agents, runner_states, _stack(noises), _stack(list(map(draw_seeds, noises, rngs))))
    collected = [Collected(rollout, state, {}) for rollout, state in _unstack(stacked)]
    samples = _stack([trainer.sample(own, rng) for trainer, own, rng in zip(trainers, collected, rngs)])
    states = _stack([trainer.state_for(own) for trainer, own in zip(trainers, collected)])
    learned = learn_seeds(states, stacked[0], samples, _stack([trainer.hyperparams() for trainer in trainers]))
    return [(own, state, report) for own, (state, report) in zip(collected, _unstack(learned))]


def _collect_seeds(algorithm: Algorithm, copies: JaxEnvs, *stacked: Any) -> Any:
    return jax.vmap(functools.partial(collect, algorithm, copies))(*stacked)


def _learn_seeds(algorithm: Algorithm, *stacked: Any) -> Any:
    return jax.vmap(algorithm.learn)(*stacked)


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _unstack(tree: Any) -> list[Any]:
    leaves, structure = jax.tree.flatten(jax.device_get(tree))
    return [jax.tree.unflatten(structure, rows) for rows in zip(*leaves)]
