"""What one batch says about the rewards, the critic and the inputs.

`moments` and `reward_changes` reduce a batch to a few numbers, in NumPy or on the device. The rest is for the host.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any
Moments = Sequence[float]
"""A mean and a standard deviation."""


def moments(series: Sequence[Array], valid: Array | None = None) -> Array:
    """`[series, 2]`, over the samples that are `valid`."""
    xp = series[0].__array_namespace__()
    samples = xp.stack(series).reshape(len(series), -1)
    valid = np.ones(samples.shape[1], bool) if valid is None else valid.ravel()
    first, count = samples[:, valid.argmax()], xp.maximum(valid.sum(), 1)
    shifted = (samples - first[:, None]) * valid  # so that a constant has a deviation of exactly 0
    means = shifted.sum(axis=1) / count
    variances = (((shifted - means[:, None]) * valid) ** 2).sum(axis=1) / count
    return xp.stack([first + means, xp.sqrt(variances)], axis=1)


def reward_changes(rewards: Array, terminated: Array, truncated: Array, valid: Array) -> Array:
    """Over the steps `[time, env]` that follow another of their episode: their number, the events among them, and the
    summed squares of the rewards' changes. An event terminates, or pays something else than the step before."""
    follows = valid[1:] & ~(terminated | truncated)[:-1]
    changes = rewards[1:] - rewards[:-1]
    terms = rewards.__array_namespace__().stack([follows, (changes != 0) | terminated[1:], changes**2])
    return (terms * follows).sum(axis=(1, 2))


def critic_series(values: Array, one_step: Array, returns: Array) -> list[Array]:
    return [values, returns, returns - values, returns - one_step]


def reward_metrics(rewards: Moments, changes: Sequence[float]) -> dict[str, float | None]:
    (mean, std), (pairs, events, squares) = rewards, changes
    return {
        "reward_mean": mean,
        "reward_std": std,
        "reward_event_rate": events / pairs if pairs else None,
        "reward_roughness": squares / pairs / (2 * std * std) if pairs and std * std else None,
    }


def critic_metrics(values: Moments, returns: Moments, errors: Moments, gaps: Moments) -> dict[str, float | None]:
    """From the moments of `critic_series`. Real returns depend on the critic only where something cuts them off."""
    size = math.hypot(*returns)
    return {
        "value_mean": values[0],
        "value_std": values[1],
        "return_to_go_mean": returns[0],
        "return_to_go_std": returns[1],
        "critic_fit": 1 - (errors[1] / returns[1]) ** 2 if returns[1] else None,
        "bootstrap_gap": math.hypot(*gaps) / size if size else None,
    }


def advantage_metrics(advantages: Moments) -> dict[str, float]:
    return {"advantage_mean": advantages[0], "advantage_std": advantages[1]}


def input_metrics(mean: Array, variance: Array) -> dict[str, Array]:
    """From each feature's moments as the network sees it: the largest size, and the smallest deviation above 0."""
    xp = variance.__array_namespace__()
    least = xp.where(variance > 0, variance, np.inf).min()
    return {
        "input_size": xp.hypot(mean, variance**0.5).max(),
        "input_spread": xp.where(least < np.inf, least, 1) ** 0.5,
    }


def saturation(unclipped_actions: Array, low: Array, high: Array) -> Array:
    """For each action `[..., entry]`, the share of its entries that lie outside the bounds."""
    return ((unclipped_actions < low) | (unclipped_actions > high)).mean(axis=-1)
