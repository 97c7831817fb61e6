"""While the rewards show no way, the actor also follows novelty and entropy. `novelty_schedule.py` says for how long.

An observation's novelty is minus the log of its kernel density within the batch, so it needs no critic and no
memory of earlier batches. The rewards, the critic and the logged advantages stay the task's own.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from policygrad import estimators
from policygrad.algorithms.batch import standardized
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.parts import novelty_schedule
from policygrad.algorithms.parts.novelty_schedule import NoveltySearch
from policygrad.algorithms.state import Experience, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import ActorCritic, Agent
from policygrad.networks.normalizer import Normalizer, Statistics
from policygrad.rollout import Rollout, flat
from policygrad.spaces.observations import CATEGORIES, VECTOR

# The shares of the run between which the search fades out. There may be nothing to find, and then the rest is needed.
FADE_FROM, FADE_TO = 0.35, 0.6
ENTROPY_PER_NOVELTY = 0.075
LANDMARKS = 128  # the observations that every other is compared with
BANDWIDTH = 0.125  # of the mean squared distance
DISCOUNT = 0.9
CHUNK_VALUES = 1_000_000


@dataclass(frozen=True)
class Novelty:
    def own_state(self, agent: Agent) -> dict[str, Any]:
        return {"search": novelty_schedule.begun()}

    def before_update(
        self, network: ActorCritic, state: TrainState, experience: Experience, hyper: Hyperparams
    ) -> tuple[TrainState, Experience, Hyperparams]:
        coef = hyper["novelty_coef"] * jnp.clip((FADE_TO - hyper["progress"]) / (FADE_TO - FADE_FROM), 0, 1)
        earlier = NoveltySearch(*state.own["search"])

        def searching() -> tuple[Array, Array]:
            rollout = _with_stand_ins(experience.rollout)
            search = novelty_schedule.after(earlier, rollout, network.actions)
            penalised = (search.first_penalty > 0) & (rollout.rewards < rollout.rewards.max())
            return jnp.stack(search), standardized(
                advantages(rollout, state.agent.statistics, penalised), rollout.valid
            )

        def over() -> tuple[Array, Array]:
            """For good, even if the run is resumed with more steps."""
            return jnp.zeros(len(earlier)), jnp.zeros_like(experience.rewards)

        search, bonus = jax.lax.cond(earlier.strength * coef > 0, searching, over)
        weight = NoveltySearch(*search).strength * coef
        hyper = hyper | {"novelty_weight": weight, "entropy_coef": hyper["entropy_coef"] + ENTROPY_PER_NOVELTY * weight}
        return state.with_own(search=search), experience._replace(bonus=jnp.where(weight > 0, weight * bonus, 0)), hyper


def _with_stand_ins(rollout: Rollout) -> Rollout:
    """Steps that are not valid become copies of the first valid one, and so show nothing of their own."""
    valid = rollout.valid

    def filled(array: Array) -> Array:
        return jnp.where(valid.reshape(valid.shape + (1,) * (array.ndim - 2)), array, flat(array)[valid.argmax()])

    inputs, actions, rewards = jax.tree.map(filled, (rollout.inputs, rollout.actions, rollout.rewards))
    return rollout._replace(inputs=inputs, actions=actions, rewards=rewards)


def advantages(rollout: Rollout, statistics: Statistics, penalised: Array | bool = False) -> Array:
    """`[time, env]`: how much more novel the steps that follow are than this one, within its episode.

    What a `penalised` step leads to counts as the least novel of all, so that novelty never pays for a penalty.
    """
    observations = {name: flat(array) for name, array in rollout.inputs.items() if name in statistics}
    if VECTOR in observations:
        observations[VECTOR] = Normalizer.of(statistics[VECTOR])(observations[VECTOR])
    now = novelty(observations).reshape(rollout.rewards.shape)
    now = jnp.where(jnp.roll(penalised & ~rollout.ended, 1, axis=0).at[0].set(False), now.min(), now)
    gains = jnp.where(rollout.ended, 0, jnp.diff(now, axis=0, append=now[-1:]))
    return estimators.reward_to_go(gains, rollout.terminated, rollout.truncated, DISCOUNT)


def novelty(observations: Arrays) -> Array:
    """`[sample]`. Numbers, categories and each image count alike, whatever their size."""
    rows = {name: array.reshape(len(array), -1) for name, array in observations.items()}
    stride = math.ceil(len(next(iter(rows.values()))) / LANDMARKS) | 1  # odd, so that it visits every environment
    landmarks = {name: array[::stride].astype(jnp.float32) for name, array in rows.items()}
    chunk = max(1, CHUNK_VALUES // sum(array.size for array in landmarks.values()))

    def squared_distances(row: Arrays) -> Array:
        """`[group, landmark]`."""
        gaps = (row[name] != marks if name == CATEGORIES else row[name] - marks for name, marks in landmarks.items())
        return jnp.stack([jnp.square(gap.astype(jnp.float32)).sum(axis=1) for gap in gaps])

    usual = jax.lax.map(squared_distances, landmarks, batch_size=chunk).mean(axis=(0, 2))
    bandwidths = BANDWIDTH * jnp.where(usual > 0, usual, 1)[:, None]

    def of_one(row: Arrays) -> Array:
        distances = (squared_distances(row) / bandwidths).mean(axis=0)
        return -jnp.log(jnp.mean(1 / (1 + distances) ** 2))  # a heavy tail, so that far and farther still differ

    return jax.lax.map(of_one, rows, batch_size=chunk)
