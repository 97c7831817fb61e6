"""A whole algorithm in one file: imitate the actions that turned out better than the critic expected."""

import jax.numpy as jnp

from policygrad import estimators
from policygrad.algorithms import Algorithm, optim
from policygrad.rollout import all_flat, flat
from policygrad.settings import Traits


class SelfImitation(Algorithm):
    traits = Traits(frozenset({"actor_lr", "critic_lr"}))

    def own_state(self, agent):
        return {"updates": jnp.zeros(())}

    def update(self, state, experience, samples, hyper):
        rollout, advantages = experience.rollout, estimators.td(*experience.series, hyper["gamma"])

        def loss(weights):
            outputs = self.network.apply(weights, all_flat(rollout.inputs))
            imitation = outputs.distribution.log_prob(all_flat(rollout.actions)) * flat(advantages > 0)
            return ((outputs.value - flat(advantages + experience.values)) ** 2 - imitation).mean()

        state, norms = optim.step(loss, self.network, state, hyper)
        updates = state.own["updates"] + 1
        return state._replace(own={"updates": updates}), advantages, norms | {"toy_updates": updates}
