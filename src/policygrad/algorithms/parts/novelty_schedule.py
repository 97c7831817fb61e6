"""Decide how long a run begins with a search for novel states.

It lasts while the state makes no difference to the reward, and never starts again: a task that only punishes failure
also has flat rewards, once it is solved.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array
from policygrad.rollout import Rollout, all_flat
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.costs import cost_terms

ROUNDING = 1e-3  # of an array's range: a smaller remainder counts as 0
# What an update leaves of the strength, once the state has made a difference. One find is too little to learn from.
DECAY = 0.95
STRENGTH_AMONG_PENALTIES = 0.25


class NoveltySearch(NamedTuple):
    strength: Array
    """It only falls, from 1 to 0."""
    first_penalty: Array
    """The mean penalty of the first batch, in which the policy acted at random. Infinite until then."""


def begun() -> np.ndarray:
    return np.array([1, np.inf], np.float32)


def is_over(search: Array, rewards: Array) -> bool:
    """What the host can tell without `after`: a positive reward in the first batch means that there is no search."""
    strength, first_penalty = np.asarray(search)
    return bool(strength == 0 or (np.isinf(first_penalty) and rewards.max() > 0))


def after(earlier: NoveltySearch, rollout: Rollout, actions: ActionSpec) -> NoveltySearch:
    """The search after one more batch, whose rewards are in the environment's units."""
    rewards, terminated, best = rollout.rewards.ravel(), rollout.terminated & rollout.valid, rollout.rewards.max()
    # What the actions do not explain is due to the state. It is a find if it skews upwards, and else a penalty.
    skew = (residuals(rewards, cost_terms(all_flat(rollout.actions), actions, jnp)) ** 3).sum()
    penalty, is_first = jnp.where(skew < 0, best - rewards.mean(), 0), jnp.isinf(earlier.first_penalty)
    first_penalty = jnp.where(is_first, penalty, earlier.first_penalty)

    # Copies that all terminate at once were stopped by a clock. With no rewards, an end makes no difference.
    by_clock = terminated.all(axis=1, keepdims=True) & (terminated.shape[1] > 1)
    found = (skew > 0) | (best > 0) | ((terminated & ~by_clock).any() & rewards.any())
    fading = DECAY * earlier.strength
    without_penalties = jnp.where(found | (earlier.strength < 1), fading * ~is_first, 1) * (first_penalty == 0)

    # Avoiding penalties may be the whole task. Only a fixed cost of time suggests that there is an end to look for.
    pays_for_time = (best < 0) & ((rewards == best).mean() > 0.5)
    crashes = (terminated & (rollout.rewards < best)).any()
    goes_on = pays_for_time & ~crashes & (penalty <= first_penalty)
    among_penalties = goes_on * jnp.minimum(fading, STRENGTH_AMONG_PENALTIES)
    return NoveltySearch(jnp.where(penalty > 0, among_penalties, without_penalties), first_penalty)


def residuals(rewards: Array, terms: Array) -> Array:
    """Of a least-squares fit, by Gram-Schmidt, as shares of the rewards' range. All 0 if the fit is exact."""
    rows = jnp.vstack([terms[: len(rewards) // 4], rewards])  # many more terms would fit any rewards
    rows -= rows[:, :1]  # so that a constant gives exactly 0
    rows = (rows - rows.mean(axis=1, keepdims=True)) / jnp.where(rows.any(axis=1), jnp.ptp(rows, axis=1), 1)[:, None]

    def project_out(index: Array, rows: Array) -> Array:
        row = rows[index]
        return rows - jnp.outer(rows @ row, jnp.where(jnp.abs(row).max() > ROUNDING, row / (row @ row), 0))

    left = jax.lax.fori_loop(0, len(rows) - 1, project_out, rows)[-1]
    return left * (jnp.abs(left).max() > ROUNDING)
