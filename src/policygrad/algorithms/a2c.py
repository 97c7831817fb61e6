"""A2C: one gradient step on each short rollout."""

from policygrad.algorithms import optim
from policygrad.algorithms.policy_gradient import SETTINGS, PolicyGradient
from policygrad.algorithms.state import Agent, Batch, Hyperparams, TrainState
from policygrad.arrays import Arrays
from policygrad.settings import Traits


class A2C(PolicyGradient):
    traits = Traits(SETTINGS | {"actor_lr"})

    def improve(
        self, state: TrainState, batch: Batch, samples: None, hyper: Hyperparams, behaviour: Agent
    ) -> tuple[TrainState, Arrays]:
        return optim.step(lambda weights: self.loss(weights, batch, hyper), self.network, state, hyper)
