"""How an audit makes copies of an environment, and what it knows of it beforehand."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from policygrad.envs.copying import copy_env
from policygrad.envs.global_rng import globals_kept
from policygrad.envs.task import Task, close_quietly
from policygrad.envs.vectorize import gymnasium_vector_env
from policygrad.errors import BadInput
from policygrad.provenance.source import Source
from policygrad.settings import Settings


@dataclass(frozen=True)
class EnvFactory:
    name: str
    make: Callable[[], Any]
    limit: int | None = None
    """The step at which an episode is truncated, where that is declared."""
    copyable: bool = True
    """If not, `make` gives the user's own object each time, which is never closed."""
    pure: bool = False
    """Its functions keep no state, so a new copy would show nothing new."""
    timeout: float = Settings().worker_timeout
    """The seconds after which a step counts as hung."""

    @classmethod
    def of(cls, task: Task) -> "EnvFactory":
        """Raises BadInput for a vector environment that cannot be audited."""
        if task.num_envs:
            with globals_kept():
                return cls(task.name, _maker_of_one(task), task.limit)
        return cls(task.name, task.make, task.limit, task.copyable or task.is_jax, pure=task.is_jax)

    @classmethod
    def open(cls, env: Any, env_args: Mapping[str, Any] | None, max_episode_steps: int | None) -> "EnvFactory":
        settings = Settings().changed(env_args=env_args or {}, max_episode_steps=max_episode_steps)
        with globals_kept():
            return cls.of(Task.open(Source.of(env), settings))


def _maker_of_one(task: Task) -> Callable[[], Any]:
    """What made a vector environment's first copy. Under a vector wrapper, that is not the task that is learned."""
    with gymnasium_vector_env(task) as env:
        if type(env) not in (SyncVectorEnv, AsyncVectorEnv):
            raise BadInput(
                f"{task.name} is a vector environment that is batched or wrapped as a whole, and the audit needs a "
                "single one. Give it one of those."
            )
        make: Callable[[], Any] = env.env_fns[0]
    first, second = make(), make()
    if first.unwrapped is second.unwrapped:  # as from `lambda: env`
        return functools.partial(copy_env, first)
    close_quietly(first)
    close_quietly(second)
    return make
