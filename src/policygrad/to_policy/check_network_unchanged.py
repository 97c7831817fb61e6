"""Whether a user's network is still the one that a stored policy's weights belong to."""

import dataclasses

import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.errors import BadInput
from policygrad.inference.policy import Policy
from policygrad.settings import Settings
from policygrad.to_policy.convert import policy_graph


def check_same_network(stored: Policy, algorithm: Algorithm, settings: Settings) -> None:
    """An edit may leave the weights' shapes as they were, so the two are compared by their values."""
    if ":" not in settings.network or not stored.examples:
        return
    rebuilt = dataclasses.replace(stored, graph=policy_graph(algorithm))
    memory = stored.initial_memory(len(next(iter(stored.examples.values()))))
    try:
        before, now = (policy.values(stored.examples, memory) for policy in (stored, rebuilt))
        is_same = np.allclose(now, before, rtol=0, atol=1e-3 * abs(before).max())
    except (KeyError, ValueError):  # it has other weights
        is_same = False
    if not is_same:
        raise BadInput(
            f"The network {settings.network} no longer computes what the stored policy does, so its weights would "
            "lose their meaning. Undo the edit, or name the earlier code with --network FILE.py:name, or begin a new "
            "run."
        )
