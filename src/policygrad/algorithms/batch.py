"""A rollout as samples for a loss."""

import dataclasses

import jax
import jax.numpy as jnp

from policygrad.algorithms.state import Experience
from policygrad.arrays import Array, Arrays
from policygrad.networks.distributions import Distribution
from policygrad.rollout import all_flat, flat

MAX_LOG_RATIO = 20  # after a very large step the ratio would overflow


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    """Arrays `[sample, ...]`. The samples are `length` steps of several sequences, time first."""

    inputs: Arrays
    actions: Arrays
    extras: Arrays
    log_probs: Array
    """Under the policy that acted, with the normaliser as it was then."""
    values: Array
    """The critic's, before this update."""
    advantages: Array
    targets: Array
    weights: Array
    """Each sample's weight in a `mean`. They average 1, and are 0 for steps that are not valid."""
    length: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, experience: Experience, advantages: Array, targets: Array, normalize: Array | bool) -> "Batch":
        """From arrays `[time, env]`. With `normalize`, the advantages get a mean of 0 and a deviation of 1."""
        rollout, valid = experience.rollout, experience.rollout.valid
        if experience.bonus is not None:
            advantages = advantages + _std_or_one(advantages, valid) * experience.bonus
        advantages = jnp.where(normalize, standardized(advantages, valid), advantages)
        actions, extras = all_flat(rollout.actions), all_flat(rollout.extras)
        return cls(
            inputs=all_flat(rollout.inputs),
            actions=actions,
            extras=extras,
            log_probs=Distribution.of(extras).given(extras).log_prob(actions),
            values=flat(experience.values),
            advantages=jax.lax.stop_gradient(flat(advantages)),
            targets=jax.lax.stop_gradient(flat(targets)),
            weights=flat(valid * (valid.size / jnp.maximum(valid.sum(), 1))),
            length=len(valid),
        )

    @property
    def behaviour(self) -> Distribution:
        """The policy that acted."""
        return Distribution.of(self.extras)

    def log_prob(self, policy: Distribution) -> Array:
        """Of each action, given any part of the noise that persisted over steps."""
        return policy.given(self.extras).log_prob(self.actions)

    def ratio(self, policy: Distribution) -> Array:
        """How much likelier each action is under `policy` than when it was taken."""
        return jnp.exp(jnp.minimum(self.log_prob(policy) - self.log_probs, MAX_LOG_RATIO))

    def mean(self, per_sample: Array) -> Array:
        return (self.weights * per_sample).mean()

    def take(self, indices: Array) -> "Batch":
        """The samples `indices[time, sequence]`."""

        def rows(array: jax.Array) -> jax.Array:
            return array.at[indices.ravel()].get(mode="promise_in_bounds", wrap_negative_indices=False)

        return dataclasses.replace(jax.tree.map(rows, self), length=len(indices))


def standardized(values: Array, valid: Array) -> Array:
    return _centred(values, valid) / _std_or_one(values, valid)


def _centred(values: Array, valid: Array) -> Array:
    shifted = values - values.ravel()[valid.argmax()]  # so that equal values give exactly 0
    return (shifted - (shifted * valid).sum() / jnp.maximum(valid.sum(), 1)) * valid


def _std_or_one(values: Array, valid: Array) -> Array:
    variance = (_centred(values, valid) ** 2).sum() / jnp.maximum(valid.sum(), 1)
    return jnp.sqrt(jnp.where(variance > 0, variance, 1))
