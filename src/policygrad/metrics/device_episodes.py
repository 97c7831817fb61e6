"""Tally a rollout's episodes on the device, into a table whose size does not depend on the number of environments."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array
from policygrad.metrics.episodes import Cohort, Tally

# An episode that is older, in updates, counts as this old.
MOST_AGES = 64


class OpenEpisodes(NamedTuple):
    """Arrays `[env]`."""

    ages: Array
    returns: Array
    lengths: Array

    @classmethod
    def none(cls, num_envs: int) -> "OpenEpisodes":
        return cls(np.zeros(num_envs, np.int32), np.zeros(num_envs, np.float32), np.zeros(num_envs, np.int32))


class TallyTable(NamedTuple):
    """Arrays `[age]`, but for the last two."""

    sums: Array
    """`[age, 4]`, over the episodes that ended: 1, the return less `centre`, its square, and the length."""
    running: Array
    running_length: Array
    centre: Array
    """The mean of the returns. Measured from there, their squares keep their precision."""
    longest: Array

    def to_tally(self) -> Tally:
        centre, ended = float(self.centre), {}
        for age, (count, total, squares, lengths) in enumerate(self.sums.tolist()):
            if count:
                squares += 2 * centre * total + count * centre**2
                ended[age] = Cohort(round(count), total + count * centre, squares, round(lengths))
        running = enumerate(zip(self.running.tolist(), self.running_length.tolist()))
        return Tally(ended, {age: each for age, each in running if each[0]}, int(self.longest))


def tally(
    before: OpenEpisodes, rewards: Array, ended: Array, valid: Array, limit: int | None
) -> tuple[OpenEpisodes, TallyTable]:
    """Arrays are `[time, env]`, and `limit` is the time limit."""

    def step(episodes: OpenEpisodes, given: Any) -> tuple[OpenEpisodes, OpenEpisodes]:
        reward, ends, counts = given
        episodes = OpenEpisodes(episodes.ages, episodes.returns + reward, episodes.lengths + counts)
        return OpenEpisodes(*(jnp.where(ends, 0, part) for part in episodes)), episodes

    ended = ended & valid
    after, at_each_step = jax.lax.scan(step, before, (rewards, ended, valid))
    ages, returns, lengths = at_each_step
    oldest = min(-(-limit // len(rewards)) + 1 if limit else MOST_AGES, MOST_AGES)

    def by_age(ages: Array) -> Array:
        return jnp.minimum(ages, oldest) == np.arange(oldest + 1)[:, None]

    # In each environment, only the first episode can have begun before this rollout.
    centre = jnp.where(ended, returns, 0).sum() / jnp.maximum(ended.sum(), 1)
    terms = jnp.stack([jnp.ones_like(returns), returns - centre, (returns - centre) ** 2, lengths])
    new, old = jnp.where(jnp.stack([ended & (ages == 0), ended & (ages > 0)])[:, None], terms, 0).sum(axis=2)
    sums = (by_age(before.ages).astype(jnp.float32) @ old.T).at[0].add(new.sum(axis=1))
    running = by_age(after.ages) & (after.lengths > 0)
    table = TallyTable(
        sums, running.sum(axis=1), (running * after.lengths).max(axis=1), centre, (ended * lengths).max()
    )
    return after._replace(ages=after.ages + (after.lengths > 0)), table
