"""The choices that are made for the user beside the defaults, and the list of all of them that a run reports."""

from collections.abc import Collection, Iterable, Iterator

from policygrad import runtime
from policygrad.envs.task import Task
from policygrad.runs.folder import RunFolder
from policygrad.settings import Decision, Settings, Traits
from policygrad.spaces import images
from policygrad.spaces.observations import ImageLeaf
from policygrad.training.planning.task_defaults import wanted_workers


def inherited(names: Iterable[str], before: Settings, after: Settings) -> list[Decision]:
    changed = (name for name in names if getattr(after, name) != getattr(before, name))
    return [Decision(name, getattr(after, name), "the policy to start from has it") for name in changed]


def fitted_to_batch(
    task: Task, traits: Traits, settings: Settings, chosen: Collection[str]
) -> tuple[Settings, list[Decision]]:
    """The settings that must fit the number of copies and steps."""
    decided, fitted = [], traits.fitted(settings, chosen)
    if fitted.minibatch_size != settings.minibatch_size and "minibatch_size" in traits.uses:
        decided.append(Decision("minibatch_size", fitted.minibatch_size, "the batch is no larger"))
    if settings.workers == "auto":
        count = min(wanted_workers(task, settings), settings.num_envs)
        shared = f"there are {runtime.cores()} cores and {settings.num_envs} copies"
        decided.append(Decision("workers", count, shared if count else "there are no Python copies to share out"))
        fitted = fitted.changed(workers=count)
    return fitted, decided


def before_training(task: Task, settings: Settings, backend: str, fitted: Iterable[Decision]) -> list[Decision]:
    """Of the `fitted` settings, those that still hold."""
    holding = [
        each
        for each in fitted
        if each.setting == "preset" or settings.changed(**{each.setting: each.value}) == settings
    ]
    if settings.backend == "auto" and backend == "compiled":
        reason = "the environment is written in JAX" if task.is_jax else f"{task.name} has a twin in JAX"
        holding.append(Decision("backend", backend, reason))
    return latest([*holding, *_images(task, settings)])


def recorded(run: RunFolder) -> list[Decision]:
    return [Decision(**each) for each in run.info["decided"]]


def latest(decided: Iterable[Decision]) -> list[Decision]:
    """One for each setting."""
    return list({each.setting: each for each in decided}.values())


def _images(task: Task, settings: Settings) -> Iterator[Decision]:
    """Said of every array that could be either an image or a table."""
    doubtful = [leaf for leaf in task.observations.leaves if images.could_be_image(leaf.space)]
    if not doubtful or task.observations.image_rule != "recognised":
        return
    names = [leaf.name for leaf in doubtful if isinstance(leaf, ImageLeaf)]
    seen = [
        f"{leaf.name}, {' x '.join(map(str, leaf.shape))} of {leaf.space.dtype}, "
        + ("looks like a picture" if leaf.name in names else "may be a table, and is read as plain numbers")
        for leaf in doubtful
    ]
    if settings.network == "auto":
        yield Decision("network", "cnn" if names else "mlp", "; ".join(seen))
    else:
        yield Decision("pictures", names, "; ".join(seen))
