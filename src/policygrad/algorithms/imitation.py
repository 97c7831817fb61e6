"""Start from a controller: clone its actions and fit the critic to its returns, then ease into the algorithm.

What is fitted is up to `Algorithm.imitation_loss`. This is the fitting, which is the same for all of them.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms import optim
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.cloning import DemoBatch
from policygrad.algorithms.state import Agent, Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import Weights
from policygrad.networks.memory import RUNNING
from policygrad.networks.normalizer import RETURNS
from policygrad.rollout import GOES_ON, Rollout, all_flat, flat

# The critic's targets lean on its own values, so they are worked out anew for each sweep.
SWEEPS, STEPS_PER_SWEEP, MINIBATCH_SIZE, SEQUENCE_LENGTH = 30, 50, 128, 32
LEARNING_RATE, MAX_GRAD_NORM, LAM = 3e-3, 1.0, 0.95
# A demonstrated observation counts as this many. Normalisers that moved quickly would change what the clone does.
STATISTICS_WEIGHT = 10
STEP_SIZES = ("actor_lr", "max_kl")


def fit(algorithm: Algorithm, state: TrainState, shown: Rollout, wanted: Arrays, samples: Array, gamma: Array) -> Agent:
    """`shown` began with new episodes, `wanted` has the controller's actions in it, and `samples` are `minibatches`."""
    state = algorithm.update_normalizers(state, shown, gamma)
    rewards, length = shown.rewards / algorithm.reward_scale(state.agent.statistics), samples.shape[2]

    def sweep(state: TrainState, given: tuple[Array, Array]) -> tuple[TrainState, None]:
        (minibatches, rate), weights = given, algorithm.weights(state.agent)
        rates = {"actor_lr": rate, "critic_lr": rate, "max_grad_norm": MAX_GRAD_NORM, "joint_clip": False}
        hyper, rollout = Hyperparams.of(rates, jnp), _remembered(algorithm, weights, shown)
        values = algorithm.values(weights, all_flat(rollout.inputs)).reshape(rewards.shape)
        next_values = rollout.following(values, algorithm.values(weights, rollout.final_inputs), jnp)
        targets = values + estimators.gae(rewards, values, next_values, shown.terminated, shown.truncated, gamma, LAM)
        everything = DemoBatch(all_flat(rollout.inputs), all_flat(wanted), all_flat(shown.actions), flat(targets))

        def step(state: TrainState, indices: Array) -> tuple[TrainState, Arrays]:
            lesson = jax.tree.map(lambda array: array[indices.ravel()], everything)
            return optim.step(lambda w: algorithm.imitation_loss(w, lesson, length), algorithm.network, state, hyper)

        return optim.repeat(step, state, minibatches)[0], None

    rates = np.linspace(LEARNING_RATE, 0, len(samples), endpoint=False, dtype=np.float32)
    params, statistics = jax.lax.scan(sweep, state, (samples, rates))[0].agent
    weighted = {name: each._replace(weight=STATISTICS_WEIGHT * each.weight) for name, each in statistics.items()}
    return Agent(params, weighted | {RETURNS: statistics[RETURNS]})


def minibatches(algorithm: Algorithm, steps: int, rng: np.random.Generator) -> np.ndarray:
    """`[sweep, gradient step, time, sequence]`: indices among one copy's steps. More steps get more of them."""
    length = min(SEQUENCE_LENGTH, steps) if algorithm.network.gru else 1
    sequences = max(MINIBATCH_SIZE // length, 8)
    per_sweep = max(STEPS_PER_SWEEP, steps // (2 * MINIBATCH_SIZE))
    shape = SWEEPS, per_sweep, 1, sequences
    times = rng.integers(1 - length, steps, size=shape).clip(0, steps - length) + np.arange(length)[:, None]
    return times.astype(np.int32)


def eased(algorithm: Algorithm, hyperparams: dict[str, float], since: float) -> dict[str, float]:
    """`since` is the steps since the cloning, as a multiple of those that were demonstrated.

    A policy gradient's steps grow from nothing, while the critic gets used to the clone. Action values stay too rough
    to choose by for much longer. So an algorithm that follows them adds a cloning loss, with the weight `anchor`.
    """
    if not algorithm.traits.on_policy:
        return hyperparams | {"anchor": math.exp(-since / 1.5)}
    return hyperparams | {name: hyperparams[name] * min(since, 1) for name in STEP_SIZES if name in hyperparams}


def _remembered(algorithm: Algorithm, weights: Weights, rollout: Rollout) -> Rollout:
    """With the memories that a GRU of these weights has after the controller's actions."""
    network, finals = algorithm.network, rollout.final_inputs
    if not network.gru:
        return rollout

    def step(memory: Arrays, given: tuple[Arrays, Arrays]) -> tuple[Arrays, tuple[Arrays, Arrays]]:
        inputs, actions = given
        before = {name: part * inputs[RUNNING] for name, part in memory.items()}
        after = network.next_memory(network.apply(weights, inputs | before), actions)
        return after, (before, after)

    first = {name: rollout.inputs[name][0] for name in network.initial_memory()}
    before, after = jax.lax.scan(step, first, (rollout.inputs, rollout.actions))[1]
    slots = jnp.where(
        rollout.final_slot == GOES_ON, len(finals[RUNNING]), rollout.final_slot
    )  # past the end is dropped
    at_ends = {name: jnp.asarray(finals[name]).at[slots].set(part, mode="drop") for name, part in after.items()}
    return rollout._replace(inputs=rollout.inputs | before, final_inputs=finals | at_ends)
