"""A run's policy, with what a new run must know of it to start from it."""

from typing import Any

from policygrad.inference.policy import Policy
from policygrad.runs.checkpoints import read_policy
from policygrad.runs.folder import RunFolder
from policygrad.runs.sharing import without_folder
from policygrad.settings import Settings

# What gives a policy's weights their meaning.
POLICY_SHAPE = (
    *("network", "memory", "memory_size", "hidden", "critic_hidden", "activation", "layer_norm", "shared_trunk"),
    *("spread", "normalize_observations", "normalize_rewards", "batch_norm", "pictures"),
)


def policy_of(run: RunFolder, best: bool = False, step: int | None = None) -> Policy:
    shape, policy = made_with(run.settings), Policy.from_saved(read_policy(run.path, best, step))
    policy.made_with, policy.run = shape, run.path.resolve()
    return policy


def made_with(settings: Settings) -> dict[str, Any]:
    """A policy's file may travel alone, so of a user's network or algorithm it names no folder."""
    shape = settings.model_dump(mode="json", include={*POLICY_SHAPE, "algo"})
    return shape | {name: without_folder(shape[name]) for name in ("network", "algo")}
