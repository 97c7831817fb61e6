"""A stored run's policy, back in its environment."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from policygrad.envs.records import open_recorded
from policygrad.envs.task import Task
from policygrad.envs.vector import VectorEnv
from policygrad.envs.vectorize import open_vector_env
from policygrad.evaluation.evaluate import STEP_CAP, reachable_limit
from policygrad.inference.policy import Policy, Saved
from policygrad.runs.folder import RunFolder


def load_stored(
    run: RunFolder, saved: Saved, env: Any, env_args: Mapping[str, Any] | None = None
) -> tuple[Policy, Task, int]:
    """The policy, its task, and the step cap of an episode. `env_args` are those given on this command."""
    policy, task = Policy.from_saved(saved), open_recorded(run, env, arguments=env_args)
    policy.check_fits(task.observations, task.actions, task.name)
    closing = run.summary.get("evaluation", {})
    cap = closing.get("step_cap", STEP_CAP)
    # Episodes that all ended in the closing evaluation may be longer on other data, and must not be cut for that.
    is_elsewhere = env is not None or bool(env_args)
    cap = max(cap, STEP_CAP) if is_elsewhere or not closing.get("cut_episodes") else cap
    return policy, task, reachable_limit(task.limit, run.settings.steps) or cap


@contextlib.contextmanager
def open_stored(
    run: RunFolder, saved: Saved, env: Any, copies: int, env_args: Mapping[str, Any] | None = None
) -> Iterator[tuple[Policy, Task, VectorEnv, int]]:
    """A user's environment may be heavy, so it gets no more copies than it had in training."""
    policy, task, cap = load_stored(run, saved, env, env_args)
    copies = copies if run.info["backend"] == "compiled" else min(copies, run.settings.num_envs)
    with open_vector_env(task, copies, run.settings) as envs:
        yield policy, task, envs, cap
