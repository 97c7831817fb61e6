"""What the algorithms that learn from replay share: a target network, and a reward scale for rare rewards."""

import jax.numpy as jnp
import optax

from policygrad.algorithms.state import TrainState
from policygrad.arrays import Array
from policygrad.networks import normalizer
from policygrad.networks.actor_critic import Agent
from policygrad.networks.normalizer import RETURNS, Statistics

# In units of `reward_scale`.
LARGEST_RETURN = 5


def target_agent(state: TrainState) -> Agent:
    return state.agent._replace(params=state.own["target"])


def polyak_update(state: TrainState, rate: Array) -> TrainState:
    return state.with_own(target=optax.incremental_update(state.agent.params, state.own["target"], rate))


def scale_for_rare_rewards(statistics: Statistics) -> Array:
    """A rare reward hardly widens the deviation of returns, and would be huge if measured by that alone."""
    return jnp.maximum(normalizer.reward_scale(statistics[RETURNS]), statistics[RETURNS].peak / LARGEST_RETURN)
