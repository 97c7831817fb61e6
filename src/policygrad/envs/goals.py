"""A goal task's own `compute_reward`, as a function of many goals at once."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from policygrad.errors import EnvironmentFault, describe
from policygrad.spaces.goals import GoalSpec

COMPARED_ROWS = 8


def find_method(env: Any, name: str, in_use: contextlib.ExitStack | None = None) -> Callable[..., Any] | None:
    """The outermost, since a wrapper that changes the reward may change `compute_reward` too.

    Copies in other processes are out of reach. One more is then made, and closed with `in_use` or else at once.
    """
    with contextlib.ExitStack() as briefly:
        while env is not None and not callable(getattr(env, name, None)):
            if isinstance(env, AsyncVectorEnv):
                env = (in_use or briefly).enter_context(contextlib.closing(env.env_fns[0]()))
            else:
                env = env.envs[0] if isinstance(env, SyncVectorEnv) else getattr(env, "__dict__", {}).get("env")
        return getattr(env, name, None)


class GoalRule:
    """Many such methods take only one goal, and give a wrong answer for a batch. They are then called row by row."""

    def __init__(self, method: Callable[..., Any], spec: GoalSpec, label: str) -> None:
        self._method, self._spec, self._label = method, spec, label
        self._takes_batches = True

    def __call__(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        achieved, desired = self._spec.decode(achieved), self._spec.decode(desired)
        answers = self._at_once(achieved, desired) if self._takes_batches and len(achieved) > 1 else None
        try:
            answers = self._one_by_one(achieved, desired) if answers is None else answers
        except Exception as error:
            raise EnvironmentFault(
                f"{self._label}(achieved_goal, desired_goal, info) raised {describe(error)}. Hindsight replay gives it "
                "an empty info, so read that with info.get, or use --no-hindsight."
            ) from error
        if not np.isfinite(answers).all():
            raise EnvironmentFault(f"{self._label} gave a number that is not finite. Mend it, or use --no-hindsight.")
        return answers

    def _at_once(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray | None:
        answers = None
        with contextlib.suppress(Exception):
            answers = np.asarray(self._method(achieved, desired, {}), np.float32).reshape(len(achieved))
            # If it takes nothing but batches, this raises, and the answers stand.
            rows = np.argsort(answers)[np.linspace(0, len(answers) - 1, COMPARED_ROWS, dtype=int)]
            if not np.allclose(answers[rows], self._one_by_one(achieved[rows], desired[rows]), rtol=1e-4):
                answers = None
        self._takes_batches = answers is not None
        return answers

    def _one_by_one(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        answers = [self._method(*pair, {}) for pair in zip(achieved, desired)]
        return np.array(answers, np.float32).reshape(len(achieved))
