"""How the policy stood, and what an update did to it."""

import math

import jax.numpy as jnp

from policygrad.algorithms.batch import Batch
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import ActorCritic, Agent
from policygrad.spaces.actions import CONTINUOUS, DISCRETE

SAMPLES = 256


def describe_policy(
    network: ActorCritic,
    after: Agent,
    batch: Batch,
    minibatches: Array | None = None,
    clip_range: Array | float = math.inf,
) -> Arrays:
    """The KL is from the policy that acted to the one that will, so it includes the normaliser's move."""
    if minibatches is not None and len(batch.advantages) > SAMPLES:  # a random part is enough to tell
        enough = math.ceil(SAMPLES / minibatches[0].size)
        batch = batch.take(jnp.concatenate(list(minibatches[:enough]), axis=1))
    old, new = batch.behaviour, network.apply(after, batch.inputs, batch.length).distribution
    series = {"kl": old.kl(new), "entropy": old.entropy(), "clip_fraction": jnp.abs(batch.ratio(new) - 1) > clip_range}
    if CONTINUOUS in old.parts:
        series["spread"] = old.parts[CONTINUOUS].std.mean(axis=1)
    else:
        series["max_entropy"] = old.parts[DISCRETE].max_entropy()
    means = jnp.stack(list(series.values())) @ batch.weights / jnp.maximum(batch.weights.sum(), 1e-9)
    return dict(zip(series, means))
