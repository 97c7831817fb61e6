"""Gradient steps: clip the actor's and the critic's gradient, then apply an Optax transformation to each."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.state import TrainState
from policygrad.arrays import Array, Arrays

Optimizer = Callable[[Array | float], optax.GradientTransformation]
"""It takes the learning rate."""


def adam(learning_rate: Array | float, b1: float = 0.9, eps: float = 1e-5) -> optax.GradientTransformation:
    """On one vector of all the weights, which compiles and runs faster than on each array."""
    return optax.flatten(optax.adam(learning_rate, b1, eps=eps))


def apply_gradients(
    optimizer: Optimizer, gradients: dict[str, Arrays], state: TrainState, hyper: Hyperparams
) -> tuple[TrainState, Arrays]:
    """`gradients` has the `actor`'s, the `critic`'s or both. The metrics are their norms, before clipping."""
    vectors = {group: ravel_pytree(gradient) for group, gradient in gradients.items()}
    norms = {group: jnp.sqrt(vector @ vector) for group, (vector, _) in vectors.items()}
    joint_norm, limit = jnp.sqrt(sum(norm**2 for norm in norms.values())), hyper["max_grad_norm"]
    for group, (vector, unravel) in vectors.items():
        norm = jnp.where(hyper["joint_clip"], joint_norm, norms[group])
        clipped = unravel(vector * jnp.where(norm > limit, limit / norm, 1))
        params = {name: state.agent.params[name] for name in clipped}
        updates, moved = optimizer(hyper[f"{group}_lr"]).update(clipped, state.optimizer[group], params)
        state = state.with_params(optax.apply_updates(params, updates))
        state = state._replace(optimizer=state.optimizer | {group: moved})
    return state, {f"{group}_grad_norm": norm for group, norm in norms.items()}


def scan_steps(
    step: Callable[[TrainState, Any], tuple[TrainState, Arrays]], state: TrainState, samples: Any
) -> tuple[TrainState, Arrays]:
    """A step for each entry along the first axis of `samples`, in one compiled loop. The metrics are averaged."""
    state, metrics = jax.lax.scan(step, state, samples)
    return state, {name: values.mean() for name, values in metrics.items()}
