"""An update's line of metrics. `docs/runs.md` explains every name."""

from typing import Any

import numpy as np

from policygrad.algorithms.state import Report
from policygrad.arrays import HostArrays
from policygrad.metrics import batch
from policygrad.metrics.episodes import EpisodeTracker
from policygrad.networks.actor_critic import ActorCritic
from policygrad.networks.normalizer import Statistics
from policygrad.networks.twin_critics import TwinCritics
from policygrad.rollout import Rollout
from policygrad.spaces.actions import CONTINUOUS, ContinuousLeaf
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import CATEGORIES, VECTOR, ObservationSpec

EXAMPLES, EXAMPLE_BYTES, UPDATES_PER_EXAMPLES = 64, 2**16, 16


def describe_batch(rollout: Rollout, report: Report, network: ActorCritic, statistics: Statistics) -> dict[str, Any]:
    rewards, terminated, truncated, valid = map(
        np.asarray, (rollout.rewards, rollout.terminated, rollout.truncated, rollout.valid)
    )
    series = np.asarray(report.series)
    values, one_step, returns, advantages = series.reshape(4, -1) if valid.all() else series[:, valid]
    row: dict[str, Any] = {
        **batch.advantage_metrics(advantages),
        **batch.critic_metrics(values, one_step, returns),
        **batch.reward_metrics(rewards, terminated, truncated, valid),
    }
    if not network.normalize_observations and (raw := [statistics[k] for k in (VECTOR, CATEGORIES) if k in statistics]):
        means, variances = np.concatenate([part.mean for part in raw]), np.concatenate([part.variance for part in raw])
        row |= batch.input_metrics(means, variances)
    if isinstance(network, TwinCritics):
        row["saturation"] = batch.squashed_saturation(np.asarray(rollout.actions[CONTINUOUS])[valid])
    elif network.actions.continuous_size:
        drawn = np.asarray(rollout.actions[CONTINUOUS])[valid]
        leaves = [leaf for leaf in network.actions.leaves if isinstance(leaf, ContinuousLeaf)]
        shares = [
            batch.saturation(np.asarray(leaf.unclipped(drawn[:, leaf.columns])), leaf.low, leaf.high) for leaf in leaves
        ]
        row["saturation"] = (
            sum(share * len(leaf.low) for share, leaf in zip(shares, leaves)) / network.actions.continuous_size
        )
    return row


def some_observations(rollout: Rollout, spec: ObservationSpec, origin: np.ndarray) -> HostArrays:
    """A few of the rollout's observations, raw again, with their masks."""
    arrays = {name: np.asarray(rollout.inputs[name]) for name in [*spec.empty(), MASK] if name in rollout.inputs}
    count = min(EXAMPLES, max(2, EXAMPLE_BYTES // sum(array[0, 0].nbytes for array in arrays.values())))
    times, envs = np.nonzero(np.asarray(rollout.valid))
    picked = slice(None, None, max(1, len(times) // count) | 1)
    examples = {name: array[times[picked][:count], envs[picked][:count]] for name, array in arrays.items()}
    if VECTOR in examples:
        examples[VECTOR] = examples[VECTOR] + origin
    return examples


def longest_episode(rollout: Rollout, tracker: EpisodeTracker) -> int:
    """Of those that ended in a rollout which the tracker has not yet counted."""
    _, ended, _ = rollout.outcomes_on_host()
    lengths = [
        np.diff(np.flatnonzero(ends), prepend=-1 - episode.length) for ends, episode in zip(ended.T, tracker.open)
    ]
    return int(np.concatenate(lengths).max(initial=0))


def all_have_ended(rollout: Rollout, tracker: EpisodeTracker, within_steps: int) -> bool:
    """Whether an episode has just ended, and each copy has ended one within its last steps before this rollout."""
    just_now = rollout.outcomes_on_host()[1].any(axis=0)
    earlier = np.array([episode.length < within_steps for episode in tracker.open])
    return bool(just_now.any() and (just_now | earlier).all())
