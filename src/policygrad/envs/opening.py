"""Choose how a task's copies are stepped."""

import contextlib
from collections.abc import Iterator

from policygrad.envs.serial import SerialVectorEnv
from policygrad.envs.task import Task
from policygrad.envs.vector import VectorEnv
from policygrad.envs.workers import SubprocessVectorEnv
from policygrad.settings import Settings


@contextlib.contextmanager
def open_vector_env(task: Task, num_envs: int, settings: Settings) -> Iterator[VectorEnv]:
    num_envs = num_envs if task.copyable else 1
    envs: VectorEnv
    if settings.workers:
        envs = SubprocessVectorEnv(task, num_envs, settings.worker_timeout, min(settings.workers, num_envs))
    elif task.is_jax and settings.backend != "gymnasium":
        from policygrad.envs.jax_vector import JaxVectorEnv

        envs = JaxVectorEnv(task, num_envs)
    else:
        envs = SerialVectorEnv(task, num_envs, settings.worker_timeout)
    with contextlib.closing(envs):
        yield envs
