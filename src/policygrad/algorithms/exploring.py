"""While a run searches, the policy's gradient also follows novelty and entropy. `search.py` says for how long.

Only the actor is affected. The rewards, the critic and the logged advantages stay the task's own, and a run that
does not search is not changed at all.
"""

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.algorithms import novelty, search
from policygrad.algorithms.policy_gradient import PolicyGradient
from policygrad.algorithms.search import Search
from policygrad.algorithms.state import Agent, Batch, Experience, Hyperparams, Report, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import FlatParams
from policygrad.rollout import Rollout
from policygrad.settings import Settings

# The shares of the run between which exploring fades out. There may be nothing to find, and then the rest is needed.
FADE = 0.35, 0.6
ENTROPY_PER_NOVELTY = 0.075


class Exploring(PolicyGradient):
    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        novelty_coef = float(np.interp(progress, FADE, (settings.novelty_coef, 0)))
        return super().hyperparams(settings, progress) | {"novelty_coef": novelty_coef, "novelty_weight": 0}

    def own_state(self, agent: Agent) -> dict[str, Array | FlatParams]:
        return super().own_state(agent) | {"search": search.begun()}

    def learn(
        self, state: TrainState, rollout: Rollout, samples: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Report]:
        earlier = Search(*state.own["search"])
        now = jax.lax.cond(
            earlier.strength * hyper["novelty_coef"] > 0,
            lambda: jnp.stack(search.after(earlier, rollout, self.network.actions)),
            lambda: jnp.zeros(len(earlier)),  # for good, even if a longer run or another setting is resumed
        )
        weight = Search(*now).strength * hyper["novelty_coef"]
        hyper = hyper.replaced("novelty_weight", weight)
        hyper = hyper.replaced("entropy_coef", hyper["entropy_coef"] + ENTROPY_PER_NOVELTY * weight)
        return super().learn(state._replace(own=state.own | {"search": now}), rollout, samples, hyper)

    def update(
        self, state: TrainState, experience: Experience, samples: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Array, Arrays]:
        state, advantages, metrics = super().update(state, experience, samples, hyper)
        return state, advantages, metrics | {"novelty_weight": hyper["novelty_weight"]}

    def prepare(
        self, state: TrainState, experience: Experience, advantages: Array, targets: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Batch]:
        rollout, weight = experience.rollout, hyper["novelty_weight"]

        def with_novelty() -> Array:
            penalised = (Search(*state.own["search"]).first_penalty > 0) & (rollout.rewards < rollout.rewards.max())
            bonus = novelty.advantages(rollout, state.agent.statistics, penalised)
            _, bonus = self.standardise(state, bonus, rollout.valid)
            return advantages + weight * jnp.where(advantages.std() > 0, advantages.std(), 1) * bonus

        mixed = jax.lax.cond(weight > 0, with_novelty, lambda: advantages)
        return super().prepare(state, experience, mixed, targets, hyper)
