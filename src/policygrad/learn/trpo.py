"""TRPO: the natural gradient, scaled to a KL bound and backed off until it helps."""

import jax
import jax.numpy as jnp

from policygrad.learn import descent
from policygrad.learn.losses import actor_loss, critic_loss
from policygrad.learn.state import Array, Batch, Knobs, Learner
from policygrad.policy.network import Network, Parameters

CG_STEPS, DAMPING = 15, 0.1
TRIES, SHRINK = 10, 0.8


def trpo(network: Network, learner: Learner, batch: Batch, knobs: Knobs, minibatches: Array) -> tuple[Learner, Array]:
    old = learner.agent.parameters

    def loss(actor: Array) -> Array:
        return actor_loss(network, network.unpack(old._replace(actor=actor)), batch, knobs)

    def kl(actor: Array) -> Array:
        before, after = (
            network.distribution(network.unpack(old._replace(actor=vector)), batch.features, batch.masks, jnp)
            for vector in (old.actor, actor)
        )
        return batch.average(before.kl(after))

    old_loss, gradient = jax.value_and_grad(loss)(old.actor)
    _, curvature = jax.linearize(jax.grad(kl), old.actor)  # the Fisher matrix, as a product with a vector
    direction, _ = jax.scipy.sparse.linalg.cg(lambda v: curvature(v) + DAMPING * v, -gradient, maxiter=CG_STEPS)
    full_step = direction * jnp.sqrt(2 * knobs.max_kl / (-gradient @ direction))

    def fails(tries: Array) -> Array:
        actor = old.actor + SHRINK**tries * full_step
        return (tries < TRIES) & ~((kl(actor) <= knobs.max_kl) & (loss(actor) < old_loss))  # NaN fails too

    tries = jax.lax.while_loop(fails, lambda tries: tries + 1, 0)
    actor = jnp.where(tries < TRIES, old.actor + SHRINK**tries * full_step, old.actor)

    learner, norms = descent.epochs(critic_loss, network, learner, batch, knobs, minibatches)
    agent = learner.agent._replace(parameters=Parameters(actor, learner.agent.parameters.critic))
    return learner._replace(agent=agent), norms.at[0].set(jnp.linalg.norm(gradient))
