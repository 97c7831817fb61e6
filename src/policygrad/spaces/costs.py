"""Terms for fitting the part of a reward that is a cost of acting."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from policygrad.arrays import Array
from policygrad.spaces.actions import CONTINUOUS, DISCRETE, ActionSpec, ContinuousLeaf


def cost_terms(drawn: Mapping[str, Array], actions: ActionSpec, xp: ModuleType = np) -> Array:
    """`[term, sample]`: a flag for each choice, each real entry with its size and square, and each Box's norm."""
    terms = [drawn[DISCRETE][:, entry] == np.arange(count)[:, None] for entry, count in enumerate(actions.counts)]
    for leaf in (leaf for leaf in actions.leaves if isinstance(leaf, ContinuousLeaf)):
        values = (
            leaf.decode(drawn[CONTINUOUS][:, leaf.columns], xp).reshape(len(drawn[CONTINUOUS]), -1).T.astype(np.float32)
        )
        terms += [values, abs(values), values**2, xp.linalg.norm(values, axis=0, keepdims=True)]
    return xp.concatenate(terms, dtype=np.float32)
