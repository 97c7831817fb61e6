"""The defaults that follow from the task, the algorithm and the other settings, each with its reason."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from policygrad import runtime
from policygrad.algorithms import Algorithm
from policygrad.algorithms.building import field_defaults
from policygrad.envs.task import Task
from policygrad.settings import Decision, Resolved, Settings, resolve

MAX_EPISODE_CAP, LONG_EPISODE, LONG_RUN = 10_000, 500, 200_000
# A clone that explored as widely as a fresh policy would learn to suit that noise, and lose its teacher's precision.
CLONE_STD = 0.2
# The settings that other defaults depend on, and no algorithm's defaults set.
CIRCUMSTANCES = ("algo", "steps", "memory", "workers", "imitate", "start_from")
TaskAndAlgorithm = tuple[Task, type[Algorithm]]


def completed(
    task: Task, kind: type[Algorithm], resolved: Resolved, settings: Settings, inherited: Collection[str] = ()
) -> tuple[Settings, list[Decision]]:
    """What the user chose stays, and so does what is `inherited` from an earlier policy."""
    kept, before = {*resolved.chosen, *inherited}, settings
    decided = {each.setting: each for each in _fitted_to(task, kind, resolved) if each.setting not in kept}
    settings = settings.changed(**{name: each.value for name, each in decided.items()})
    reason = f"{settings.algo} fits it to the size of the batch and of the run"
    for name, value in kind.defaults(settings).items():
        if name not in kept:
            settings, decided[name] = settings.changed(**{name: value}), Decision(name, value, reason)
    return settings, [each for name, each in decided.items() if getattr(settings, name) != getattr(before, name)]


def following(
    changes: Mapping[str, Any],
    old: Settings,
    chosen: Collection[str],
    preset: str,
    before: TaskAndAlgorithm,
    after: TaskAndAlgorithm,
) -> tuple[dict[str, Any], list[Decision]]:
    """The settings that were at their defaults, at those that `train` would give them after these changes.

    Also gives the reasons for all of the new defaults.
    """

    def planned(flags: Mapping[str, Any], task: Task, kind: type[Algorithm]) -> tuple[Settings, list[Decision]]:
        resolved = resolve(flags, preset=preset, family_of=lambda _: kind.family)
        return completed(task, kind, resolved, resolved.settings)

    given = {name: getattr(old, name) for name in (*CIRCUMSTANCES, *chosen)}
    (was, _), (now, decided) = planned(given, *before), planned({**given, **changes}, *after)
    return {name: value for name, value in now if getattr(old, name) == getattr(was, name) != value}, decided


def wanted_workers(task: Task, settings: Settings) -> int:
    """`auto` is one for each core, where there are Python environments to share out."""
    if settings.workers != "auto":
        return settings.workers
    is_compiled = task.compiles and settings.backend != "gymnasium"
    return 0 if is_compiled or task.num_envs or not task.copyable else runtime.cores()


def _fitted_to(task: Task, kind: type[Algorithm], resolved: Resolved) -> Iterator[Decision]:
    """A later one overrules an earlier one."""
    settings = resolved.settings
    fitted: dict[str, Any] = {}
    for table, reason in _tables(task, resolved).items():
        fitted |= resolved.defaults_for(table)
        yield from (Decision(name, value, reason) for name, value in resolved.defaults_for(table).items())
    yield from (
        Decision(name, x, f"that is the default of {kind.__name__}") for name, x in field_defaults(kind).items()
    )
    if settings.imitate and task.actions.continuous_size:
        spread = min(settings.initial_spread, CLONE_STD)
        yield Decision("initial_spread", spread, "a clone should keep its teacher's precision")
    if settings.imitate or settings.start_from:
        for name, value in {"novelty_coef": 0, "endless_lr_factor": 1}.items():
            yield Decision(name, value, "a policy that was given should not be driven from what it does")
    if kind.traits.whole_episodes:
        steps = min(task.limit or settings.rollout_steps, MAX_EPISODE_CAP)
        yield Decision("rollout_steps", steps, f"{settings.algo} learns from whole episodes")
    elif not (task.copyable or task.num_envs):
        steps = settings.num_envs * fitted.get("rollout_steps", settings.rollout_steps)
        yield Decision("rollout_steps", steps, "one copy collects the whole batch")
    if task.num_envs:
        yield Decision("num_envs", task.num_envs, "the vector environment has that many copies")
    elif not task.copyable:
        yield Decision("num_envs", 1, "this instance cannot be copied")
    elif (workers := wanted_workers(task, settings)) > settings.num_envs:
        yield Decision("num_envs", workers, "each worker needs a copy")


def _tables(task: Task, resolved: Resolved) -> dict[str, str]:
    """The tables of `presets/default.toml` that apply, with the reasons."""
    settings, actions, is_long = resolved.settings, task.actions, (task.limit or 0) > LONG_EPISODE
    is_long_discrete, long = is_long and not actions.continuous_size, f"the time limit is over {LONG_EPISODE} steps"
    may_relabel = settings.hindsight if "hindsight" in resolved.chosen else settings.frames == 1
    kinds = {
        "long_discrete": (is_long_discrete, f"{long}, and the actions are discrete"),
        "long_discrete_run": (is_long_discrete and settings.steps > LONG_RUN, f"{long}, and the run is long"),
        "continuous": (actions.continuous_size, "the actions are continuous"),
        "jointed": (actions.is_jointed, f"the action has {actions.continuous_size} continuous entries"),
        "long_jointed": (is_long and actions.is_jointed, f"{long}, and the action has several continuous entries"),
        "pictures": (task.observations.images, "the observation has a picture"),
        "gru": (settings.memory == "gru", "the policy has a GRU"),
        "goals": (task.has_goals and may_relabel, "it is a goal task, with a compute_reward"),
    }
    return {kind: reason for kind, (applies, reason) in kinds.items() if applies}
