"""PPO: epochs of shuffled minibatches on one rollout, made sound by the clipped importance ratio.

`policy_gradient.py` has the advantages and the losses, `base.py` the normalisers and values, and `optim.py` the step.
`exploring.py` adds a search for novel states at the start of a run whose rewards show no way.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from policygrad.algorithms import optim
from policygrad.algorithms.buffers.minibatches import Minibatches
from policygrad.algorithms.exploring import Exploring
from policygrad.algorithms.policy_gradient import SETTINGS
from policygrad.algorithms.state import Agent, Batch, Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.distributions import Distribution
from policygrad.settings import Settings, Traits, value_at

KL_MARGIN = 1.5  # as in Stable-Baselines3 and Spinning Up, so that their values of target_kl carry over


@dataclass(frozen=True)
class PPO(Exploring):
    traits = Traits(SETTINGS | {"actor_lr", "minibatch_size", "epochs", "clip_range", "target_kl", "novelty_coef"})
    whole_batch_gradient = False
    target_kl: float | None

    @classmethod
    def conflict(cls, settings: Settings) -> str | None:
        if value_at(settings.clip_range, 0) == 0:
            return "clip_range 0 allows no change to the policy. Try 0.2"
        return super().conflict(settings)

    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        return super().hyperparams(settings, progress) | {"clip_range": value_at(settings.clip_range, progress)}

    def buffer(self, settings: Settings) -> Minibatches:
        return Minibatches(settings)

    def objective(self, ratio: Array, advantages: Array, hyper: Hyperparams) -> Array:
        """`min(ratio * A, clip(ratio) * A)`: once the ratio has moved far enough in A's direction, it gains no more."""
        bound = 1 + jnp.sign(advantages) * hyper["clip_range"]
        far_enough = jnp.where(advantages > 0, ratio > bound, ratio < bound)
        return advantages * jnp.where(far_enough, bound, ratio)

    def step(self, state: TrainState, minibatch: Batch, hyper: Hyperparams) -> tuple[TrainState, Arrays]:
        return optim.step(lambda weights: self.loss(weights, minibatch, hyper), self.network, state, hyper)

    def improve(
        self, state: TrainState, batch: Batch, samples: Array, hyper: Hyperparams, behaviour: Agent
    ) -> tuple[TrainState, Arrays]:
        def step(state: TrainState, indices: Array) -> tuple[TrainState, Arrays]:
            return self.step(state, batch.take(indices), hyper)

        if self.target_kl is None:
            return optim.repeat(step, state, samples)
        limit = KL_MARGIN * self.target_kl

        def goes_on(carry: tuple[Array, TrainState, Arrays]) -> Array:
            done, state, _ = carry
            return (done < len(samples)) & (self._kl(state.agent, batch.take(samples[done])) <= limit)

        def one_more(carry: tuple[Array, TrainState, Arrays]) -> tuple[Array, TrainState, Arrays]:
            done, state, _ = carry
            return done + 1, *step(state, samples[done])

        return jax.lax.while_loop(goes_on, one_more, (jnp.int32(1), *step(state, samples[0])))[1:]

    def _kl(self, agent: Agent, batch: Batch) -> Array:
        now = self.network.apply(self.weights(agent), batch.inputs, batch.length).distribution
        return Distribution.of(batch.extras).kl(now).mean()
