"""PPO's update as two halves that can run at the same time: the actor's epochs, and the critic's.

The advantages are fixed before the epochs begin, so an actor and a critic that share no weight need nothing more of
each other.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import jax.numpy as jnp

from policygrad.algorithms import optim
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.ppo import PPO
from policygrad.algorithms.state import AdamState, Batch, Hyperparams, Report, Scalars, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.rollout import Rollout
from policygrad.settings import Settings


class LearnedCritic(NamedTuple):
    params: Array
    mean: Array
    square: Array
    grad_norm: Array
    finite: Array


@dataclass(frozen=True)
class Half(PPO):
    part: optim.Part

    @classmethod
    def of(cls, whole: Algorithm, part: optim.Part) -> "Half":
        return cls(**{field.name: getattr(whole, field.name) for field in fields(whole)}, part=part)

    def step(self, state: TrainState, minibatch: Batch, hyper: Hyperparams) -> tuple[TrainState, Arrays]:
        gradients = optim.gradients_of(lambda weights: self.loss(weights, minibatch, hyper), self.network, state)
        state, norm = optim.step_one(self.part, gradients, state, state.optimizer.steps, optim.Adam(), hyper)
        return optim.counted(state), {f"{part}_grad_norm": norm * (part == self.part) for part in gradients._fields}

    def learn_critic(self, state: TrainState, rollout: Rollout, samples: Array, hyper: Hyperparams) -> LearnedCritic:
        """The compiler drops the rest of the update, which the actor's half reports."""
        state, report = self.learn(state, rollout, samples, hyper)
        params, norm = state.agent.params.critic, report.scalars["critic_grad_norm"]
        moments = state.optimizer.mean.critic, state.optimizer.square.critic
        return LearnedCritic(params, *moments, norm, jnp.isfinite(params.sum() + norm))


def can_halve(algorithm: Algorithm, settings: Settings) -> bool:
    """A joint clip ties the two together, and so does an early stop."""
    are_tied = algorithm.network.shares_weights or settings.joint_clip or settings.target_kl is not None
    return type(algorithm) is PPO and not are_tied


def joined(state: TrainState, report: Report, critic: LearnedCritic) -> tuple[TrainState, Report]:
    """What the actor's half gave, with the critic's put in."""
    steps, mean, square = state.optimizer
    optimizer = AdamState(steps, mean._replace(critic=critic.mean), square._replace(critic=critic.square))
    state = state.with_params(state.agent.params._replace(critic=critic.params))._replace(optimizer=optimizer)
    metrics = report.scalars.to_dict()
    metrics |= {"critic_grad_norm": float(critic.grad_norm), "finite": metrics["finite"] and bool(critic.finite)}
    return state, report._replace(scalars=Scalars.of(metrics))
