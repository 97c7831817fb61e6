"""The settings that would help, where the environment takes much of the time."""

from typing import Any

from policygrad import runtime
from policygrad.algorithms import ALGORITHMS
from policygrad.spaces.actions import CONTINUOUS
from policygrad.training.planning.plan import Plan

NEARLY_ALL = 0.9
# Workers pay where stepping all the copies takes this long, and this much of the time.
SLOW_STEP_SECONDS, MOST = 0.0005, 0.5


def suggested_settings(plan: Plan, env_time_share: float, steps_per_second: float) -> dict[str, Any] | None:
    suggested = {
        "workers": _workers_that_pay(plan, env_time_share, steps_per_second),
        "algo": _algorithm_that_replays(plan) if env_time_share >= NEARLY_ALL else None,
    }
    return {name: value for name, value in suggested.items() if value} or None


def _workers_that_pay(plan: Plan, env_time_share: float, steps_per_second: float) -> int | None:
    settings, workers = plan.settings, min(runtime.cores(), plan.settings.num_envs)
    is_slow = env_time_share >= max(MOST, SLOW_STEP_SECONDS * steps_per_second / settings.num_envs)
    return workers if is_slow and workers > 1 and not (settings.workers or plan.task.num_envs) else None


def _algorithm_that_replays(plan: Plan) -> str | None:
    """With a slow simulator, learning from replay costs little time, and needs far fewer steps."""
    actions = plan.task.actions
    if actions.counts or not actions.is_bounded or not plan.algorithm.traits.on_policy:
        return None
    replaying = (
        name
        for name, kind in ALGORITHMS.items()
        if not kind.traits.on_policy and CONTINUOUS in kind.traits.action_kinds
    )
    return next(replaying, None)
