"""A2C: one gradient step on each short rollout, which is all that `PolicyGradient` does by itself."""

from policygrad.algorithms.policy_gradient import SETTINGS, PolicyGradient
from policygrad.settings import Traits


class A2C(PolicyGradient):
    traits = Traits(SETTINGS | {"actor_lr"})
