"""How the policy stood, and what an update did to it."""

import math

import jax.numpy as jnp

from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.state import Agent, Batch, Hyperparams
from policygrad.arrays import Array, Arrays
from policygrad.networks.distributions import Distribution
from policygrad.spaces.actions import CONTINUOUS, DISCRETE

SAMPLES = 256


def policy_metrics(
    algorithm: Algorithm, after: Agent, batch: Batch, minibatches: Array | None, hyper: Hyperparams
) -> Arrays:
    """The KL is from the policy that acted to the one that will, so it includes the normaliser's move."""
    if minibatches is not None and len(batch.advantages) > SAMPLES:  # a random part is enough to tell
        enough = math.ceil(SAMPLES / minibatches[0].size)
        batch = batch.take(jnp.concatenate(list(minibatches[:enough]), axis=1))
    old = Distribution.of(batch.extras)
    new = algorithm.network.apply(algorithm.weights(after), batch.inputs, batch.length).distribution
    clip_range = hyper["clip_range"] if "clip_range" in hyper.names else jnp.inf
    clipped = jnp.abs(batch.importance_ratio(new) - 1) > clip_range
    series = {"kl": old.kl(new), "entropy": old.entropy(), "clip_fraction": clipped}
    if CONTINUOUS in old.parts:
        series["spread"] = old.parts[CONTINUOUS].spread.mean(axis=1)
    else:
        series["max_entropy"] = old.parts[DISCRETE].max_entropy()
    return dict(zip(series, jnp.average(jnp.stack(list(series.values())), axis=1, weights=batch.sample_weights)))
