"""TRPO (Schulman et al., 2015): the natural gradient, scaled to a KL bound and shrunk until it helps."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from policygrad.algorithms import losses
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.batch import Batch
from policygrad.algorithms.buffers.minibatches import shuffled_minibatches
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.optimizer import apply_gradients, scan_steps
from policygrad.algorithms.policy_metrics import describe_policy
from policygrad.algorithms.state import Experience, TrainState, Update
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import Agent
from policygrad.networks.distributions import Distribution
from policygrad.networks.normalizer import RETURNS
from policygrad.settings import Settings, Traits
from policygrad.settings.traits import POLICY_GRADIENT

CG_STEPS, DAMPING = 15, 0.1
TRIES, SHRINK = 15, 0.8


@dataclass(frozen=True, kw_only=True)
class TRPO(Algorithm):
    family = "trpo"
    traits = Traits(POLICY_GRADIENT - {"actor_lr"} | {"max_kl", "minibatch_size", "epochs"})
    epochs: int
    minibatch_size: int

    def update(self, state: TrainState, experience: Experience, key: jax.Array, hyper: Hyperparams) -> Update:
        advantages, targets = self.estimator(experience, hyper)
        batch = Batch.of(experience, advantages, targets, normalize=hyper["normalize_advantages"])
        agent, gradient_norm = self.trust_region_step(state.agent, experience.behaviour, batch, hyper)

        recurrent = self.network.gru is not None
        minibatches = shuffled_minibatches(key, advantages.shape, self.epochs, self.minibatch_size, recurrent)
        state = state._replace(agent=agent)
        state, norms = scan_steps(
            lambda state, rows: self._critic_step(state, batch.take(rows), hyper), state, minibatches
        )
        metrics = describe_policy(self.network, state.agent, batch, minibatches)
        return state, advantages, metrics | norms | {"actor_grad_norm": gradient_norm}

    def policy_loss(self, policy: Distribution, batch: Batch, hyper: Hyperparams) -> Array:
        surrogate = losses.surrogate(batch.ratio(policy), batch.advantages)
        return batch.mean(surrogate - hyper["entropy_coef"] * policy.entropy())

    def trust_region_step(
        self, agent: Agent, behaviour: Agent, batch: Batch, hyper: Hyperparams
    ) -> tuple[Agent, Array]:
        """The moved agent, and the norm of the plain gradient."""
        start, unravel = ravel_pytree(self.network.by_group(agent.params)["actor"])

        def policy(agent: Agent) -> Distribution:
            return self.network.apply(agent, batch.inputs, batch.length).distribution

        def with_actor(actor: jax.Array) -> Agent:
            return agent._replace(params=agent.params | unravel(actor))

        # The natural gradient, by conjugate gradients on products with the Fisher matrix.
        gradient = jax.grad(lambda actor: self.policy_loss(policy(with_actor(actor)), batch, hyper))(start)
        here = policy(agent)
        _, fisher_times = jax.linearize(jax.grad(lambda actor: batch.mean(here.kl(policy(with_actor(actor))))), start)
        direction, _ = jax.scipy.sparse.linalg.cg(lambda v: fisher_times(v) + DAMPING * v, -gradient, maxiter=CG_STEPS)
        full_step = jnp.nan_to_num(direction * jnp.sqrt(2 * hyper["max_kl"] / (-gradient @ direction)))

        # The line search. The normaliser's move changes the policy too, so it shrinks with the step.
        has_statistics = behaviour.statistics[RETURNS].weight > 0
        before = jax.tree.map(lambda old, new: jnp.where(has_statistics, old, new), behaviour, agent)
        loss_before = self.policy_loss(policy(before), batch, hyper)

        def part_way(tries: Array) -> Agent:
            share, goal = jnp.where(tries < TRIES, SHRINK**tries, 0), with_actor(start + full_step)
            moved = jax.tree.map(lambda old, new: old + share * (new - old), before, goal)
            return moved._replace(statistics=moved.statistics | {RETURNS: agent.statistics[RETURNS]})

        def fails(tries: Array) -> Array:
            tried = policy(part_way(tries))
            within_bound = batch.mean(batch.behaviour.kl(tried)) <= hyper["max_kl"]
            helps = self.policy_loss(tried, batch, hyper) <= loss_before
            return (tries < TRIES) & ~(within_bound & helps)  # NaN fails too

        return part_way(jax.lax.while_loop(fails, lambda tries: tries + 1, jnp.int32(0))), jnp.linalg.norm(gradient)

    def _critic_step(self, state: TrainState, minibatch: Batch, hyper: Hyperparams) -> tuple[TrainState, Arrays]:
        """An encoder that both share is the actor's, and moves only within the bound."""

        def loss(critic: Arrays) -> Array:
            values = self.network.apply(state.with_params(critic).agent, minibatch.inputs, minibatch.length).value
            return hyper["value_coef"] * minibatch.mean(losses.value_error(values, minibatch.targets))

        gradient = jax.grad(loss)(self.network.by_group(state.agent.params)["critic"])
        return apply_gradients(self.make_optimizer, {"critic": gradient}, state, hyper)

    @classmethod
    def validate(cls, settings: Settings) -> str | None:
        if settings.shared_trunk:
            return "With shared_trunk the critic would move the policy past TRPO's KL bound. Turn it off"
        return super().validate(settings)
