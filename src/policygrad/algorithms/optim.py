"""A gradient step: clip the actor's and the critic's gradient, then Adam, with a learning rate for each."""

from collections.abc import Callable
from typing import Literal, TypeVar

import jax
import jax.numpy as jnp
import optax

from policygrad.algorithms.state import Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import ActorCritic, FlatParams, Weights

ADAM = optax.scale_by_adam(eps=1e-5)
Samples = TypeVar("Samples")
Loss = Callable[[Weights], Array]


def step(loss: Loss, network: ActorCritic, state: TrainState, hyper: Hyperparams) -> tuple[TrainState, Arrays]:
    """One step down `loss`. The metrics are the two gradient norms, before clipping."""
    params, statistics = state.agent
    named_gradients = jax.grad(lambda named: loss(Weights(named, statistics)))(network.unpack(params))
    gradients = network.pack(named_gradients, jnp)

    norms = jnp.sqrt(jnp.stack([gradient @ gradient for gradient in gradients]))
    limited = jnp.where(hyper["joint_clip"], jnp.hypot(*norms), norms)
    factors = jnp.where(limited > hyper["max_grad_norm"], hyper["max_grad_norm"] / limited, 1)
    clipped = FlatParams(gradients.actor * factors[0], gradients.critic * factors[1])

    directions, optimizer = ADAM.update(clipped, state.optimizer)
    actor = params.actor - hyper["actor_lr"] * directions.actor
    critic = params.critic - hyper["critic_lr"] * directions.critic
    state = state.with_params(FlatParams(actor, critic))._replace(optimizer=optimizer)
    return state, {"actor_grad_norm": norms[0], "critic_grad_norm": norms[1]}


def step_one(
    part: Literal["actor", "critic"],
    gradients: FlatParams,
    state: TrainState,
    count: Array,
    adam: optax.GradientTransformation,
    hyper: Hyperparams,
) -> tuple[TrainState, Array]:
    """A step of the actor or the critic alone, which has taken `count` before. Also gives the gradient's norm."""
    params, optimizer = state.agent.params, state.optimizer
    vector, gradient, mean, square = (getattr(x, part) for x in (params, gradients, optimizer.mu, optimizer.nu))
    norm = jnp.sqrt(gradient @ gradient)
    clipped = gradient * jnp.where(norm > hyper["max_grad_norm"], hyper["max_grad_norm"] / norm, 1)
    direction, (_, mean, square) = adam.update(clipped, optax.ScaleByAdamState(count, mean, square))
    optimizer = optimizer._replace(mu=optimizer.mu._replace(**{part: mean}), nu=optimizer.nu._replace(**{part: square}))
    params = params._replace(**{part: vector - hyper[f"{part}_lr"] * direction})
    return state.with_params(params)._replace(optimizer=optimizer), norm


def repeat(
    one_step: Callable[[TrainState, Samples], tuple[TrainState, Arrays]], state: TrainState, samples: Samples
) -> tuple[TrainState, Arrays]:
    """A step for each entry along the first axis of `samples`, in one compiled loop. The metrics are averaged."""
    state, metrics = jax.lax.scan(one_step, state, samples)
    return state, {name: values.mean() for name, values in metrics.items()}
