"""The one record that both back ends collect and every update rule reads."""

from typing import Any, NamedTuple

Array = Any


class Rollout(NamedTuple):
    """Steps of several environments. Every array starts with the axes `[time, environment]`."""

    observations: Array
    """Flat, and not yet normalised."""
    actions: Array
    """As the policy drew them: indices of choices, or Gaussian samples before scaling and clipping."""
    rewards: Array
    terminated: Array
    truncated: Array
    next_observations: Array
    """What each step led to, before any reset."""
    valid: Array
    """False on the padding after an episode, when whole episodes are collected."""
    action_masks: Array | None = None
    next_action_masks: Array | None = None
