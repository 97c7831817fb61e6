"""A stored run's policy, back in its environment."""

import contextlib
from collections.abc import Iterator
from typing import Any

from policygrad.collect.evaluate import STEP_CAP
from policygrad.envs.records import open_recorded
from policygrad.envs.task import Task
from policygrad.envs.workers import AnyPool, open_pool
from policygrad.policy.policy import Policy
from policygrad.runs.checkpoints import Saved
from policygrad.runs.folder import RunFolder


def load_stored(run: RunFolder, saved: Saved, env: Any) -> tuple[Policy, Task, int]:
    """The policy, its task, and the step cap of an episode."""
    policy, task = Policy.from_tensors(*saved), open_recorded(run, env)
    policy.check_fits(task.observations, task.actions, task.name)
    return policy, task, task.limit or run.summary.get("evaluation", {}).get("step_cap", STEP_CAP)


@contextlib.contextmanager
def open_stored(run: RunFolder, saved: Saved, env: Any, copies: int) -> Iterator[tuple[Policy, AnyPool, int]]:
    """A user's environment may be heavy, so it gets no more copies than it had in training."""
    policy, task, cap = load_stored(run, saved, env)
    copies = copies if run.info["backend"] == "compiled" else min(copies, run.settings.num_envs)
    with open_pool(task, copies, run.settings) as pool:
        yield policy, pool, cap
