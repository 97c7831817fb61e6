"""The defaults that follow from the task, the algorithm and the other settings."""

from collections.abc import Collection
from typing import Any

from policygrad.algorithms import algorithm_named
from policygrad.envs.task import Task
from policygrad.settings import Resolved, Settings, resolve

MAX_EPISODE_CAP, LONG_EPISODE, LONG_RUN = 10_000, 500, 200_000
# A clone that explored as widely as a fresh policy would learn to suit that noise, and lose its teacher's precision.
CLONE_SPREAD = 0.2
# The settings that other defaults depend on, and no algorithm's defaults set.
CIRCUMSTANCES = ("steps", "memory", "workers", "imitate", "start_from")


def completed(task: Task, resolved: Resolved, settings: Settings, inherited: Collection[str] = ()) -> Settings:
    """What the user chose stays, and so does what is `inherited` from an earlier policy."""

    def with_defaults(settings: Settings, defaults: dict[str, Any]) -> Settings:
        kept = {*resolved.chosen, *inherited}
        return settings.changed(**{name: value for name, value in defaults.items() if name not in kept})

    settings = with_defaults(settings, _fitted_to(task, resolved))
    return with_defaults(settings, algorithm_named(settings.algo).defaults(settings))


def moved_by_algorithm(task: Task, settings: Settings, preset: str, algo: str) -> dict[str, Any]:
    """The settings that were at one algorithm's defaults, at another's. PPO's would starve SAC of gradient steps."""

    def defaults_of(algo: str) -> Settings:
        resolved = resolve({name: getattr(settings, name) for name in CIRCUMSTANCES} | {"algo": algo}, preset=preset)
        return completed(task, resolved, resolved.settings)

    old, new = defaults_of(settings.algo), defaults_of(algo)
    return {name: value for name, value in new if getattr(settings, name) == getattr(old, name) != value}


def _fitted_to(task: Task, resolved: Resolved) -> dict[str, Any]:
    """The defaults that follow from the task."""
    settings = resolved.settings
    is_long = (task.limit or 0) > LONG_EPISODE
    is_long_discrete = is_long and not task.actions.ranges
    kinds = {  # a later one overrules an earlier one
        "long_discrete": is_long_discrete,
        "long_discrete_run": is_long_discrete and settings.steps > LONG_RUN,
        "continuous": task.actions.ranges,
        "jointed": task.actions.is_jointed,
        "long_jointed": is_long and task.actions.is_jointed,
        "pictures": task.observations.pictures,
        "gru": settings.memory == "gru",
        "goals": task.has_goals and (settings.hindsight if "hindsight" in resolved.chosen else settings.frames == 1),
    }
    fitted = resolved.defaults_for(*(kind for kind, applies in kinds.items() if applies))
    if settings.imitate and task.actions.ranges:
        fitted["initial_spread"] = min(settings.initial_spread, CLONE_SPREAD)
    if settings.imitate or settings.start_from:  # a policy that was given is not to be driven from what it does
        fitted |= {"novelty_coef": 0, "endless_lr_factor": 1}
    if algorithm_named(settings.algo).traits.whole_episodes:
        fitted["rollout_steps"] = min(task.limit or settings.rollout_steps, MAX_EPISODE_CAP)
    elif not (task.copyable or task.num_envs):  # its one copy collects the whole batch
        fitted["rollout_steps"] = settings.num_envs * fitted.get("rollout_steps", settings.rollout_steps)
    if task.num_envs:
        return fitted | {"num_envs": task.num_envs}
    if not task.copyable:
        return fitted | {"num_envs": 1}
    return fitted | ({"num_envs": settings.worker_count} if settings.worker_count > settings.num_envs else {})
