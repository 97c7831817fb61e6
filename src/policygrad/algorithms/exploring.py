"""Get a policy out of doing nothing: while it is stuck, its gradient also follows novelty and entropy.

Only the actor hears of it. The rewards, the critic and the logged advantages stay the task's own, and a run that is
never stuck is not changed at all.
"""

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.algorithms import novelty, stuck
from policygrad.algorithms.policy_gradient import PolicyGradient
from policygrad.algorithms.state import Agent, Batch, Experience, Hyperparams, Report, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import FlatParams
from policygrad.networks.normalizer import RETURNS, reward_unit
from policygrad.rollout import Rollout
from policygrad.settings import Settings

# The shares of the run between which exploring fades out. There may be nothing to find, and then the rest is needed.
FADE = 0.35, 0.6
ENTROPY_PER_NOVELTY = 0.075
# In units of the return's size. Flat rewards give tiny advantages, which would still shrink the spread if scaled up.
LEAST_ADVANTAGE = 0.3


class Exploring(PolicyGradient):
    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        novelty_coef = float(np.interp(progress, FADE, (settings.novelty_coef, 0)))
        return super().hyperparams(settings, progress) | {"novelty_coef": novelty_coef, "novelty_weight": 0}

    def own_state(self, agent: Agent) -> dict[str, Array | FlatParams]:
        return super().own_state(agent) | {"stuck": stuck.no_signs()}

    def learn(
        self, state: TrainState, rollout: Rollout, samples: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Report]:
        signs = stuck.watch(stuck.Signs(*state.own["stuck"]), rollout)
        weight = signs.urge * hyper["novelty_coef"]
        hyper = hyper.replaced("novelty_weight", weight)
        hyper = hyper.replaced("entropy_coef", hyper["entropy_coef"] + ENTROPY_PER_NOVELTY * weight)
        state = state._replace(own=state.own | {"stuck": jnp.stack(signs)})
        return super().learn(state, rollout, samples, hyper)

    def update(
        self, state: TrainState, experience: Experience, samples: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Array, Arrays]:
        state, advantages, metrics = super().update(state, experience, samples, hyper)
        return state, advantages, metrics | {"novelty_weight": hyper["novelty_weight"]}

    def prepare(
        self, state: TrainState, experience: Experience, advantages: Array, targets: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Batch]:
        rollout, statistics, weight = experience.rollout, state.agent.statistics, hyper["novelty_weight"]

        def with_novelty(advantages: Array) -> Array:
            least = LEAST_ADVANTAGE * reward_unit(statistics[RETURNS]) / experience.reward_unit
            _, bonus = self.standardise(state, novelty.advantages(rollout, statistics), rollout.valid)
            return advantages + weight * jnp.maximum(advantages.std(), least) * bonus

        mixed = jax.lax.cond(weight > 0, with_novelty, lambda advantages: advantages, advantages)
        return super().prepare(state, experience, mixed, targets, hyper)
