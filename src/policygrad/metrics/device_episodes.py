"""Tally a rollout's episodes on the device, into a table whose size does not depend on the number of environments."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array
from policygrad.metrics.episodes import Cohort, Tally

# Where episodes span more updates than this, neighbouring cohorts share a row, and count as the oldest of them.
MOST_ROWS = 64


class OpenEpisodes(NamedTuple):
    """Arrays `[env]`."""

    ages: Array
    returns: Array
    lengths: Array

    @classmethod
    def none(cls, num_envs: int) -> "OpenEpisodes":
        return cls(np.zeros(num_envs, np.int32), np.zeros(num_envs, np.float32), np.zeros(num_envs, np.int32))


class TallyTable(NamedTuple):
    """A row for each cohort."""

    sums: Array
    """`[row, 4]`, over the episodes that ended: 1, the return less `centre`, its square, and the length."""
    ages: Array
    """`[row, 2]`: of those episodes, and of the running ones."""
    running: Array
    running_length: Array
    centre: Array
    """The mean of the returns. Measured from there, their squares keep their precision."""
    longest: Array

    def to_tally(self) -> Tally:
        centre, tally = float(self.centre), Tally({}, {}, int(self.longest))
        rows = zip(*(column.tolist() for column in self[:4]))
        for (count, total, squares, lengths), (ended_age, running_age), running, running_length in rows:
            if count:
                squares += 2 * centre * total + count * centre**2
                tally.ended[ended_age] = Cohort(round(count), total + count * centre, squares, round(lengths))
            if running:
                tally.running[running_age] = running, running_length
        return tally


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
    rows = min(-(-limit // len(rewards)) + 1 if limit else MOST_ROWS, MOST_ROWS)
    is_in_row = before.ages // (before.ages.max() // rows + 1) == np.arange(rows)[:, None]
    is_first_row = np.arange(rows)[:, None] == 0

    # In each environment, only the first episode can have begun before this rollout. The others are in the first row.
    centre = jnp.where(ended, returns, 0).sum() / jnp.maximum(ended.sum(), 1)
    terms = jnp.stack([jnp.ones_like(returns), returns - centre, (returns - centre) ** 2, lengths])
    new, old = jnp.where(jnp.stack([ended & (ages == 0), ended & (ages > 0)])[:, None], terms, 0).sum(axis=2)
    sums = (is_in_row.astype(jnp.float32) @ old.T).at[0].add(new.sum(axis=1))
    running = jnp.where(after.ages > 0, is_in_row, is_first_row) & (after.lengths > 0)
    oldest = jnp.stack([(is_in_row & (old[0] > 0)) * before.ages, running * after.ages], axis=1).max(axis=2)
    longest_running, longest = (running * after.lengths).max(axis=1), (ended * lengths).max()
    table = TallyTable(sums, oldest, running.sum(axis=1), longest_running, centre, longest)
    return after._replace(ages=after.ages + (after.lengths > 0)), table
