"""A2C: one step along the policy gradient for each short rollout."""

import jax

from policygrad.algorithms import losses
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.batch import Batch
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.policy_metrics import describe_policy
from policygrad.algorithms.state import Experience, TrainState, Update
from policygrad.arrays import Array
from policygrad.networks.actor_critic import Agent


class A2C(Algorithm):
    family = "a2c"

    def update(self, state: TrainState, experience: Experience, key: jax.Array, hyper: Hyperparams) -> Update:
        advantages, targets = self.estimator(experience, hyper)
        batch = Batch.of(experience, advantages, targets, normalize=hyper["normalize_advantages"])
        state, norms = self.gradient_step(lambda agent: self.loss(agent, batch, hyper), state, hyper)
        return state, advantages, describe_policy(self.network, state.agent, batch) | norms

    def loss(self, agent: Agent, batch: Batch, hyper: Hyperparams) -> Array:
        outputs = self.network.apply(agent, batch.inputs, batch.length)
        policy = outputs.distribution
        return batch.mean(
            losses.surrogate(batch.ratio(policy), batch.advantages)
            + hyper["value_coef"] * losses.value_error(outputs.value, batch.targets)
            - hyper["entropy_coef"] * policy.entropy()
        )
