"""`lam="auto"`: steer the actor's lambda by the measured bias and variance of its gradient.

Each candidate's gradient is taken per environment, for the last layer only, which costs no backward pass. Products of
different environments' gradients are free of noise bias. Adam undoes a gradient's scale, so a candidate is judged by
how much of lambda 1's gradient it recovers at its best scale.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.learn.state import Array, Knobs
from policygrad.rollout import Rollout

CANDIDATES = np.array([0.5, 0.8, 0.9, 0.95, 0.98, 0.99], np.float32)
PRIOR = np.array([1, 1, 2, 4, 2, 1], np.float32)
SMOOTHING = 0.9
# Over 1, because epochs on one batch follow its noise further than a single step would.
VARIANCE_WEIGHT = 2.0
# A lead of this share of the best score, plus this much, is worth a factor of e in the vote.
TOLERANCE, NOISE = 0.07, 0.003


class Evidence(NamedTuple):
    """Running means over updates, one entry per candidate, in units of lambda 1's variance."""

    overlap: Array
    """The inner product of its mean with lambda 1's."""
    length: Array
    """The squared length of its mean."""
    variance: Array

    @classmethod
    def empty(cls) -> "Evidence":
        return cls(*[np.zeros_like(CANDIDATES)] * 3)


def steer(
    evidence: Evidence, rollout: Rollout, values: Array, next_values: Array, scores: Array, trunk: Array, knobs: Knobs
) -> tuple[Evidence, Array, Array]:
    """The new evidence, the chosen lambda and its advantages."""

    def gae(lam: Array) -> Array:
        ends = rollout.terminated, rollout.truncated
        return estimators.gae(rollout.rewards, values, next_values, *ends, knobs.gamma, lam)

    (steps, copies), valid = values.shape, rollout.valid
    advantages = jax.vmap(gae)(np.append(CANDIDATES, np.float32(1)))
    centred = (advantages - (advantages * valid).sum(axis=(1, 2), keepdims=True) / valid.sum()) * valid
    scores, trunk = (part.reshape(-1, steps, copies) for part in (scores, trunk))
    gradients = jnp.einsum("ktn,atn,htn->knah", centred, scores, trunk).reshape(len(advantages), copies, -1)

    def across_copies(a: Array, b: Array) -> Array:
        return ((a.sum(axis=1) * b.sum(axis=1)).sum(axis=1) - (a * b).sum(axis=(1, 2))) / (copies * (copies - 1))

    variances = gradients.var(axis=1, ddof=1).sum(axis=1) / copies
    own, unbiased, unit = gradients[:-1], gradients[-1:], variances[-1] + 1e-30
    fresh = Evidence(across_copies(own, unbiased), across_copies(own, own), variances[:-1])
    evidence = Evidence(*(SMOOTHING * old + (1 - SMOOTHING) * new / unit for old, new in zip(evidence, fresh)))
    lam = choose(evidence)
    return evidence, lam, gae(lam)


def choose(evidence: Evidence) -> Array:
    """A soft choice, which stays near 0.95 unless the evidence is clear."""
    spread = jnp.maximum(evidence.length, 0) + VARIANCE_WEIGHT * evidence.variance + 1e-30
    recovered = jnp.maximum(evidence.overlap, 0) ** 2 / spread
    votes = jax.nn.softmax(np.log(PRIOR) + recovered / (TOLERANCE * recovered.max() + NOISE))
    return 1 - jnp.exp(votes @ np.log(1 - CANDIDATES))
