"""An environment of gymnax's form as a `JaxEnv`. It is known by its methods, so gymnax is never imported."""

import copy
import dataclasses
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from policygrad.arrays import Array
from policygrad.envs.jax_env import JaxEnv, State
from policygrad.errors import BadInput, describe
from policygrad.provenance.source import instance_name

LIMIT = "max_steps_in_episode"


def is_gymnax(env: Any) -> bool:
    """True also for the pair of an environment and its parameters."""
    env = _split(env)[0]
    return not isinstance(env, type) and all(callable(getattr(env, name, None)) for name in ("reset_env", "step_env"))


class GymnaxState(NamedTuple):
    observation: Any
    """It is kept, since gymnax has no one way to observe a state."""
    inner: State
    steps: Array | int


class GymnaxEnv(JaxEnv):
    def __init__(self, given: Any, limit: int | None = None) -> None:
        env, params = _split(given)
        try:
            params = env.default_params if params is None else params
            self._params = _with_limit(params, limit) if limit and hasattr(params, LIMIT) else params
            self.max_episode_steps = int(getattr(self._params, LIMIT, 0)) or None
            self.observation_space = _space(env.observation_space(self._params))
            self.action_space = _space(env.action_space(self._params))
            self._env = _without_autoreset(env)
        except Exception as error:
            cause = str(error) if isinstance(error, BadInput) else describe(error)
            raise BadInput(f"Cannot use {instance_name(given)} as a gymnax environment: {cause}.") from error

    def reset(self, key: Array) -> GymnaxState:
        observation, inner = self._env.reset(key, self._params)
        return GymnaxState(observation, inner, 0)

    def step(self, state: GymnaxState, action: Array, key: Array) -> tuple[GymnaxState, Array, Array]:
        import jax.numpy as jnp

        observation, inner, reward, *flags, _ = self._env.step(key, state.inner, action, self._params)
        ended = jnp.logical_or(flags[0], flags[-1])  # `done` alone, or `terminated` and `truncated`
        if self.max_episode_steps:
            # `done` counts the time limit in. There, an episode has terminated only if it would with more time too.
            more_time = _with_limit(self._params, getattr(self._params, LIMIT) + 1)
            ends_anyway = self._env.step(key, state.inner, action, more_time)[3]
            ended &= jnp.logical_or(state.steps + 1 < self.max_episode_steps, ends_anyway)
        return GymnaxState(observation, inner, state.steps + 1), reward, ended

    def observe(self, state: GymnaxState) -> Any:
        return state.observation


class _Unreset:
    """In place of the innermost environment. Its `step` gives the final observation, and never resets."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self, key: Array, params: Any = None) -> Any:
        return self._env.reset_env(key, self._env.default_params if params is None else params)

    def step(self, key: Array, state: State, action: Array, params: Any = None) -> tuple[Any, ...]:
        params = self._env.default_params if params is None else params
        observation, state, reward, done, info = self._env.step_env(key, state, action, params)
        if not hasattr(self._env, "is_truncated"):  # before gymnax 1.0
            return observation, state, reward, done, info
        truncated = self._env.is_truncated(state, params)
        ends = {"terminated": done, "truncated": truncated, "final_observation": observation}
        return observation, state, reward, done, truncated, {**info, **ends}

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_env"), name)


def _without_autoreset(env: Any) -> Any:
    """The same wrappers around `_Unreset`. The user's objects stay as they are."""
    methods = [name for kind in type(env).__mro__ for name in ("step_env", "step") if name in vars(kind)]
    inner = {name: part for name, part in getattr(env, "__dict__", {}).items() if is_gymnax(part)}
    if methods[:1] == ["step_env"]:
        return _Unreset(env)
    if not inner:
        raise BadInput("it overrides step, which also resets. Put that code into step_env")
    wrapper = object.__new__(type(env))
    vars(wrapper).update(vars(env) | {name: _without_autoreset(part) for name, part in inner.items()})
    return wrapper


def _split(given: Any) -> tuple[Any, Any]:
    return (given[0], given[1]) if isinstance(given, tuple) and len(given) == 2 else (given, None)


def _with_limit(params: Any, limit: float) -> Any:
    if dataclasses.is_dataclass(params) and not isinstance(params, type):
        return dataclasses.replace(params, **{LIMIT: limit})
    if hasattr(params, "_replace"):
        return params._replace(**{LIMIT: limit})
    changed = copy.copy(params)
    setattr(changed, LIMIT, limit)
    return changed


def _space(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Space):
        return space
    if isinstance(parts := getattr(space, "spaces", None), dict):
        return spaces.Dict({key: _space(part) for key, part in parts.items()})
    if parts is not None:
        return spaces.Tuple(map(_space, parts))
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    shape = tuple(map(int, np.atleast_1d(space.shape)))
    low, high = (np.broadcast_to(np.asarray(bound, np.float32), shape) for bound in (space.low, space.high))
    dtype = np.dtype(getattr(space, "dtype", np.float32))
    if dtype.kind == "f" or not np.isfinite([low, high]).all():
        return spaces.Box(low, high)
    return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)
