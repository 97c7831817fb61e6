"""Gradient steps: clip each network's gradient, then Adam, with a learning rate for each."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from policygrad.learn.state import Array, Batch, Knobs, Learner
from policygrad.policy.network import Network, Parameters, Weights

ADAM = optax.scale_by_adam(eps=1e-5)
Loss = Callable[[Network, Weights, Any, Knobs], Array]


def step(loss: Loss, network: Network, learner: Learner, batch: Any, knobs: Knobs) -> tuple[Learner, Array]:
    """One step down `loss`. Also gives the actor's and the critic's gradient norm, before clipping."""
    parameters = learner.agent.parameters
    gradients = network.pack(jax.grad(loss, argnums=1)(network, network.unpack(parameters), batch, knobs), jnp)
    norms = jnp.sqrt(jnp.stack([gradient @ gradient for gradient in gradients]))
    limited = jnp.where(knobs.joint_clip, jnp.hypot(*norms), norms)
    factors = jnp.where(limited > knobs.max_grad_norm, knobs.max_grad_norm / limited, 1)
    directions, optimizer = ADAM.update(Parameters(*(g * f for g, f in zip(gradients, factors))), learner.optimizer)
    parameters = Parameters(
        parameters.actor - knobs.actor_lr * directions.actor, parameters.critic - knobs.critic_lr * directions.critic
    )
    return learner._replace(agent=learner.agent._replace(parameters=parameters), optimizer=optimizer), norms


def epochs(
    loss: Loss, network: Network, learner: Learner, batch: Batch, knobs: Knobs, minibatches: Array
) -> tuple[Learner, Array]:
    """One step for each row of sample indices. Also gives the mean gradient norms."""
    learner, norms = jax.lax.scan(
        lambda learner, indices: step(loss, network, learner, batch.take(indices), knobs), learner, minibatches
    )
    return learner, norms.mean(axis=0)
