"""How real rewards follow `compute_reward`. A wrapper may scale them, and the two may not agree at all."""

from typing import NamedTuple

import numpy as np

from policygrad.arrays import Array

# The shares of steps that may misfit. At the goal, a penalty with another cause looks like a miss.
MISFITS_NEAR, MISFITS_FAR, FORGIVEN_MISFITS = 0.2, 0.01, 2
FIT_ROUNDS = 20


class Relation(NamedTuple):
    scale: float = 1.0
    """What one unit of `compute_reward` is worth in real reward. 0 where the real steps contradict it."""
    direction: float = 1.0
    """-1 if `compute_reward` is lower at the goal than elsewhere."""

    @property
    def reason(self) -> str | None:
        """Why rewards are not relabelled just as `compute_reward` says."""
        if self.scale == 0:
            return "the real rewards do not follow compute_reward, so no step is relabelled"
        return None if self.scale == 1 else f"the real rewards are taken to be {self.scale:g} times compute_reward"


def measure(
    rewards: np.ndarray, goal_rewards: np.ndarray, at_goal: float, costs: Array, terminated: np.ndarray
) -> Relation:
    """From real steps, with `compute_reward` for each of them and `at_goal`, and their `cost_terms`."""
    gaps = goal_rewards.astype(np.float64) - at_goal
    if not gaps.any():
        return Relation(0)
    direction, reach = -1.0 if gaps.mean() > 0 else 1.0, np.abs(gaps).max()
    terms = np.vstack([gaps / reach, np.ones(len(gaps)), costs[: len(gaps) // 4]]).T
    weights = _median_fit(terms, rewards)
    fitted = (terms * weights).sum(axis=1)
    if np.ptp(gaps):
        scale = weights[0] / reach * (abs(weights[0]) > 1e-3 * np.abs(rewards - np.median(rewards)).mean())
    elif goal_rewards[0] and abs(ratio := fitted.max() / goal_rewards[0]) > 1e-6:
        # No goal has been reached yet, so only a large factor shows. Another sign may mean that the goal is bad.
        scale = direction if 0.5 < direction * ratio < 2 else ratio * (direction * ratio > 0)
    else:
        scale = direction

    # A step misfits if it pays like one on the other side of the goal's edge. Other outliers are the task's own.
    is_near, residuals = np.abs(gaps) < reach / 2, rewards - fitted
    towards_other_side = residuals * np.sign(scale * direction) * np.where(is_near, -1, 1)
    tolerance = abs(scale) * reach * (0.5 if len(np.unique(gaps)) <= 2 else 0.1)
    misfits = (towards_other_side > tolerance) & ~(terminated & (residuals < 0))
    sides = (is_near, MISFITS_NEAR), (~is_near, MISFITS_FAR)
    holds = all(misfits[side].sum() <= FORGIVEN_MISFITS + share * side.sum() for side, share in sides)
    return Relation(float(f"{scale:.3g}") if holds else 0, direction)


def _median_fit(terms: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Least absolute deviations, by reweighted least squares, which a crash's penalty does not sway.

    It avoids BLAS, whose threads cost far more than sums of this size.
    """
    trust, least = np.ones(len(targets)), 1e-7 * np.abs(targets).max() or 1
    for _ in range(FIT_ROUNDS):
        trusted = terms.T * trust
        weights = np.linalg.lstsq(np.einsum("in,nj->ij", trusted, terms), (trusted * targets).sum(axis=1))[0]
        trust = 1 / np.maximum(np.abs(targets - (terms * weights).sum(axis=1)), least)
    return weights
