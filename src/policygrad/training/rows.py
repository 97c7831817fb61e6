"""An update's line of metrics. `docs/runs.md` explains every name."""

from typing import Any

import numpy as np

from policygrad.learn.state import Knobs
from policygrad.metrics import batch
from policygrad.policy.actions import ActionCodec, Ranges
from policygrad.training.backends import Outcome


def scalars_of(outcome: Outcome) -> dict[str, float]:
    ((names, values),) = outcome.report.scalars.items()
    return dict(zip(names, np.asarray(values).tolist()))


def describe_batch(outcome: Outcome, knobs: Knobs, actions: ActionCodec) -> dict[str, Any]:
    rollout, valid = outcome.rollout, np.asarray(outcome.rollout.valid)
    rewards, terminated, truncated = map(np.asarray, (rollout.rewards, rollout.terminated, rollout.truncated))
    series = np.asarray(outcome.report.series)
    values, one_step, returns, advantages = series.reshape(4, -1) if valid.all() else series[:, valid]
    row: dict[str, Any] = {
        **batch.advantage_metrics(advantages),
        **batch.critic_metrics(values, one_step, returns),
        **batch.reward_metrics(rewards, terminated, truncated, valid),
        "actor_lr": knobs.actor_lr,
        "critic_lr": knobs.critic_lr,
    }
    if not knobs.normalize_observations:
        row |= batch.input_metrics(*map(np.asarray, outcome.learner.agent.observations[1:]))
    if isinstance(actions, Ranges):
        unclipped = actions.middle + actions.half_range * np.asarray(rollout.actions)[valid]
        row["saturation"] = batch.saturation(unclipped, actions.low, actions.high)
    return row
