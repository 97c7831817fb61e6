"""All that an audit knows of an environment beforehand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from policygrad.audits.generators import globals_kept
from policygrad.envs.source import Source
from policygrad.envs.task import Task
from policygrad.settings import Settings


@dataclass(frozen=True)
class Subject:
    name: str
    make: Callable[[], Any]
    limit: int | None = None
    """The step at which an episode is truncated, where that is declared."""
    copyable: bool = True
    """If not, `make` gives the user's own object each time, which is never closed."""
    pure: bool = False
    """Its functions keep no state, so a new copy would show nothing new."""

    @classmethod
    def of(cls, task: Task) -> "Subject":
        return cls(task.name, task.make, task.limit, task.copyable or task.is_jax, pure=task.is_jax)

    @classmethod
    def open(cls, env: Any, env_args: Mapping[str, Any] | None, max_episode_steps: int | None) -> "Subject":
        settings = Settings().changed(env_args=env_args or {}, max_episode_steps=max_episode_steps)
        with globals_kept():
            return cls.of(Task.open(Source.of(env), settings))
