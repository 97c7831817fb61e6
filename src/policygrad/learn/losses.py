"""The losses of every policy-gradient rule."""

from typing import Any

import jax
import jax.numpy as jnp

from policygrad.learn.state import Array, Batch, Knobs
from policygrad.policy.network import Network, Weights

MAX_LOG_RATIO = 20  # after a wild step the ratio would overflow, and take the run with it


def policy_loss(distribution: Any, batch: Batch, clip_range: Array) -> Array:
    """PPO's clipped objective. At the collecting policy, its gradient is the mean of `weight * grad log pi`."""
    ratio = jnp.exp(jnp.minimum(distribution.log_prob(batch.actions) - batch.log_probs, MAX_LOG_RATIO))
    weights = jax.lax.stop_gradient(batch.weights)
    clipped = jnp.where(weights > 0, ratio > 1 + clip_range, ratio < 1 - clip_range)
    return -batch.average(weights * jnp.where(clipped, 1 + jnp.sign(weights) * clip_range, ratio))


def actor_loss(network: Network, weights: Weights, batch: Batch, knobs: Knobs) -> Array:
    distribution = network.distribution(weights, batch.features, batch.masks, jnp)
    bonus = knobs.entropy_coef * batch.average(distribution.entropy())
    return policy_loss(distribution, batch, knobs.clip_range) - bonus


def critic_loss(network: Network, weights: Weights, batch: Batch, knobs: Knobs) -> Array:
    return knobs.value_coef * batch.average((network.critic(weights, batch.features, jnp) - batch.targets) ** 2) / 2


def joint_loss(network: Network, weights: Weights, batch: Batch, knobs: Knobs) -> Array:
    return actor_loss(network, weights, batch, knobs) + critic_loss(network, weights, batch, knobs)
