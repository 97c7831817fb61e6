"""How the policy stands, and what an update did to it."""

import jax.numpy as jnp

from policygrad.learn.state import Agent, Array, Batch, Knobs
from policygrad.policy.network import Network

PROBE_SIZE = 256


def probe(
    network: Network, before: Agent, after: Agent, batch: Batch, knobs: Knobs, minibatches: Array | None
) -> dict[str, Array]:
    """Where the batch is shuffled anyway, a random part of it is enough to tell."""
    if minibatches is not None:
        batch = batch.take(minibatches.ravel()[: min(PROBE_SIZE, len(batch.weights))])
    old, new = (
        network.distribution(network.unpack(agent.parameters), batch.features, batch.masks, jnp)
        for agent in (before, after)
    )
    ratio = jnp.exp(new.log_prob(batch.actions) - batch.log_probs)
    series = {"kl": old.kl(new), "entropy": old.entropy(), "clip_fraction": abs(ratio - 1) > knobs.clip_range}
    if network.head == "gaussian":
        series["spread"] = jnp.broadcast_to(old.spread, old.mean.shape).mean(axis=0)
    else:
        series["max_entropy"] = old.max_entropy()
    return dict(zip(series, jnp.average(jnp.stack(list(series.values())), axis=1, weights=batch.shares)))
