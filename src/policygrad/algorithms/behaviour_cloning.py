"""Fit a policy to a teacher's actions, and its critic to their returns, by the algorithm's `imitation_loss`."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms.around_update import update_normalizers, valued
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.losses import DemoBatch
from policygrad.algorithms.optimizer import adam, scan_steps
from policygrad.algorithms.state import TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import ActorCritic, Agent
from policygrad.networks.memory import RUNNING
from policygrad.networks.normalizer import RETURNS
from policygrad.rollout import GOES_ON, Rollout, all_flat, flat

# The critic's targets depend on its own values, so they are computed anew for each sweep.
SWEEPS, STEPS_PER_SWEEP, MINIBATCH_SIZE, SEQUENCE_LENGTH = 30, 50, 128, 32
LEARNING_RATE, MAX_GRAD_NORM, LAM = 3e-3, 1.0, 0.95
# A demonstrated observation counts as this many. Normalisers that moved quickly would change what the clone does.
STATISTICS_WEIGHT = 10


def fit(algorithm: Algorithm, agent: Agent, shown: Rollout, wanted: Arrays, samples: Array, gamma: Array) -> Agent:
    """`shown` began with new episodes, `wanted` has the teacher's actions in it, and `samples` are `minibatches`."""
    algorithm = dataclasses.replace(algorithm, optimizer=adam)
    state = update_normalizers(algorithm, algorithm.init(agent, jnp.zeros(1)), shown, gamma)

    def sweep(state: TrainState, given: tuple[Array, Array]) -> tuple[TrainState, None]:
        minibatches, rate = given
        hyper: dict[str, Any] = {
            "actor_lr": rate,
            "critic_lr": rate,
            "max_grad_norm": MAX_GRAD_NORM,
            "joint_clip": False,
        }
        experience = valued(algorithm, state.agent, _with_memory(algorithm.network, state.agent, shown))
        targets = experience.values + estimators.gae(*experience.series, gamma, LAM)
        demos = DemoBatch(all_flat(experience.rollout.inputs), all_flat(wanted), all_flat(shown.actions), flat(targets))

        def step(state: TrainState, indices: Array) -> tuple[TrainState, Arrays]:
            some = jax.tree.map(lambda array: array[indices.ravel()], demos)
            return algorithm.gradient_step(
                lambda agent: algorithm.imitation_loss(agent, some, len(indices)), state, hyper
            )

        return scan_steps(step, state, minibatches)[0], None

    rates = np.linspace(LEARNING_RATE, 0, len(samples), endpoint=False, dtype=np.float32)
    params, statistics = jax.lax.scan(sweep, state, (samples, rates))[0].agent
    weighted = {name: each._replace(weight=STATISTICS_WEIGHT * each.weight) for name, each in statistics.items()}
    return Agent(params, weighted | {RETURNS: statistics[RETURNS]})


def minibatches(network: ActorCritic, steps: int, rng: np.random.Generator) -> np.ndarray:
    """`[sweep, gradient step, time, sequence]`: indices among one environment's steps. More steps get more of them."""
    length = min(SEQUENCE_LENGTH, steps) if network.gru else 1
    sequences = max(MINIBATCH_SIZE // length, 8)
    per_sweep = max(STEPS_PER_SWEEP, steps // (2 * MINIBATCH_SIZE))
    shape = SWEEPS, per_sweep, 1, sequences
    times = rng.integers(1 - length, steps, size=shape).clip(0, steps - length) + np.arange(length)[:, None]
    return times.astype(np.int32)


def _with_memory(network: ActorCritic, agent: Agent, rollout: Rollout) -> Rollout:
    """With the memories that this agent's GRU has after the teacher's actions."""
    if not network.gru:
        return rollout

    def step(memory: Arrays, given: tuple[Arrays, Arrays]) -> tuple[Arrays, tuple[Arrays, Arrays]]:
        inputs, actions = given
        before = {name: part * inputs[RUNNING] for name, part in memory.items()}
        after = network.next_memory(network.apply(agent, inputs | before), actions)
        return after, (before, after)

    first, finals = {name: rollout.inputs[name][0] for name in network.initial_memory()}, rollout.final_inputs
    before, after = jax.lax.scan(step, first, (rollout.inputs, rollout.actions))[1]
    slots = jnp.where(rollout.final_slot == GOES_ON, len(finals[RUNNING]), rollout.final_slot)  # past the end
    at_ends = {name: jnp.asarray(finals[name]).at[slots].set(part, mode="drop") for name, part in after.items()}
    return rollout._replace(inputs=rollout.inputs | before, final_inputs=finals | at_ends)
