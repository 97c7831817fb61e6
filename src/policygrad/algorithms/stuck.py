"""Notice that a policy has settled for doing nothing.

Where all that it has met is costs, a policy learns to avoid them, and then its rewards go flat and teach it no more.
A task that is being solved can look much the same, so most of this is about telling the two apart.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array
from policygrad.rollout import Rollout

FLAT = 0.04  # of the largest variance that a batch's rewards have had
STANDS_OUT = 4.0  # times the variance
SHAPED = 0.25  # of `persistence`
# What an update leaves of the urge. Exploring brings the costs back, and must not end at once for that.
URGE_KEPT = 0.95


class Signs(NamedTuple):
    """What the batches so far have shown."""

    urge: Array
    """To explore: 1 while the policy is stuck, and falling once it is not."""
    earnings: Array
    """The sum of the batches' mean rewards."""
    widest_variance: Array
    longest_life: Array
    """The most steps per termination."""
    shaped: Array
    """Whether the reward has followed the state, as a distance to a target does. Flat rewards then mean success."""
    ends_matter: Array
    """Whether the latest episodes to end had unusual last rewards. A batch with no end then shows too little."""


def no_signs() -> np.ndarray:
    return np.zeros(len(Signs._fields), np.float32)


def watch(earlier: Signs, rollout: Rollout) -> Signs:
    """The signs after one more batch, whose rewards are in the environment's units."""
    rewards, ended = rollout.rewards, rollout.ended
    shifted = rewards - rewards[0, 0]  # so that equal rewards deviate by exactly 0
    squared_deviations = (shifted - shifted.mean()) ** 2
    variance, life = squared_deviations.mean(), rewards.size / (1 + rollout.terminated.sum())

    earnings = earlier.earnings + rewards.mean()
    widest_variance = jnp.maximum(earlier.widest_variance, variance)
    longest_life = jnp.maximum(earlier.longest_life, life)
    # A policy that explores acts with purpose, which makes the mere cost of its actions persist.
    shaped = (earlier.shaped > 0) | ((persistence(rewards) > SHAPED) & (earlier.urge == 0))
    ends_stand_out = squared_deviations.mean(where=ended) > STANDS_OUT * variance
    ends_matter = jnp.where(ended.any(), ends_stand_out, earlier.ends_matter > 0)

    is_flat = variance <= jnp.where(shaped | steers(rollout), 0, FLAT * widest_variance)
    earns, finishes_sooner = (rewards.mean() > 0) | (earnings > 0), life <= longest_life / 2
    stuck = is_flat & ~(earns | finishes_sooner | ends_matter)
    urge = jnp.where(stuck, 1, URGE_KEPT * earlier.urge)
    return Signs(urge, earnings, widest_variance, longest_life, shaped, ends_matter)


def steers(rollout: Rollout) -> Array | bool:
    """Whether a Gaussian's actions differ more by the state than by their noise."""
    extras = rollout.extras
    return "mean" in extras and extras["mean"].std(axis=(0, 1)).mean() > extras["spread"].mean()


def persistence(rewards: Array) -> Array:
    """How much more often a reward is nearer to the one before it than to a distant one, from -1 to 1.

    It is near 0 for the cost of a noisy action. Unlike a correlation, it is not swayed by a few large penalties.
    """
    before, distant = jnp.roll(rewards, 1, axis=0), jnp.roll(rewards, (len(rewards) // 2, 1), axis=(0, 1))
    return jnp.sign(jnp.abs(rewards - distant) - jnp.abs(rewards - before)).mean()
