"""How much of training is spent in the environment, and the settings that would help where that is much."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from policygrad import runtime
from policygrad.algorithms import ALGORITHMS
from policygrad.envs.vector import TimeStep, VectorEnv
from policygrad.spaces.actions import CONTINUOUS
from policygrad.training.planning.plan import Plan

NEARLY_ALL = 0.9
# Workers pay where stepping all the copies takes this long, and this much of the time.
SLOW_STEP_SECONDS, MOST = 0.0005, 0.5


class Stopwatch:
    """It times the environments' `step` in place, since a runner treats each class of them in its own way."""

    def __init__(self, envs: VectorEnv | None) -> None:
        self._stepping = self._training = 0.0
        self._is_running = False
        if envs:
            envs.step = functools.partial(self._timed, envs.step)  # type: ignore[method-assign]

    @property
    def env_time_share(self) -> float | None:
        """A compiled environment's steps cannot be timed apart."""
        return min(self._stepping / self._training, 1) if self._stepping else None

    @contextlib.contextmanager
    def running(self, compile_seconds: Callable[[], float]) -> Iterator[None]:
        """Around collecting and learning. Compiling is left out, so that a short run speaks for a long one."""
        started, self._is_running = time.perf_counter() - compile_seconds(), True
        try:
            yield
        finally:
            self._training += time.perf_counter() - compile_seconds() - started
            self._is_running = False

    def _timed(self, step: Callable[..., TimeStep], actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        started = time.perf_counter()
        result = step(actions, active)
        self._stepping += (time.perf_counter() - started) * self._is_running
        return result


def suggested_settings(plan: Plan, env_time_share: float, steps_per_second: float) -> dict[str, Any] | None:
    suggested = {
        "workers": _workers_that_pay(plan, env_time_share, steps_per_second),
        "algo": _algorithm_that_replays(plan) if env_time_share >= NEARLY_ALL else None,
    }
    return {name: value for name, value in suggested.items() if value} or None


def _workers_that_pay(plan: Plan, env_time_share: float, steps_per_second: float) -> int | None:
    settings, workers = plan.settings, min(runtime.cores(), plan.settings.num_envs)
    is_slow = env_time_share >= max(MOST, SLOW_STEP_SECONDS * steps_per_second / settings.num_envs)
    return workers if is_slow and workers > 1 and not (settings.workers or plan.task.num_envs) else None


def _algorithm_that_replays(plan: Plan) -> str | None:
    """With a slow simulator, learning from replay costs little time, and needs far fewer steps."""
    actions = plan.task.actions
    if actions.counts or not actions.is_bounded or not plan.algorithm.traits.on_policy:
        return None
    replaying = (
        name
        for name, kind in ALGORITHMS.items()
        if not kind.traits.on_policy and CONTINUOUS in kind.traits.action_kinds
    )
    return next(replaying, None)
