"""What one batch says about the rewards, the critic and the inputs."""

import math

import numpy as np


def reward_metrics(
    rewards: np.ndarray, terminated: np.ndarray, truncated: np.ndarray, valid: np.ndarray
) -> dict[str, float | None]:
    """Arrays are `[time, copy]`. An event is a step that terminates, or pays something else than the step before."""
    mean, std = _mean_and_std(rewards[valid])
    follows = valid[1:] & ~(terminated | truncated)[:-1]
    changes = (rewards[1:] - rewards[:-1])[follows].astype(np.float64)
    events = int(np.count_nonzero((changes != 0) | terminated[1:][follows]))
    return {
        "reward_mean": mean,
        "reward_std": std,
        "reward_event_rate": events / changes.size if changes.size else None,
        "reward_roughness": float(changes @ changes) / changes.size / (2 * std * std) if changes.size and std else None,
    }


def critic_metrics(values: np.ndarray, one_step: np.ndarray, returns: np.ndarray) -> dict[str, float | None]:
    """The critic against real returns, which lean on it only where the window or a time limit cuts them off."""
    (value_mean, value_std), (return_mean, return_std) = _mean_and_std(values), _mean_and_std(returns)
    miss_std = _mean_and_std(returns - values)[1]
    size = math.hypot(return_mean, return_std)
    return {
        "value_mean": value_mean,
        "value_std": value_std,
        "return_to_go_mean": return_mean,
        "return_to_go_std": return_std,
        "critic_fit": 1 - (miss_std / return_std) ** 2 if return_std else None,
        "bootstrap_gap": math.hypot(*_mean_and_std(returns - one_step)) / size if size else None,
    }


def advantage_metrics(advantages: np.ndarray) -> dict[str, float]:
    return dict(zip(("advantage_mean", "advantage_std"), _mean_and_std(advantages)))


def input_metrics(mean: np.ndarray, variance: np.ndarray) -> dict[str, float]:
    """From each feature's moments as the network sees it: the largest size, and the smallest spread above 0."""
    spreads = np.sqrt(variance[variance > 0])
    return {
        "input_size": float(np.sqrt((np.square(mean, dtype=np.float64) + variance).max())),
        "input_spread": float(spreads.min()) if spreads.size else 1.0,
    }


def saturation(unclipped_actions: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    return int(np.count_nonzero((unclipped_actions < low) | (unclipped_actions > high))) / unclipped_actions.size


def squashed_saturation(actions: np.ndarray) -> float:
    """Squashed actions never pass -1 and 1, but this near to them they hardly differ, and have hardly any gradient."""
    return int(np.count_nonzero(abs(actions) > 0.99)) / actions.size


def _mean_and_std(samples: np.ndarray) -> tuple[float, float]:
    shifted = samples.ravel().astype(np.float64) - samples.flat[0]
    mean = float(shifted.sum()) / shifted.size
    return float(samples.flat[0]) + mean, math.sqrt(max(float(shifted @ shifted) / shifted.size - mean * mean, 0))
