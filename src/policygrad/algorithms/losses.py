"""Losses as pure functions of arrays. Each gives one number for each sample, and lower is better."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays
from policygrad.networks.distributions import ILLEGAL
from policygrad.spaces.actions import CONTINUOUS, DISCRETE


def surrogate(ratio: Array, advantages: Array) -> Array:
    """At the policy that acted, where the ratio is 1, its gradient is minus `advantage * grad log pi`."""
    return -ratio * advantages


def clipped_surrogate(ratio: Array, advantages: Array, clip_range: Array) -> Array:
    """PPO's objective: once the ratio has moved far enough in the advantage's direction, it gains no more."""
    clipped = jnp.clip(ratio, 1 - clip_range, 1 + clip_range)
    return -jnp.minimum(ratio * advantages, clipped * advantages)


def value_error(values: Array, targets: Array) -> Array:
    return (values - targets) ** 2 / 2


# Imitation

# The share of a clone's discrete actions that are random. Without them it could never find a better one.
SLIP_CHANCE = 0.15
# Errors in a continuous action count as under a Gaussian of this deviation, where 1 is half of a bounded range.
CLONING_STD = 0.2


class DemoBatch(NamedTuple):
    """Demonstrated steps, `[sample, ...]`."""

    inputs: Arrays
    wanted: Arrays
    """The teacher's actions."""
    taken: Arrays
    """Those actions with noise added, which is what the environment got."""
    targets: Array
    """The lambda-returns that followed, in units of `reward_scale`."""


def cloning(heads: Arrays, wanted: Arrays) -> Array:
    """It leaves a Gaussian's deviation alone, which is for exploring."""
    terms = [_discrete_cloning(heads["logits"], wanted[DISCRETE])] if DISCRETE in wanted else []
    terms += [continuous_cloning(heads["mean"], wanted[CONTINUOUS])] if CONTINUOUS in wanted else []
    return sum(terms[1:], start=terms[0])


def continuous_cloning(mean: Array, wanted: Array) -> jax.Array:
    return jnp.sum(((mean - wanted) / CLONING_STD) ** 2, axis=1) / 2


def margin(values: Array, wanted: Array, lead: float) -> jax.Array:
    """For action values `[batch, entry, choice]`: 0 once the wanted choice has that lead over every legal one."""
    _, is_wanted = _legal_and_wanted(values, wanted)
    rival = jnp.where(is_wanted, values, values + lead).max(axis=2)
    shortfall = rival - jnp.where(is_wanted, values, 0).sum(axis=2)
    return jnp.where(is_wanted.any(axis=2), shortfall, 0).sum(axis=1)


def _discrete_cloning(logits: Array, wanted: Array) -> jax.Array:
    """Cross-entropy with smoothed labels. A choice that the mask forbids teaches nothing."""
    legal, is_wanted = _legal_and_wanted(logits, wanted)
    slip_chance = SLIP_CHANCE / logits.shape[1]
    chances = (1 - slip_chance) * is_wanted + slip_chance * legal / legal.sum(axis=2, keepdims=True)
    per_entry = -jnp.where(legal, chances * jax.nn.log_softmax(logits), 0).sum(axis=2)
    return (per_entry * is_wanted.any(axis=2)).sum(axis=1)


def _legal_and_wanted(logits: Array, wanted: Array) -> tuple[Array, Array]:
    legal = logits > ILLEGAL / 2
    return legal, legal & (wanted[:, :, None] == np.arange(logits.shape[2]))
