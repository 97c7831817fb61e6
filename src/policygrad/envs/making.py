"""Make one environment from its source, with its own time limit or the user's."""

import math
import re
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from policygrad.envs.adapters.gymnax_env import GymnaxEnv, is_gymnax
from policygrad.envs.builtin import toy_tasks
from policygrad.envs.copying import copy_env, layers
from policygrad.errors import BadInput, describe
from policygrad.provenance.source import Source, is_instance

EXTRAS = ("box2d", "mujoco")

toy_tasks.register()


def make_env(source: Source, arguments: dict[str, Any], limit: int | None = None, original: bool = False) -> Any:
    """A new environment. An instance is copied, unless the `original` is asked for."""
    _ = source.held_vector_envs  # before a function can add to them
    if source.is_instance or is_gymnax(source.target):
        if arguments:
            raise BadInput(f"An instance of {source.name} is already made, so it takes no env_args. Pass its class.")
        env = source.target if original or is_gymnax(source.target) else copy_env(source.target)
    else:
        try:
            env = _construct(source.target, arguments, limit)
        except Exception as error:
            raise BadInput(_why_not_made(source.name, error, arguments)) from error
    return GymnaxEnv(env, limit) if is_gymnax(env) else env


def _construct(target: Any, arguments: dict[str, Any], limit: int | None) -> Any:
    if isinstance(target, EnvSpec):
        # Our own checks cover every step, and Gymnasium's would only warn about the first.
        defaults: dict[str, Any] = {"disable_env_checker": True, "max_episode_steps": limit}
        return gym.make(target, **defaults | arguments)
    return copy_env(target) if is_instance(target) and not arguments else target(**arguments)


def _why_not_made(name: str, error: Exception, arguments: dict[str, Any]) -> str:
    extra = next((extra for extra in EXTRAS if extra in str(error).lower()), None)
    if extra and isinstance(error, gym.error.DependencyNotInstalled):
        return f"{name} needs {extra}. In policygrad's folder: pip install '.[{extra}]'"
    # Text where a table belongs shows as a missing attribute, or as a text that is indexed by a column's name.
    got_text = arguments and re.search(r"'(str|list|dict)' object|(string|list) indices", str(error))
    if not (got_text or isinstance(error, TypeError)):
        return f"Cannot make {name}: {describe(error)}. Mend it first."
    cure = "Check its arguments (--env-arg NAME=VALUE)."
    if got_text or "required" in str(error):
        cure += (
            " If one is an object, such as a DataFrame, write a function that loads it and returns the "
            "environment, and name that: FILE.py:make_env."
        )
    return f"Cannot make {name}: {describe(error)}. {cure}"


def declared_limit(env: Any) -> int | None:
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
    return min(limits, default=getattr(getattr(env, "spec", None), "max_episode_steps", None))


class ImposedLimit:
    """Truncates at `limit` steps, and not at the limits inside. It wraps anything with `reset` and `step`."""

    def __init__(self, env: Any, limit: int) -> None:
        self.env, self._limit, self._steps = env, limit, 0
        self._inner_limits: list[Any] = [layer for layer in layers(env) if isinstance(layer, TimeLimit)]

    def reset(self, **arguments: Any) -> Any:
        result, self._steps = self.env.reset(**arguments), 0
        for inner in self._inner_limits:
            inner._elapsed_steps = -math.inf  # until its next reset, so the user's own instance keeps its limit
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._steps += 1
        if self._steps < self._limit or result is None:
            return result
        observation, reward, terminated, _, info = result
        return observation, reward, terminated, True, info

    def __getattr__(self, name: str) -> Any:
        if name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)
