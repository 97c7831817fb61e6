"""The time limit that an environment has, and the one that the user sets in its place."""

import math
from typing import Any

from gymnasium.wrappers import TimeLimit

from policygrad.provenance.copying import layers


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
