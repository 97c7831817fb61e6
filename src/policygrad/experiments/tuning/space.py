"""The settings that Optuna's sampler draws, and their ranges."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from policygrad.settings import Settings
from policygrad.settings.schedule import Ramp

Changes = dict[str, Any]
# One of a user's algorithm's own settings is named like "algo_args.beta", and is drawn within this factor of its value.
ALGO_ARG, ALGO_ARG_FACTOR = "algo_args.", 10


def rounded(value: float) -> float:
    return float(f"{value:.2g}")


class LogRange(NamedTuple):
    low: float
    high: float
    from_one: bool = False
    """The range is that of 1 minus the setting."""
    power_of_two: bool = False
    """For a size. Few distinct shapes make for few compilations."""

    def to_param(self, value: float | str) -> float:
        number = 0.95 if value == "auto" else Ramp.of(value).at(0.5)
        return min(max(1 - number if self.from_one else number, self.low), self.high)

    def to_value(self, param: float) -> float:
        if self.power_of_two:
            return 2 ** round(math.log2(param))
        return round(1 - rounded(param), 6) if self.from_one else rounded(param)


RANGES = {
    "gamma": LogRange(1e-4, 0.7, from_one=True),
    "lam": LogRange(1e-3, 1, from_one=True),
    "actor_lr": LogRange(5e-5, 1e-2),
    "critic_lr": LogRange(1e-4, 2e-2),
    "max_kl": LogRange(1e-3, 0.1),
    "entropy_coef": LogRange(3e-4, 0.3),
    "noise_correlation": LogRange(5e-3, 1, from_one=True),
    "initial_spread": LogRange(0.15, 2),
    "clip_range": LogRange(0.05, 0.5),
    "target_rate": LogRange(2e-3, 1),
    "initial_temperature": LogRange(1e-3, 1),
    "epsilon": LogRange(5e-3, 0.3),
    "exploration_fraction": LogRange(0.05, 1),
    "n_steps": LogRange(1, 32, power_of_two=True),
    "rollout_steps": LogRange(16, 1024, power_of_two=True),
    "minibatch_size": LogRange(32, 1024, power_of_two=True),
    "epochs": LogRange(2, 16, power_of_two=True),
}


class SearchSpace:
    """Translates between settings and Optuna's parameters."""

    def __init__(self, defaults: Settings) -> None:
        self._ranges = dict(RANGES)
        self.distributions: dict[str, BaseDistribution] = {}
        for name, value in defaults.algo_args.items():
            if isinstance(value, bool):
                self.distributions[ALGO_ARG + name] = CategoricalDistribution([False, True])
            elif isinstance(value, float) and value > 0:
                self._ranges[ALGO_ARG + name] = LogRange(value / ALGO_ARG_FACTOR, value * ALGO_ARG_FACTOR)
        self.distributions |= {name: FloatDistribution(x.low, x.high, log=True) for name, x in self._ranges.items()}

    def to_params(self, settings: Settings) -> dict[str, Any]:
        values = dict(settings) | {ALGO_ARG + name: value for name, value in settings.algo_args.items()}
        searched = {name: value for name, value in values.items() if name in self.distributions}
        return {name: self._ranges[name].to_param(x) if name in self._ranges else x for name, x in searched.items()}

    def draw(self, trial: optuna.Trial, names: Sequence[str], settings: Settings) -> Changes:
        """New values for the named settings. `algo_args` is always whole: the rest of it comes from `settings`."""
        values = {name: self._draw_one(trial, name) for name in names}
        own = {name.removeprefix(ALGO_ARG): values.pop(name) for name in names if name.startswith(ALGO_ARG)}
        return values | {"algo_args": settings.algo_args | own}

    def _draw_one(self, trial: optuna.Trial, name: str) -> Any:
        if span := self._ranges.get(name):
            return span.to_value(trial.suggest_float(name, span.low, span.high, log=True))
        return trial.suggest_categorical(name, [False, True])
