"""What an update is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import FlatParams
from policygrad.networks.distributions import Distribution
from policygrad.networks.normalizer import Statistics
from policygrad.rollout import Rollout

MAX_LOG_RATIO = 20  # after a wild step the ratio would overflow, and take the run with it

RATES = ("actor_lr", "critic_lr")


class Agent(NamedTuple):
    """All that it takes to act."""

    params: FlatParams
    statistics: Statistics


class AdamState(NamedTuple):
    steps: Array
    mean: FlatParams
    """Of recent gradients."""
    square: FlatParams


class TrainState(NamedTuple):
    agent: Agent
    optimizer: AdamState
    running_returns: Array
    """`[env]`: the discounted sum of rewards so far, whose size is the reward's unit."""
    own: dict[str, Array | FlatParams]
    """What one algorithm alone keeps, such as a target network. The names are its keys in a checkpoint."""

    def with_params(self, params: FlatParams) -> "TrainState":
        return self._replace(agent=self.agent._replace(params=params))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scalars:
    """Named numbers in one array, which enters and leaves a compiled program faster than many."""

    values: Array
    names: tuple[str, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, numbers: Mapping[str, float | Array], xp: ModuleType = np) -> "Scalars":
        return cls(xp.array(list(numbers.values()), np.float32), tuple(numbers))

    def __getitem__(self, name: str) -> Array:
        return self.values[self.names.index(name)]

    def replaced(self, name: str, value: Array) -> "Scalars":
        return Scalars(jnp.asarray(self.values).at[self.names.index(name)].set(value), self.names)

    def to_dict(self) -> dict[str, float]:
        return dict(zip(self.names, np.asarray(self.values).tolist()))


Hyperparams = Scalars
"""The plain numbers of one update. A new value compiles nothing."""


class Experience(NamedTuple):
    """A rollout as the critic sees it. Rewards and values are `[time, env]`, in units of `reward_scale`."""

    rollout: Rollout
    values: Array
    next_values: Array
    reward_scale: Array
    behaviour: Agent
    """The agent that collected it, whose statistics have not yet counted it in."""

    @property
    def series(self) -> tuple[Array, Array, Array, Array, Array]:
        """The arguments that the estimators begin with."""
        return self.rollout.rewards, self.values, self.next_values, self.rollout.terminated, self.rollout.truncated


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Batch:
    """Samples ready for a loss, `[sample, ...]`. They are `length` steps of several sequences, time first."""

    inputs: Arrays
    actions: Arrays
    extras: Arrays
    log_probs: Array
    """Under the policy that acted, with the normaliser as it was then."""
    advantages: Array
    targets: Array
    sample_weights: Array | None
    """Each sample's share of the loss, where they differ."""
    length: int = field(metadata={"static": True})

    def average(self, per_sample: Array) -> Array:
        return per_sample.mean() if self.sample_weights is None else self.sample_weights @ per_sample

    def importance_ratio(self, distribution: Distribution) -> Array:
        """How much likelier each action is now than when it was taken."""
        log_probs = distribution.given(self.extras).log_prob(self.actions)
        return jnp.exp(jnp.minimum(log_probs - self.log_probs, MAX_LOG_RATIO))

    def take(self, indices: Array) -> "Batch":
        """The samples `indices[time, sequence]`."""

        def rows(array: jax.Array) -> jax.Array:
            return array.at[indices.ravel()].get(mode="promise_in_bounds", wrap_negative_indices=False)

        return Batch(**vars(jax.tree.map(rows, self)) | {"length": len(indices)})


class Report(NamedTuple):
    """An update's raw material for metrics."""

    scalars: Scalars
    series: Array
    """`[4, time, env]`, in the environment's units: values, one-step returns, whole returns and raw advantages."""
