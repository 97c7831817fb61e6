"""What the policy-gradient algorithms share: advantages, the batch, the losses and the plainest step."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms import auto_lam, optim
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.policy_metrics import policy_metrics
from policygrad.algorithms.state import Agent, Batch, Experience, Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import FlatParams, Outputs, Weights
from policygrad.networks.distributions import Distribution
from policygrad.rollout import all_flat, flat
from policygrad.settings import Settings, value_at

SETTINGS = frozenset(
    [
        *("estimator", "baseline", "lam", "n_steps", "normalize_advantages", "entropy_coef"),
        *("critic_lr", "critic_lr_schedule", "value_coef", "spread", "initial_spread"),
    ]
)


@dataclass(frozen=True)
class PolicyGradient(Algorithm):
    estimator: str
    n_steps: int
    baseline: bool
    auto_lam: bool

    @classmethod
    def conflict(cls, settings: Settings) -> str | None:
        if not settings.baseline and settings.estimator in ("td", "n_step", "gae"):
            cure = "For no baseline, set estimator reward_to_go"
            return f"estimator {settings.estimator} always subtracts the critic. {cure}"
        if settings.lam == "auto" and settings.num_envs < 2:
            return "lam auto compares the gradients of different environments. Set num_envs to 2 or more"
        return None

    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        return super().hyperparams(settings, progress) | {
            "lam": auto_lam.CRITIC_LAM if settings.lam == "auto" else value_at(settings.lam, progress),
            "entropy_coef": value_at(settings.entropy_coef, progress),
            "value_coef": settings.value_coef,
            "normalize_advantages": settings.normalize_advantages,
        }

    def own_state(self, agent: Agent) -> dict[str, Array | FlatParams]:
        return {"lam_evidence": auto_lam.no_evidence()}

    def improve(
        self, state: TrainState, batch: Batch, samples: Any, hyper: Hyperparams, behaviour: Agent
    ) -> tuple[TrainState, Arrays]:
        """One gradient step on the whole batch. It gives the new state and the gradient norms."""
        return optim.step(lambda weights: self.loss(weights, batch, hyper), self.network, state, hyper)

    def update(
        self, state: TrainState, experience: Experience, samples: Any, hyper: Hyperparams
    ) -> tuple[TrainState, Array, Arrays]:
        advantages, targets = self.estimate(experience, hyper)
        metrics = {"lam": hyper["lam"]} if self.estimator == "gae" else {}
        if self.auto_lam:
            state, metrics["lam"], advantages = auto_lam.steer(self, state, experience, hyper["gamma"])
        state, batch = self.prepare(state, experience, advantages, targets, hyper)
        state, norms = self.improve(state, batch, samples, hyper, experience.behaviour)
        return state, advantages, metrics | policy_metrics(self, state.agent, batch, samples, hyper) | norms

    def estimate(self, experience: Experience, hyper: Hyperparams) -> tuple[Array, Array]:
        """Each step's raw advantage and the critic's target, `[time, env]`, by the public estimators."""
        match self.estimator:
            case "td":
                advantages = estimators.td(*experience.series, hyper["gamma"])
            case "n_step":
                advantages = estimators.n_step(*experience.series, hyper["gamma"], self.n_steps)
            case "gae":
                advantages = estimators.gae(*experience.series, hyper["gamma"], hyper["lam"])
            case _:
                return self._from_returns(experience, hyper["gamma"])
        return advantages, advantages + experience.values

    def prepare(
        self, state: TrainState, experience: Experience, advantages: Array, targets: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Batch]:
        rollout = experience.rollout
        actions, extras = all_flat(rollout.actions), all_flat(rollout.extras)
        log_probs = Distribution.of(extras).given(extras).log_prob(actions)
        state, standardised = self.standardise(state, advantages, rollout.valid)
        advantages = jnp.where(hyper["normalize_advantages"], standardised, advantages)
        inputs, length = all_flat(rollout.inputs), len(rollout.rewards)
        return state, Batch(inputs, actions, extras, log_probs, flat(advantages), flat(targets), None, length)

    def standardise(self, state: TrainState, advantages: Array, valid: Array) -> tuple[TrainState, Array]:
        shifted = advantages - advantages[0, 0]  # so that equal advantages give exactly 0
        spread = shifted.std()
        return state, (shifted - shifted.mean()) / jnp.where(spread > 0, spread, 1)

    def loss(self, weights: Weights, batch: Batch, hyper: Hyperparams) -> Array:
        outputs = self.network.apply(weights, batch.inputs, batch.length)
        return self.actor_loss(outputs, batch, hyper) + self.critic_loss(outputs, batch, hyper)

    def actor_loss(self, outputs: Outputs, batch: Batch, hyper: Hyperparams) -> Array:
        """At the policy that acted, its gradient is minus the mean of `advantage * grad log pi`, and the bonus."""
        distribution = outputs.distribution
        advantages = jax.lax.stop_gradient(batch.advantages)
        objective = self.objective(batch.importance_ratio(distribution), advantages, hyper)
        return -batch.average(objective) - hyper["entropy_coef"] * batch.average(distribution.entropy())

    def objective(self, ratio: Array, advantages: Array, hyper: Hyperparams) -> Array:
        return ratio * advantages

    def critic_loss(self, outputs: Outputs, batch: Batch, hyper: Hyperparams) -> Array:
        return hyper["value_coef"] * batch.average((outputs.value - batch.targets) ** 2) / 2

    def bootstrap_values(self, experience: Experience) -> Array:
        """What stands in for the rest of an episode that was cut off, in a return."""
        return experience.next_values

    def _from_returns(self, experience: Experience, gamma: Array) -> tuple[Array, Array]:
        rewards, values, next_values, terminated, truncated = experience.series
        bootstrap = self.bootstrap_values(experience)
        if self.estimator == "whole_return":
            window_ends = np.arange(len(rewards))[:, None] == len(rewards) - 1
            rest = jnp.where((truncated | window_ends) & ~terminated, gamma * bootstrap, 0)
            returns = estimators.whole_return(rewards + rest, terminated, truncated)
        else:
            returns = estimators.reward_to_go(rewards, terminated, truncated, gamma, bootstrap)
        targets = estimators.reward_to_go(rewards, terminated, truncated, gamma, next_values)
        return returns - values if self.baseline else returns, targets
