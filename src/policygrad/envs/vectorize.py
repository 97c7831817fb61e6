"""Choose how a task's copies are stepped."""

import contextlib
from collections.abc import Iterator
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from policygrad.envs.adapters.gymnasium_vector import LockstepVectorEnv
from policygrad.envs.adapters.serial import SerialVectorEnv
from policygrad.envs.adapters.workers import SubprocessVectorEnv
from policygrad.envs.copying import copy_env, copy_loses_changes
from policygrad.envs.step_checks import NoSecondCopy
from policygrad.envs.task import Task, close_quietly
from policygrad.envs.vector import VectorEnv
from policygrad.settings import Settings

_in_use: set[int] = set()
"""The ids of the users' own vector environments that are open."""


@contextlib.contextmanager
def open_vector_env(task: Task, num_envs: int, settings: Settings) -> Iterator[VectorEnv]:
    """A task that is a vector environment already keeps its own number of copies."""
    num_envs, timeout = num_envs if task.copyable else 1, settings.worker_timeout
    envs: VectorEnv
    with contextlib.ExitStack() as stack:
        if task.num_envs:
            envs = _adapted(task, stack.enter_context(gymnasium_vector_env(task)), timeout)
        elif settings.worker_count:
            envs = SubprocessVectorEnv(task, num_envs, timeout, min(settings.worker_count, num_envs))
        elif task.is_jax and settings.backend != "gymnasium":
            from policygrad.envs.adapters.jax_vector import JaxVectorEnv

            envs = JaxVectorEnv(task, num_envs)
        else:
            envs = SerialVectorEnv(task, num_envs, timeout)
        with contextlib.closing(envs):
            yield envs


def _adapted(task: Task, env: Any, timeout: float) -> VectorEnv:
    """A bare `SyncVectorEnv` is only a loop over its environments. Ours inserts no step and loses no buffer."""
    if type(env) is SyncVectorEnv:
        return SerialVectorEnv(task, env.num_envs, timeout, lent=env.envs)
    return LockstepVectorEnv(task, env, timeout)


@contextlib.contextmanager
def gymnasium_vector_env(task: Task) -> Iterator[Any]:
    """The user's own object, so that its wrappers keep what they learn. While that is in use, a copy of it."""
    with task.reads:
        env = task.original()
    is_taken = id(env.unwrapped) in _in_use
    env = _copy(task.name, env) if is_taken else env
    _in_use.add(id(env.unwrapped))
    try:
        yield env
    finally:
        _in_use.discard(id(env.unwrapped))
        if is_taken or not task.source.is_users(env):
            _close(env)


def _copy(name: str, env: Any) -> Any:
    with contextlib.suppress(Exception):
        if not copy_loses_changes(env):
            return copy_env(env)
    raise NoSecondCopy(f"This {name} is in use for training, and cannot be copied. Make another one to evaluate on.")


def _close(env: Any) -> None:
    """Closing waits for the workers' answers, which never come from one that hangs."""
    core = env.unwrapped
    if isinstance(core, AsyncVectorEnv) and core._state.value != "default":
        with contextlib.suppress(Exception, KeyboardInterrupt):  # which a worker may have met and passed on
            core.close(terminate=True)
    close_quietly(env)
