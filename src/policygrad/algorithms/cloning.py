"""How far a policy is from a teacher's actions. Every result is `[batch]`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays
from policygrad.networks.distributions import ILLEGAL
from policygrad.spaces.actions import CONTINUOUS, DISCRETE

# The share of a clone's choices that are random. Without them it could never find a better one.
SLIP_CHANCE = 0.15
# Errors in a range count as under a Gaussian of this spread, where 1 is half of a bounded range.
TOLERANCE = 0.2


class DemoBatch(NamedTuple):
    """Demonstrated steps, `[sample, ...]`."""

    inputs: Arrays
    wanted: Arrays
    """The teacher's actions."""
    taken: Arrays
    """Those actions after the disturbance, which is what the environment got."""
    targets: Array
    """The lambda-returns that followed, in units of `reward_scale`."""


def cloning_loss(heads: Arrays, wanted: Arrays) -> Array:
    """It leaves a Gaussian's spread alone, which is for exploring."""
    terms = [choice_loss(heads["logits"], wanted[DISCRETE])] if DISCRETE in wanted else []
    terms += [range_loss(heads["mean"], wanted[CONTINUOUS])] if CONTINUOUS in wanted else []
    return sum(terms[1:], start=terms[0])


def choice_loss(logits: Array, wanted: Array) -> jax.Array:
    """Cross-entropy with smoothed labels. A choice that the mask forbids teaches nothing."""
    legal, is_wanted = _legal_and_wanted(logits, wanted)
    slip_chance = SLIP_CHANCE / logits.shape[1]
    chances = (1 - slip_chance) * is_wanted + slip_chance * legal / legal.sum(axis=2, keepdims=True)
    per_entry = -jnp.where(legal, chances * jax.nn.log_softmax(logits), 0).sum(axis=2)
    return (per_entry * is_wanted.any(axis=2)).sum(axis=1)


def range_loss(mean: Array, wanted: Array) -> jax.Array:
    return jnp.sum(((mean - wanted) / TOLERANCE) ** 2, axis=1) / 2


def margin_loss(values: Array, wanted: Array, margin: float) -> jax.Array:
    """For action values `[batch, entry, choice]`: 0 once the wanted choice leads every legal one by the margin."""
    _, is_wanted = _legal_and_wanted(values, wanted)
    rival = jnp.where(is_wanted, values, values + margin).max(axis=2)
    shortfall = rival - jnp.where(is_wanted, values, 0).sum(axis=2)
    return jnp.where(is_wanted.any(axis=2), shortfall, 0).sum(axis=1)


def _legal_and_wanted(logits: Array, wanted: Array) -> tuple[Array, Array]:
    legal = logits > ILLEGAL / 2
    return legal, legal & (wanted[:, :, None] == np.arange(logits.shape[2]))
