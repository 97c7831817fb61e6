"""`lam="auto"`: steer the actor's lambda by the measured bias and variance of its gradient.

Each candidate's gradient is taken per environment, for the last layer only, which costs no backward pass. Products of
different environments' gradients are free of noise bias. Adam undoes a gradient's scale, so a candidate is judged by
how much of lambda 1's gradient it recovers at its best scale.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.state import Experience, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import ActorCritic, Agent
from policygrad.networks.distributions import Distribution
from policygrad.rollout import Rollout, all_flat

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


@dataclass(frozen=True)
class AutoLambda:
    def own_state(self, agent: Agent) -> dict[str, Any]:
        return {"lam_evidence": np.zeros((len(Evidence._fields), len(CANDIDATES)), np.float32)}

    def before_update(
        self, network: ActorCritic, state: TrainState, experience: Experience, hyper: Hyperparams
    ) -> tuple[TrainState, Experience, Hyperparams]:
        fresh = _measure(network, state.agent, experience, hyper["gamma"])
        evidence = SMOOTHING * state.own["lam_evidence"] + (1 - SMOOTHING) * fresh
        return state.with_own(lam_evidence=evidence), experience, hyper | {"actor_lam": choose(Evidence(*evidence))}


def _measure(network: ActorCritic, agent: Agent, experience: Experience, gamma: Array) -> Array:
    """One batch's `Evidence`, stacked."""

    def gae(lam: Array) -> Array:
        return estimators.gae(*experience.series, gamma, lam)

    valid, num_envs = experience.rollout.valid, experience.values.shape[1]
    advantages = jax.vmap(gae)(np.append(CANDIDATES, np.float32(1)))
    centred = (advantages - (advantages * valid).sum(axis=(1, 2), keepdims=True) / jnp.maximum(valid.sum(), 1)) * valid
    scores, features = _last_layer(network, agent, experience.rollout)
    gradients = jnp.einsum("ktn,tna,tnh->knah", centred, scores, features).reshape(len(advantages), num_envs, -1)

    def across_envs(a: Array, b: Array) -> Array:
        return ((a.sum(axis=1) * b.sum(axis=1)).sum(axis=1) - (a * b).sum(axis=(1, 2))) / (num_envs * (num_envs - 1))

    variances = gradients.var(axis=1, ddof=1).sum(axis=1) / num_envs
    biased, unbiased, unit = gradients[:-1], gradients[-1:], variances[-1] + 1e-30
    return jnp.stack(Evidence(across_envs(biased, unbiased), across_envs(biased, biased), variances[:-1])) / unit


def _last_layer(network: ActorCritic, agent: Agent, rollout: Rollout) -> tuple[Array, Array]:
    """The gradient of each log-probability by the layer's outputs, and the layer's inputs, `[time, env, width]`."""
    actions, extras = all_flat(rollout.actions), all_flat(rollout.extras)

    def log_likelihood(outputs: Arrays) -> Array:
        return Distribution.of(extras | outputs).given(extras).log_prob(actions).sum()

    by_output = jax.grad(log_likelihood)({name: extras[name] for name in ("logits", "mean") if name in extras})
    scores = jnp.concatenate([score.reshape(*rollout.valid.shape, -1) for score in by_output.values()], axis=2)
    features = network.apply(agent, all_flat(rollout.inputs)).actor_features
    return scores, features.written_out().reshape(*rollout.valid.shape, -1)


def choose(evidence: Evidence) -> Array:
    """A soft choice, which stays near 0.95 unless the evidence is clear."""
    mean_square = jnp.maximum(evidence.length, 0) + VARIANCE_WEIGHT * evidence.variance + 1e-30
    recovered = jnp.maximum(evidence.overlap, 0) ** 2 / mean_square
    votes = jax.nn.softmax(np.log(PRIOR) + recovered / (TOLERANCE * recovered.max() + NOISE))
    return 1 - jnp.exp(votes @ np.log(1 - CANDIDATES))
