"""Training as pure functions: one update of a compiled environment, many in one call, and many seeds of that."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.algorithms.around_update import learn
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.buffers.replay import Transitions
from policygrad.algorithms.hyperparams import Hyperparams, Schedules
from policygrad.algorithms.state import TrainState
from policygrad.arrays import Array, Arrays
from policygrad.collect.compiled import CompiledState, collect, has_no_legal_action, seeds_shape
from policygrad.envs.adapters.jax_vector import JaxEnvs
from policygrad.metrics.device_episodes import TallyTable
from policygrad.rollout import Rollout
from policygrad.training.seeding import DeviceGenerator
from policygrad.training.update_metrics import BatchSummary, some_observations, steps_in

MOST_UPDATES = 128
# A run's steps may not fit into 32 bits, so they travel as two numbers: multiples of this, and the rest.
STEP_UNIT = 2**20


@dataclass(frozen=True)
class Setup:
    """What shapes the program."""

    algorithm: Algorithm
    envs: JaxEnvs
    rollout_steps: int


class RunConstants(NamedTuple):
    seed: Array
    schedules: Schedules


class Carry(NamedTuple):
    """All that changes from one update to the next."""

    state: TrainState
    env_state: CompiledState


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scalars:
    """Named numbers along the last axis of one array, which leaves a compiled program faster than many."""

    values: Array
    names: tuple[str, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, numbers: Arrays) -> "Scalars":
        return cls(jnp.array(list(numbers.values()), jnp.float32), tuple(numbers))


class Report(NamedTuple):
    """What the host learns of an update. Its size does not depend on the number of environments."""

    steps: Array
    is_sound: Array
    metrics: Scalars
    batch: BatchSummary
    episodes: TallyTable


class Counters(NamedTuple):
    """Where a run stands, and how far one call may take it."""

    update: Array | int
    step_units: Array | int
    step_rest: Array | int
    most_updates: Array | int
    enough_steps: Array | int


class _Loop(NamedTuple):
    updates: Array
    steps: Array
    carry: Carry
    reports: Report
    examples: Arrays


def train_step(setup: Setup, carry: Carry, rng: DeviceGenerator, hyper: Hyperparams) -> tuple[Carry, Report, Arrays]:
    """Collect a rollout and learn from it. Also gives a few of its observations."""
    algorithm, (rollout, env_state, episodes) = setup.algorithm, _collect(setup, carry, rng, hyper)
    state, metrics, series = learn(algorithm, carry.state, rollout, None, rng.key(), hyper)
    is_sound = metrics.pop("finite") & ~has_no_legal_action(rollout).any()
    batch = BatchSummary.of(algorithm, rollout, series, state.agent.statistics)
    report = Report(jnp.int32(steps_in(rollout, algorithm)), is_sound, Scalars.of(metrics), batch, episodes)
    return Carry(state, env_state), report, some_observations(rollout, algorithm.network.observations)


def train_steps(setup: Setup, carry: Carry, constants: RunConstants, packed: Array) -> tuple[Carry, Report, Arrays]:
    """Repeat `train_step` as far as `Counters(*packed)` allows, or up to an update that is not sound.

    The reports are stacked, and those of updates that were not made have 0 steps. How a run is cut into calls has no
    effect on its results.
    """
    counters = Counters(*packed)

    @jax.jit  # so that finding its shapes and running it trace it once
    def one_update(carry: Carry, done: Array, steps: Array) -> tuple[Carry, Report, Arrays]:
        return train_step(setup, carry, *_randomness_and_hyperparams(constants, counters, done, steps))

    def goes_on(loop: _Loop) -> Array:
        all_sound = loop.reports.is_sound.sum() == loop.updates
        return all_sound & (loop.updates < counters.most_updates) & (loop.steps < counters.enough_steps)

    def body(loop: _Loop) -> _Loop:
        carry, report, examples = one_update(loop.carry, loop.updates, loop.steps)
        reports = jax.tree.map(lambda rows, row: rows.at[loop.updates].set(row), loop.reports, report)
        return _Loop(loop.updates + 1, loop.steps + report.steps, carry, reports, examples)

    zero = jnp.zeros((), jnp.int32)
    _, report, examples = jax.eval_shape(one_update, carry, zero, zero)
    reports = jax.tree.map(lambda like: np.zeros((MOST_UPDATES, *like.shape), like.dtype), report)
    examples = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), examples)
    return jax.lax.while_loop(goes_on, body, _Loop(zero, zero, carry, reports, examples))[2:]


def train_seeds(setup: Setup, carries: Carry, constants: RunConstants, packed: Array) -> tuple[Carry, Report, Arrays]:
    """`train_steps` for runs that are stacked along a first axis."""
    return jax.vmap(functools.partial(train_steps, setup))(carries, constants, packed)


def next_rollout(setup: Setup, carry: Carry, constants: RunConstants, packed: Array) -> Rollout:
    """What the next update collects, for the host to look at."""
    zero = jnp.zeros((), jnp.int32)
    return _collect(setup, carry, *_randomness_and_hyperparams(constants, Counters(*packed), zero, zero))[0]


def learn_step(
    algorithm: Algorithm,
    state: TrainState,
    rollout: Rollout,
    replayed: Transitions | None,
    constants: RunConstants,
    packed: Array,
) -> tuple[TrainState, Scalars, Array]:
    """The learning half alone, for a rollout that the host holds."""
    zero = jnp.zeros((), jnp.int32)
    rng, hyper = _randomness_and_hyperparams(constants, Counters(*packed), zero, zero)
    state, metrics, series = learn(algorithm, state, rollout, replayed, rng.key(), hyper)
    return state, Scalars.of(metrics), series


def counters_for(update: int, steps: int, most_updates: int = 1, enough_steps: int = 1) -> np.ndarray:
    counters = Counters(update % 2**31, *divmod(steps, STEP_UNIT), most_updates, min(enough_steps, 2**30))
    return np.array(counters, np.int32)


def _randomness_and_hyperparams(
    constants: RunConstants, counters: Counters, updates: Array, steps: Array
) -> tuple[DeviceGenerator, Hyperparams]:
    """After so many more updates and steps."""
    units, rest = jnp.divmod(counters.step_rest + steps, STEP_UNIT)
    step = (counters.step_units + units).astype(jnp.float32) * STEP_UNIT + rest
    return DeviceGenerator(constants.seed, (counters.update + updates) & (2**31 - 1)), constants.schedules.at(step)


def _collect(
    setup: Setup, carry: Carry, rng: DeviceGenerator, hyper: Hyperparams
) -> tuple[Rollout, CompiledState, TallyTable]:
    noise = setup.algorithm.noise(rng, setup.rollout_steps, len(carry.state.running_returns), hyper)
    seeds = rng.seeds(seeds_shape(noise))
    return collect(setup.algorithm, setup.envs, carry.state.agent, carry.env_state, noise, seeds)
