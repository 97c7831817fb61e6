"""The estimators that a measurement scores, and the weights that each gives to the same episodes."""

from typing import NamedTuple

import numpy as np

from policygrad import estimators
from policygrad.rollout import Rollout

LAMS = (0.0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 1.0)
STEPS = (2, 5, 10, 20)
GAMMAS = (0.9, 0.95, 0.99, 0.995, 1.0)
TARGET = "the mean of reward-to-go"
GAMMA_TARGET = "the gradient of the undiscounted return"


class EstimatorSpec(NamedTuple):
    estimator: str
    lam: float | None = None
    n: int | None = None

    @property
    def label(self) -> str:
        if self.estimator == "gae":
            return f"GAE {self.lam:g}"
        return {"n_step": f"{self.n}-step", "td": "TD", "discounted": "reward-to-go x gamma^t"}.get(
            self.estimator, self.estimator.replace("_to_", "-to-").replace("_", " ")
        )

    @property
    def is_target(self) -> bool:
        """Whether theory says that its mean is the target's."""
        return self.estimator in ("reward_to_go", "baseline") or self.lam == 1


def candidates(own_lam: float | None = None) -> list[EstimatorSpec]:
    lams = sorted({*LAMS, *([] if own_lam is None else [own_lam])})
    plain = [EstimatorSpec(name) for name in ("whole_return", "discounted", "reward_to_go", "baseline", "td")]
    return [*plain, *(EstimatorSpec("n_step", n=n) for n in STEPS), *(EstimatorSpec("gae", lam) for lam in lams)]


def gammas(own: float) -> list[float]:
    return sorted({*GAMMAS, own})


def weights(
    candidate: EstimatorSpec, episodes: Rollout, values: np.ndarray, later: np.ndarray, gamma: float
) -> np.ndarray:
    """`[time, episode]`, for episodes that all begin at time 0. `later` holds the next values."""
    rewards, ends = np.asarray(episodes.rewards), (np.asarray(episodes.terminated), np.asarray(episodes.truncated))
    match candidate.estimator:
        case "whole_return":
            return estimators.whole_return(rewards, *ends)
        case "td":
            return estimators.td(rewards, values, later, *ends, gamma)
        case "n_step":
            return estimators.n_step(rewards, values, later, *ends, gamma, candidate.n or 1)
        case "gae":
            return estimators.gae(rewards, values, later, *ends, gamma, candidate.lam or 0.0)
    to_go = estimators.reward_to_go(rewards, *ends, gamma, later)
    if candidate.estimator == "discounted":
        return gamma ** np.arange(len(rewards))[:, None] * to_go
    return to_go - values if candidate.estimator == "baseline" else to_go
