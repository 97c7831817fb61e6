"""What an update is given, and what it gives back."""

from typing import Any, NamedTuple

import optax

from policygrad.algorithms.buffers.replay import Transitions
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import Agent
from policygrad.rollout import Rollout


class TrainState(NamedTuple):
    agent: Agent
    optimizer: dict[str, optax.OptState]
    """For the `actor` and for the `critic`."""
    running_returns: Array
    """`[env]`: the discounted sum of rewards so far, whose size gives the reward scale."""
    own: dict[str, Any]
    """What the algorithm and its parts keep, such as a target network."""

    def with_params(self, changed: Arrays) -> "TrainState":
        return self._replace(agent=self.agent._replace(params=self.agent.params | changed))

    def with_own(self, **changed: Any) -> "TrainState":
        return self._replace(own=self.own | changed)


class Experience(NamedTuple):
    """A rollout with the critic's values. Rewards and values are `[time, env]`, divided by `reward_scale`."""

    rollout: Rollout
    rewards: Array
    values: Array
    next_values: Array
    """Of what each step led to, before any reset."""
    reward_scale: Array
    behaviour: Agent
    """The agent that collected it, whose statistics do not include it yet."""
    replayed: Transitions | None = None
    """For an off-policy algorithm: a minibatch for each gradient step, with raw rewards."""
    bonus: Array | None = None
    """What a part adds to the actor's advantages, in units of their standard deviation."""
    teacher: Agent | None = None
    """A policy that an off-policy algorithm should stay near, with the weight `hyper["anchor"]`."""

    @property
    def series(self) -> tuple[Array, Array, Array, Array, Array]:
        """The arguments that the functions of `policygrad.estimators` begin with."""
        return self.rewards, self.values, self.next_values, self.rollout.terminated, self.rollout.truncated


Update = tuple[TrainState, Array, Arrays]
"""The new state, the raw advantages `[time, env]`, and named metrics."""
