"""TRPO: the natural gradient, scaled to a KL bound and backed off until it helps."""

import jax
import jax.numpy as jnp

from policygrad.algorithms import optim
from policygrad.algorithms.buffers.minibatches import Minibatches
from policygrad.algorithms.policy_gradient import SETTINGS, PolicyGradient
from policygrad.algorithms.state import Agent, Batch, Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import Outputs, Weights
from policygrad.networks.distributions import Distribution
from policygrad.networks.normalizer import RETURNS
from policygrad.settings import Settings, Traits

CG_STEPS, DAMPING = 15, 0.1
TRIES, SHRINK = 15, 0.8


class TRPO(PolicyGradient):
    traits = Traits(SETTINGS | {"max_kl", "minibatch_size", "epochs"})

    @classmethod
    def conflict(cls, settings: Settings) -> str | None:
        if settings.shared_trunk:
            return "With shared_trunk the critic would move the policy past TRPO's KL bound. Turn it off"
        return super().conflict(settings)

    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        return super().hyperparams(settings, progress) | {"max_kl": settings.max_kl}

    def buffer(self, settings: Settings) -> Minibatches:
        return Minibatches(settings)

    def improve(
        self, state: TrainState, batch: Batch, samples: Array, hyper: Hyperparams, behaviour: Agent
    ) -> tuple[TrainState, Arrays]:
        agent, gradient_norm = self._trust_region_step(state.agent, behaviour, batch, hyper)

        def critic_step(state: TrainState, indices: Array) -> tuple[TrainState, Arrays]:
            minibatch = batch.take(indices)

            def loss(weights: Weights) -> Array:
                return self.critic_loss(
                    self.network.apply(weights, minibatch.inputs, minibatch.length), minibatch, hyper
                )

            state, norms = optim.step(loss, self.network, state, hyper)
            # An encoder that both share is the actor's, and moves only within the bound.
            return state.with_params(state.agent.params._replace(actor=agent.params.actor)), norms

        state, norms = optim.repeat(critic_step, state._replace(agent=agent), samples)
        return state, norms | {"actor_grad_norm": gradient_norm}

    def _trust_region_step(
        self, agent: Agent, behaviour: Agent, batch: Batch, hyper: Hyperparams
    ) -> tuple[Agent, Array]:
        def outputs(agent: Agent) -> Outputs:
            return self.network.apply(self.weights(agent), batch.inputs, batch.length)

        def with_actor(actor: Array) -> Agent:
            return agent._replace(params=agent.params._replace(actor=actor))

        def loss(actor: Array) -> Array:
            return self.actor_loss(outputs(with_actor(actor)), batch, hyper)

        start, here = agent.params.actor, outputs(agent).distribution
        gradient = jax.grad(loss)(start)
        kl_gradient = jax.grad(lambda actor: batch.average(here.kl(outputs(with_actor(actor)).distribution)))
        _, fisher_times = jax.linearize(kl_gradient, start)
        direction, _ = jax.scipy.sparse.linalg.cg(lambda v: fisher_times(v) + DAMPING * v, -gradient, maxiter=CG_STEPS)
        full_step = jnp.nan_to_num(direction * jnp.sqrt(2 * hyper["max_kl"] / (-gradient @ direction)))

        # Before the first update there are no statistics to go back to.
        has_statistics = behaviour.statistics[RETURNS].weight > 0
        before = jax.tree.map(lambda old, new: jnp.where(has_statistics, old, new), behaviour, agent)

        def part_way(tries: Array) -> Agent:
            """The normaliser's move changes the policy too, so it is backed off with the step."""
            share, goal = jnp.where(tries < TRIES, SHRINK**tries, 0), with_actor(start + full_step)
            moved = jax.tree.map(lambda old, new: old + share * (new - old), before, goal)
            return moved._replace(statistics=moved.statistics | {RETURNS: agent.statistics[RETURNS]})

        acted = Distribution.of(batch.extras)
        loss_before = self.actor_loss(outputs(before), batch, hyper)

        def fails(tries: Array) -> Array:
            tried = outputs(part_way(tries))
            within_bound = batch.average(acted.kl(tried.distribution)) <= hyper["max_kl"]
            helps = self.actor_loss(tried, batch, hyper) <= loss_before
            return (tries < TRIES) & ~(within_bound & helps)  # NaN fails too

        return part_way(jax.lax.while_loop(fails, lambda tries: tries + 1, jnp.int32(0))), jnp.linalg.norm(gradient)
