"""`lam="auto"`: steer the actor's lambda by the measured bias and variance of its gradient."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.learn.state import Array, Knobs
from policygrad.rollout import Rollout

CANDIDATES = np.array([0.6, 0.8, 0.9, 0.95, 0.98, 1.0], np.float32)
SMOOTHING = 0.92
VARIANCE_WEIGHT = 0.1


class Evidence(NamedTuple):
    """Running means over updates, one entry per candidate."""

    bias: Array
    variance: Array

    @classmethod
    def empty(cls) -> "Evidence":
        return cls(np.zeros_like(CANDIDATES), np.zeros_like(CANDIDATES))


def steer(
    evidence: Evidence, rollout: Rollout, values: Array, next_values: Array, scores: Array, trunk: Array, knobs: Knobs
) -> tuple[Evidence, Array, Array]:
    """The new evidence, the chosen lambda and its advantages."""
    ends, (steps, copies) = (rollout.terminated, rollout.truncated), values.shape
    advantages = jax.vmap(lambda lam: estimators.gae(rollout.rewards, values, next_values, *ends, knobs.gamma, lam))(
        CANDIDATES
    )
    valid = rollout.valid
    centred = (advantages - (advantages * valid).sum(axis=(1, 2), keepdims=True) / valid.sum()) * valid
    scores, trunk = (part.reshape(-1, steps, copies) for part in (scores, trunk))
    gradients = jnp.einsum("ktn,atn,htn->knah", centred, scores, trunk).reshape(len(CANDIDATES), copies, -1)
    gaps = gradients - gradients[-1]
    bias = ((gaps.sum(axis=1) ** 2).sum(axis=1) - (gaps**2).sum(axis=(1, 2))) / (copies * (copies - 1))
    variance = gradients.var(axis=1, ddof=1).sum(axis=1) / copies
    unit = variance[-1] + 1e-30
    evidence = jax.tree.map(
        lambda old, new: SMOOTHING * old + (1 - SMOOTHING) * new / unit, evidence, Evidence(bias, variance)
    )
    best = jnp.argmin(jnp.maximum(evidence.bias, 0) + VARIANCE_WEIGHT * evidence.variance)
    return evidence, jnp.asarray(CANDIDATES)[best], advantages[best]
