"""DQN: double Q-learning on n-step targets from a replay buffer.

An action's value is the critic's output plus the actor's advantage for it, which is the duelling architecture.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from policygrad import estimators
from policygrad.learn import descent
from policygrad.learn.state import Array, Knobs, Learner, Recipe, flat, take_rows
from policygrad.policy.network import Network, Parameters, Weights
from policygrad.policy.normalizer import Normalizer
from policygrad.rollout import Rollout


class Transitions(NamedTuple):
    """Kept raw, because the normalisers move on after they are stored."""

    observations: Array
    actions: Array
    rewards: Array
    discounts: Array
    next_observations: Array
    next_masks: Array


class Replay(NamedTuple):
    transitions: Transitions
    position: Array
    target: Parameters

    @classmethod
    def empty(cls, size: int, network: Network, parameters: Parameters) -> "Replay":
        rows, numbers = np.zeros((size, network.inputs), np.float32), np.zeros(size, np.float32)
        actions = np.zeros((size, len(network.choices)), np.int32)
        masks = np.zeros((size, math.prod(network.action_shape)), bool)
        return cls(Transitions(rows, actions, numbers, numbers, rows, masks), np.zeros((), np.int32), parameters)


def dqn(
    recipe: Recipe,
    learner: Learner,
    rollout: Rollout,
    knobs: Knobs,
    minibatches: Array,
    normalizer: Normalizer,
    unit: Array,
) -> tuple[Learner, Array]:
    network = recipe.network
    replay = _remember(learner.memory, _transitions(recipe, rollout, knobs.gamma))

    def step(carry: tuple[Learner, Parameters], indices: Array) -> tuple[tuple[Learner, Parameters], Array]:
        learner, target = carry
        batch = Transitions(*(take_rows(part, indices) for part in replay.transitions))
        later = normalizer(batch.next_observations, jnp)
        best = network.distribution(network.unpack(learner.agent.parameters), later, batch.next_masks, jnp).mode()
        goals = batch.rewards / unit + batch.discounts * action_values(network, network.unpack(target), later, best)
        samples = normalizer(batch.observations, jnp), batch.actions, goals
        learner, norms = descent.step(_loss, network, learner, samples, knobs)
        return (learner, optax.incremental_update(learner.agent.parameters, target, knobs.target_rate)), norms

    (learner, target), norms = jax.lax.scan(step, (learner._replace(memory=None), replay.target), minibatches)
    return learner._replace(memory=replay._replace(target=target)), norms.mean(axis=0)


def action_values(network: Network, weights: Weights, features: Array, actions: Array) -> Array:
    advantages = network.distribution(weights, features, None, jnp)
    chosen = jnp.where(advantages.chosen(actions), advantages.logits, 0).sum(axis=(0, 1))
    return network.critic(weights, features, jnp) + chosen


def _loss(network: Network, weights: Weights, samples: tuple[Array, Array, Array], _: Knobs) -> Array:
    features, actions, goals = samples
    return optax.l2_loss(action_values(network, weights, features, actions), goals).mean()


def _transitions(recipe: Recipe, rollout: Rollout, gamma: Array) -> Transitions:
    span = estimators.n_step_spans(rollout.rewards, rollout.terminated, rollout.truncated, gamma, recipe.n_steps)
    last = span.last, jnp.arange(span.last.shape[1])
    if rollout.next_action_masks is None:
        legal = np.arange(max(recipe.network.choices)) < np.array(recipe.network.choices)[:, None]
        masks = jnp.broadcast_to(legal.ravel(), (*span.last.shape, legal.size))
    else:
        masks = rollout.next_action_masks[last]
    parts = rollout.observations, rollout.actions, span.reward, span.discount, rollout.next_observations[last], masks
    return Transitions(*map(flat, parts))


def _remember(replay: Replay, new: Transitions) -> Replay:
    size = len(replay.transitions.rewards)
    slots = (replay.position + jnp.arange(len(new.rewards))) % size
    stored = jax.tree.map(lambda old, part: old.at[slots].set(part), replay.transitions, new)
    return replay._replace(transitions=stored, position=(slots[-1] + 1) % size)
