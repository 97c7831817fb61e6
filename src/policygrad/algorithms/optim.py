"""A gradient step: clip the actor's and the critic's gradient, then Adam, with a learning rate for each."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from policygrad.algorithms.state import AdamState, Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import ActorCritic, FlatParams, Weights

Samples = TypeVar("Samples")
Loss = Callable[[Weights], Array]
Part = Literal["actor", "critic"]


class Adam(NamedTuple):
    """Its bias corrections are folded into two numbers, which leaves one division for each weight."""

    b1: float = 0.9
    b2: float = 0.999
    eps: float = 1e-5

    def step(self, part: Part, gradient: Array, state: TrainState, count: Array, hyper: Hyperparams) -> TrainState:
        """`count` is the number of steps that this part has taken before."""
        params, optimizer = state.agent.params, state.optimizer
        vector, mean, square = (getattr(vectors, part) for vectors in (params, optimizer.mean, optimizer.square))
        mean, square = towards(mean, gradient, 1 - self.b1), towards(square, gradient**2, 1 - self.b2)
        correction = jnp.sqrt(1 - self.b2 ** (count + 1))
        rate = hyper[f"{part}_lr"] * correction / (1 - self.b1 ** (count + 1))
        vector = vector - rate * mean / (jnp.sqrt(square) + self.eps * correction)
        moments = optimizer.mean._replace(**{part: mean}), optimizer.square._replace(**{part: square})
        state = state._replace(optimizer=AdamState(optimizer.steps, *moments))
        return state.with_params(params._replace(**{part: vector}))


def gradients_of(loss: Loss, network: ActorCritic, state: TrainState) -> FlatParams:
    params, statistics = state.agent
    return network.pack(jax.grad(lambda named: loss(Weights(named, statistics)))(network.unpack(params)), jnp)


def step(loss: Loss, network: ActorCritic, state: TrainState, hyper: Hyperparams) -> tuple[TrainState, Arrays]:
    """One step down `loss`. The metrics are the two gradient norms, before clipping."""
    gradients = gradients_of(loss, network, state)
    norms = jnp.sqrt(jnp.stack([gradient @ gradient for gradient in gradients]))
    factors = _clip_factor(jnp.where(hyper["joint_clip"], jnp.hypot(*norms), norms), hyper)
    state = Adam().step("actor", gradients.actor * factors[0], state, state.optimizer.steps, hyper)
    state = Adam().step("critic", gradients.critic * factors[1], state, state.optimizer.steps, hyper)
    return counted(state), {"actor_grad_norm": norms[0], "critic_grad_norm": norms[1]}


def step_one(
    part: Part, gradients: FlatParams, state: TrainState, count: Array, adam: Adam, hyper: Hyperparams
) -> tuple[TrainState, Array]:
    """A step of the actor or the critic alone, which has taken `count` before. Also gives the gradient's norm."""
    gradient = getattr(gradients, part)
    norm = jnp.sqrt(gradient @ gradient)
    return adam.step(part, gradient * _clip_factor(norm, hyper), state, count, hyper), norm


def towards(old: Array, new: Array, rate: Array | float) -> Array:
    return (1 - rate) * old + rate * new


def counted(state: TrainState) -> TrainState:
    return state._replace(optimizer=state.optimizer._replace(steps=state.optimizer.steps + 1))


def repeat(
    one_step: Callable[[TrainState, Samples], tuple[TrainState, Arrays]], state: TrainState, samples: Samples
) -> tuple[TrainState, Arrays]:
    """A step for each entry along the first axis of `samples`, in one compiled loop. The metrics are averaged."""
    state, metrics = jax.lax.scan(one_step, state, samples)
    return state, {name: values.mean() for name, values in metrics.items()}


def _clip_factor(norm: Array, hyper: Hyperparams) -> Array:
    return jnp.where(norm > hyper["max_grad_norm"], hyper["max_grad_norm"] / norm, 1)
