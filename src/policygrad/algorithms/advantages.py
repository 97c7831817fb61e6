"""The estimator that the settings name, applied to a rollout. The formulas are in `policygrad.estimators`."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.state import Experience
from policygrad.arrays import Array
from policygrad.settings import Settings


@dataclass(frozen=True)
class Estimator:
    name: str
    n_steps: int
    baseline: bool

    @staticmethod
    def validate(settings: Settings) -> str | None:
        if not settings.baseline and settings.estimator in ("td", "n_step", "gae"):
            cure = "For no baseline, set estimator reward_to_go"
            return f"estimator {settings.estimator} always subtracts the critic. {cure}"
        if settings.lam == "auto" and settings.num_envs < 2:
            return "lam auto compares the gradients of different environments. Set num_envs to 2 or more"
        return None

    def __call__(self, experience: Experience, hyper: Hyperparams, bootstrap: bool = True) -> tuple[Array, Array]:
        """Each step's raw advantage and the critic's target, `[time, env]`.

        Without `bootstrap`, a return counts nothing for the rest of an episode that was cut off.
        """
        series, gamma = experience.series, hyper["gamma"]
        match self.name:
            case "gae":
                advantages = estimators.gae(*series, gamma, hyper["lam"])
                if "actor_lam" in hyper:
                    return estimators.gae(*series, gamma, hyper["actor_lam"]), advantages + experience.values
            case "td":
                advantages = estimators.td(*series, gamma)
            case "n_step":
                advantages = estimators.n_step(*series, gamma, self.n_steps)
            case _:
                return self._from_returns(experience, gamma, bootstrap)
        return advantages, advantages + experience.values

    def _from_returns(self, experience: Experience, gamma: Array, bootstrap: bool) -> tuple[Array, Array]:
        rewards, values, next_values, terminated, truncated = experience.series
        later = next_values if bootstrap else jnp.zeros_like(next_values)
        if self.name == "whole_return":
            window_ends = np.arange(len(rewards))[:, None] == len(rewards) - 1
            rest = jnp.where((truncated | window_ends) & ~terminated, gamma * later, 0)
            returns = estimators.whole_return(rewards + rest, terminated, truncated)
        else:
            returns = estimators.reward_to_go(rewards, terminated, truncated, gamma, later)
        targets = estimators.reward_to_go(rewards, terminated, truncated, gamma, next_values)
        return returns - values if self.baseline else returns, targets
