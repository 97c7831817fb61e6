"""Optuna's tree-structured Parzen estimator (TPE), asked for a few settings at a time.

A search has tens of trials. Drawn all at once, its settings would nearly always be worse than the defaults.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from policygrad.experiments.tuning.moves import rounded
from policygrad.experiments.tuning.record import Changes
from policygrad.settings import Settings
from policygrad.settings.schedule import Ramp


class Range(NamedTuple):
    """On a logarithmic scale."""

    low: float
    high: float
    from_one: bool = False
    """The range is that of 1 minus the setting."""
    power_of_two: bool = False
    """For a size. Few distinct shapes make for few compilations."""

    def position(self, value: float) -> float:
        return min(max(1 - value if self.from_one else value, self.low), self.high)

    def value(self, position: float) -> float:
        if self.power_of_two:
            return 2 ** round(math.log2(position))
        return round(1 - rounded(position), 6) if self.from_one else rounded(position)


SPACE = {
    "gamma": Range(1e-4, 0.7, from_one=True),
    "lam": Range(1e-3, 1, from_one=True),
    "actor_lr": Range(5e-5, 1e-2),
    "critic_lr": Range(1e-4, 2e-2),
    "max_kl": Range(1e-3, 0.1),
    "entropy_coef": Range(3e-4, 0.3),
    "noise_correlation": Range(5e-3, 1, from_one=True),
    "initial_spread": Range(0.15, 2),
    "clip_range": Range(0.05, 0.5),
    "target_rate": Range(2e-3, 1),
    "initial_temperature": Range(1e-3, 1),
    "epsilon": Range(5e-3, 0.3),
    "exploration_fraction": Range(0.05, 1),
    "n_steps": Range(1, 32, power_of_two=True),
    "rollout_steps": Range(16, 1024, power_of_two=True),
    "minibatch_size": Range(32, 1024, power_of_two=True),
    "epochs": Range(2, 16, power_of_two=True),
}


def sample(names: Sequence[str], ranked: Sequence[Settings], seed: int) -> Changes:
    """Values for the named settings, given those tried so far with the best first."""
    import optuna

    def position(settings: Settings, name: str) -> float:
        value = getattr(settings, name)
        return SPACE[name].position(0.95 if value == "auto" else Ramp.of(value).at(0.5))

    ranges: dict[str, Any] = {
        name: optuna.distributions.FloatDistribution(SPACE[name].low, SPACE[name].high, log=True) for name in names
    }
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        # Reruns change the ranks, so the study is built anew each time. The oldest trials weigh least in it.
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=1, seed=seed))
        for rank, settings in reversed(list(enumerate(ranked))):
            tried = {name: position(settings, name) for name in names}
            study.add_trial(optuna.trial.create_trial(params=tried, distributions=ranges, value=rank))
        drawn = study.ask(ranges).params
    finally:
        optuna.logging.set_verbosity(verbosity)
    return {name: SPACE[name].value(drawn[name]) for name in names}
