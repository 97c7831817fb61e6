"""What an update is given: the recipe that shapes its program, the numbers that do not, and the learner's state."""

from typing import Any, NamedTuple

import numpy as np
import optax

from policygrad.policy.network import Network, Parameters
from policygrad.policy.normalizer import Moments
from policygrad.settings import Settings, decay, value_at

Array = Any


class Recipe(NamedTuple):
    """The settings that change the program. A new recipe compiles anew."""

    algo: str
    estimator: str
    n_steps: int
    baseline: bool
    auto_lam: bool
    network: Network

    @classmethod
    def of(cls, settings: Settings, network: Network) -> "Recipe":
        auto_lam = settings.lam == "auto" and not settings.why_unused("lam")
        return cls(settings.algo, settings.estimator, settings.n_steps, settings.baseline, auto_lam, network)


class Knobs(NamedTuple):
    """The plain numbers of one update. They travel as one array, and a new value compiles nothing."""

    gamma: Array
    lam: Array
    actor_lr: Array
    critic_lr: Array
    entropy_coef: Array
    value_coef: Array
    max_grad_norm: Array
    joint_clip: Array
    clip_range: Array
    max_kl: Array
    target_rate: Array
    normalize_advantages: Array
    normalize_rewards: Array
    normalize_observations: Array

    @classmethod
    def at(cls, settings: Settings, progress: float) -> "Knobs":
        actor_lr = settings.actor_lr * decay(settings.lr_schedule, progress)
        critic_lr = settings.critic_lr * decay(settings.critic_lr_schedule or settings.lr_schedule, progress)
        return cls(
            settings.gamma,
            0.95 if settings.lam == "auto" else value_at(settings.lam, progress),
            actor_lr,
            actor_lr if settings.algo == "dqn" else critic_lr,
            value_at(settings.entropy_coef, progress),
            settings.value_coef,
            settings.max_grad_norm or np.inf,
            settings.joint_clip,
            value_at(settings.clip_range, progress) if settings.algo == "ppo" else np.inf,
            settings.max_kl,
            settings.target_rate,
            settings.normalize_advantages,
            settings.normalize_rewards,
            settings.normalize_observations,
        )


class Agent(NamedTuple):
    """All that it takes to act."""

    parameters: Parameters
    observations: Moments
    returns: Moments


class Learner(NamedTuple):
    agent: Agent
    optimizer: optax.ScaleByAdamState
    running_returns: Array
    """Each environment's discounted sum of rewards so far, whose size is the reward's unit."""
    weights: Moments
    """Recent gradient weights, to standardise a single episode's."""
    typical_batch: Array
    """The usual number of steps in an update."""
    memory: Any
    """What one update rule alone keeps: DQN's replay buffer, or the measurements that steer lambda."""

    @classmethod
    def initial(cls, agent: Agent, copies: int, memory: Any) -> "Learner":
        zeros = Parameters(*map(np.zeros_like, agent.parameters))
        return cls(
            agent,
            optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros),
            np.zeros(copies, np.float32),
            Moments.empty(),
            np.zeros((), np.float32),
            memory,
        )


class Batch(NamedTuple):
    """Samples ready for a loss, batch first."""

    features: Array
    actions: Array
    masks: Array | None
    log_probs: Array
    """Under the policy at the start of the update."""
    weights: Array
    targets: Array
    shares: Array | None
    """Each sample's share of the loss, where they differ."""

    def average(self, per_sample: Array) -> Array:
        return per_sample.mean() if self.shares is None else self.shares @ per_sample

    def take(self, indices: Array) -> "Batch":
        return Batch(*(None if part is None else take_rows(part, indices) for part in self))


def take_rows(array: Array, indices: Array) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def flat(array: Array) -> Array:
    """`[time, copy, ...]` as `[sample, ...]`."""
    return None if array is None else array.reshape(-1, *array.shape[2:])
