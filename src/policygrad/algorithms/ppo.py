"""PPO (Schulman et al., 2017): epochs of minibatch steps on one rollout, under the clipped surrogate objective."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from policygrad.algorithms import losses
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.batch import Batch
from policygrad.algorithms.buffers.minibatches import shuffled_minibatches
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.optimizer import scan_steps
from policygrad.algorithms.policy_metrics import describe_policy
from policygrad.algorithms.state import Experience, TrainState, Update
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import Agent
from policygrad.networks.distributions import Distribution
from policygrad.settings import Settings, Traits
from policygrad.settings.schedule import Ramp
from policygrad.settings.traits import POLICY_GRADIENT

KL_MARGIN = 1.5  # as in Stable-Baselines3 and Spinning Up, so that their values of target_kl carry over


@dataclass(frozen=True, kw_only=True)
class PPO(Algorithm):
    family = "ppo"
    traits = Traits(POLICY_GRADIENT | {"epochs", "minibatch_size", "clip_range", "target_kl"})

    epochs: int
    minibatch_size: int
    target_kl: float | None

    def update(self, state: TrainState, experience: Experience, key: jax.Array, hyper: Hyperparams) -> Update:
        # Advantages, by GAE unless the settings name another estimator, and the returns that the critic fits.
        advantages, targets = self.estimator(experience, hyper)
        batch = Batch.of(experience, advantages, targets, normalize=hyper["normalize_advantages"])

        # Several epochs over that batch, with one gradient step for each shuffled minibatch.
        recurrent = self.network.gru is not None
        minibatches = shuffled_minibatches(key, advantages.shape, self.epochs, self.minibatch_size, recurrent)
        if self.target_kl is None:
            state, norms = scan_steps(lambda state, rows: self.step(state, batch.take(rows), hyper), state, minibatches)
        else:
            state, norms = self._steps_within_kl(state, batch, minibatches, hyper, KL_MARGIN * self.target_kl)

        clip_range = hyper["clip_range"] if "clip_range" in self.traits.uses else jnp.inf  # a variant may have no clip
        return state, advantages, describe_policy(self.network, state.agent, batch, minibatches, clip_range) | norms

    def step(self, state: TrainState, minibatch: Batch, hyper: Hyperparams) -> tuple[TrainState, Arrays]:
        return self.gradient_step(lambda agent: self.loss(agent, minibatch, hyper), state, hyper)

    def loss(self, agent: Agent, batch: Batch, hyper: Hyperparams) -> Array:
        """The paper's equation 9, as a loss: the surrogate, the value error and the entropy bonus."""
        outputs = self.network.apply(agent, batch.inputs, batch.length)
        policy = outputs.distribution
        return (
            self.policy_loss(policy, batch, hyper)
            + hyper["value_coef"] * batch.mean(losses.value_error(outputs.value, batch.targets))
            - hyper["entropy_coef"] * batch.mean(policy.entropy())
        )

    def policy_loss(self, policy: Distribution, batch: Batch, hyper: Hyperparams) -> Array:
        return batch.mean(losses.clipped_surrogate(batch.ratio(policy), batch.advantages, hyper["clip_range"]))

    def _steps_within_kl(
        self, state: TrainState, batch: Batch, minibatches: Array, hyper: Hyperparams, limit: float
    ) -> tuple[TrainState, Arrays]:
        """Stop before the first minibatch on which the policy has moved past the limit."""

        def goes_on(carry: tuple[Array, TrainState, Arrays]) -> Array:
            done, state, _ = carry
            minibatch = batch.take(minibatches[done])
            policy = self.network.apply(state.agent, minibatch.inputs, minibatch.length).distribution
            return (done < len(minibatches)) & (minibatch.mean(minibatch.behaviour.kl(policy)) <= limit)

        def one_more(carry: tuple[Array, TrainState, Arrays]) -> tuple[Array, TrainState, Arrays]:
            done, state, _ = carry
            return done + 1, *self.step(state, batch.take(minibatches[done]), hyper)

        return jax.lax.while_loop(goes_on, one_more, one_more((jnp.int32(0), state, {})))[1:]

    @classmethod
    def validate(cls, settings: Settings) -> str | None:
        if Ramp.of(settings.clip_range).start == 0:
            return "clip_range 0 allows no change to the policy. Try 0.2"
        return super().validate(settings)
