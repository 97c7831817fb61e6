"""The two ways of making updates: all on the device, many in a call, or one at a time through the host."""

import dataclasses
import time
from collections.abc import Callable
from typing import NoReturn, Protocol

import jax
import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.buffers.replay import Replay, Transitions
from policygrad.algorithms.hyperparams import Schedules
from policygrad.algorithms.parts.novelty import Novelty
from policygrad.algorithms.parts.novelty_schedule import is_over
from policygrad.algorithms.state import TrainState
from policygrad.arrays import Array, Arrays
from policygrad.collect.compiled import CompiledRunner
from policygrad.collect.runner import Runner
from policygrad.compilation.program import Program
from policygrad.errors import NonFiniteUpdate
from policygrad.rollout import Rollout
from policygrad.settings import Settings
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import VECTOR
from policygrad.training import seeding, train_step
from policygrad.training.checkpointing.progress import Attempt, Progress, UpdateRecord
from policygrad.training.planning.plan import Plan
from policygrad.training.starting import warm_start
from policygrad.training.train_step import Carry, Report, RunConstants, Scalars, Setup, counters_for
from policygrad.training.update_metrics import BatchSummary, some_observations, steps_in

# How long one call may take, since Ctrl-C, checkpoints and the progress bar wait for its end.
CALL_SECONDS = 0.25


class Updater(Protocol):
    @property
    def compile_seconds(self) -> float: ...

    def attempt(self, progress: Progress, until: int) -> Attempt:
        """At least one update, and none after the one that reaches the step `until`. It leaves `progress` as it is."""


def updater_for(plan: Plan, runner: Runner, replay: Replay | None) -> Updater:
    """Learning is in float32, and JAX cannot reliably trace that into one program with a 64-bit environment."""
    if isinstance(runner, CompiledRunner) and replay is None and not runner.envs.x64:
        return DeviceUpdater(plan, runner)
    return HostUpdater(plan, runner, replay)


class DeviceUpdater:
    """For a compiled environment and no replay. The state stays on the device, and only reports come back."""

    def __init__(self, plan: Plan, runner: CompiledRunner) -> None:
        self.setup = Setup(plan.algorithm, runner.envs, plan.settings.rollout_steps)
        self._plan, self._runner, self._constants = plan, runner, _Constants(plan.settings)
        self._train = Program(train_step.train_steps, self.setup)
        self._look = Program(train_step.next_rollout, self.setup)
        self._pace = Pace(plan.settings)

    @property
    def compile_seconds(self) -> float:
        return self._train.compile_seconds + self._look.compile_seconds

    def attempt(self, progress: Progress, until: int) -> Attempt:
        carry, constants = self.inputs(progress)

        def train(most_updates: int) -> tuple[Carry, Report, Arrays]:
            counters = counters_for(progress.updates, progress.steps, most_updates, until - progress.steps)
            after, reports, examples = self._train(carry, constants, jax.device_put(counters))
            return after, jax.device_get(reports), examples

        started = time.perf_counter() - self.compile_seconds
        after, reports, examples = train(self._pace.updates)
        made, sound = int(np.count_nonzero(reports.steps)), int(reports.is_sound.sum())
        self._pace.measured(made, time.perf_counter() - self.compile_seconds - started)
        if not sound:
            self.fail(progress)
        if sound < made:  # Keep those before it. The next attempt begins with the one that fails.
            after, reports, examples = train(sound)
        return Attempt(records_of(reports), after.state, after.env_state, examples)

    def inputs(self, progress: Progress) -> tuple[Carry, RunConstants]:
        state = _starting_state(self._plan, progress, lambda: self._next_rollout(progress))
        return Carry(state, progress.env_state), self._constants.of(progress)

    def fail(self, progress: Progress) -> NoReturn:
        """Say why the next update is not sound."""
        self._runner.check(self._next_rollout(progress), progress.steps)
        raise _not_finite(self._plan, progress)

    def _next_rollout(self, progress: Progress) -> Rollout:
        carry, counters = Carry(progress.state, progress.env_state), counters_for(progress.updates, progress.steps)
        return jax.device_get(self._look(carry, self._constants.of(progress), counters))


class HostUpdater:
    """For Python environments, for a replay, which the host holds, and for 64-bit environments."""

    def __init__(self, plan: Plan, runner: Runner, replay: Replay | None) -> None:
        self._plan, self._runner, self._replay = plan, runner, replay
        self._learner, self._constants = Learner(plan.algorithm), _Constants(plan.settings)

    @property
    def compile_seconds(self) -> float:
        return self._runner.compile_seconds + self._learner.program.compile_seconds

    def attempt(self, progress: Progress, until: int) -> Attempt:
        plan, runner, algorithm, settings = self._plan, self._runner, self._plan.algorithm, self._plan.settings
        constants, rng = self._constants.of(progress), seeding.generator(settings, seeding.UPDATE, progress.updates)
        hyper = jax.tree.map(np.asarray, constants.schedules).at(np.float32(progress.steps))
        noise = algorithm.noise(rng, settings.rollout_steps, settings.num_envs, hyper)
        with plan.task.reads:
            rollout, env_state, tally = runner.collect(progress.state.agent, progress.env_state, noise, rng)
        runner.check(rollout, progress.steps)
        replayed = None
        if self._replay:
            self._replay.add(rollout, progress.steps)
            replayed = self._replay.sample(rng)

        state = _starting_state(plan, progress, lambda: rollout)
        counters = counters_for(progress.updates, progress.steps)
        state, metrics, series = self._learner.learn(state, rollout, replayed, constants, counters)
        if not metrics.pop("finite"):
            raise _not_finite(plan, progress)

        statistics = {} if settings.normalize_observations else jax.tree.map(np.asarray, state.agent.statistics)
        metrics |= BatchSummary.of(algorithm, rollout, np.asarray(series, np.float64), statistics).to_metrics()
        examples = some_observations(rollout, plan.task.observations)
        examples |= {VECTOR: examples[VECTOR] + runner.origin} if VECTOR in examples else {}
        return Attempt([UpdateRecord(int(steps_in(rollout, algorithm)), metrics, tally)], state, env_state, examples)


class Learner:
    """`learn_step`, compiled for each shape of rollout that it meets."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, self._has_begun = algorithm, False
        self.program = Program(train_step.learn_step, algorithm)

    def learn(
        self,
        state: TrainState,
        rollout: Rollout,
        replayed: Transitions | None,
        constants: RunConstants,
        counters: Array,
    ) -> tuple[TrainState, dict[str, float | None], Array]:
        if not self._has_begun and Novelty() in self._algorithm.parts and is_over(state.own["search"], rollout.rewards):
            # Most runs never search, and that part takes a quarter of the time to compile.
            parts = tuple(part for part in self._algorithm.parts if part != Novelty())
            self.program = Program(train_step.learn_step, dataclasses.replace(self._algorithm, parts=parts))
            state = state.with_own(search=np.zeros_like(state.own["search"]))
        self._has_begun = True
        rollout = rollout._replace(rewards=np.asarray(rollout.rewards, np.float32))
        slots = len(next(iter(rollout.final_inputs.values())))
        variant = len(rollout.rewards), slots, MASK in rollout.inputs, replayed and MASK in replayed.inputs
        state, metrics, series = self.program(state, rollout, replayed, constants, counters, variant=variant)
        return state, _named(metrics), series


class Pace:
    """How many updates fit into one call. The first call makes one, so that a run has a checkpoint at once."""

    def __init__(self, settings: Settings) -> None:
        self.updates, self._seconds = 1, min(CALL_SECONDS, settings.checkpoint_seconds)

    def measured(self, updates: int, seconds: float) -> None:
        self.updates = int(np.clip(self._seconds * updates / max(seconds, 1e-6), 1, train_step.MOST_UPDATES))


def records_of(reports: Report) -> list[UpdateRecord]:
    """Of the updates that were made."""
    (columns, tree), records = jax.tree.flatten(reports), []
    for update in range(np.count_nonzero(reports.steps)):
        report = jax.tree.unflatten(tree, [column[update] for column in columns])
        metrics = _named(report.metrics) | report.batch.to_metrics()
        records.append(UpdateRecord(int(report.steps), metrics, report.episodes.to_tally()))
    return records


class _Constants:
    """A run's constants, put on the device once. They are known only after any demonstrations."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._constants: RunConstants | None = None

    def of(self, progress: Progress) -> RunConstants:
        if self._constants is None:
            schedules = Schedules.of(self._settings, progress.demonstrated)
            self._constants = jax.device_put(RunConstants(seeding.run_seed(self._settings), schedules))
        return self._constants


def _named(scalars: Scalars) -> dict[str, float | None]:
    """Through text, a float32 becomes the shortest number that stands for it, so that 0.001 is logged as 0.001."""
    return dict(zip(scalars.names, map(float, np.asarray(scalars.values).astype(str).tolist())))


def _starting_state(plan: Plan, progress: Progress, first_rollout: Callable[[], Rollout]) -> TrainState:
    state = progress.state
    if progress.updates or not plan.settings.start_from:
        return state
    return state._replace(agent=warm_start.with_new_statistics(state.agent, plan.task.observations, first_rollout))


def _not_finite(plan: Plan, progress: Progress) -> NonFiniteUpdate:
    own_code = "Check that your own code cannot give NaN. " if plan.algorithm.identity else ""
    return NonFiniteUpdate(
        f"Update {progress.updates + 1} on {plan.task.name}, at step {progress.steps:,}, gave numbers that are not "
        f"finite, and was dropped. {own_code}Lower the learning rates, and keep the normalisers on."
    )
