"""The update rules that are one line each. Every rule returns the new learner and the two gradient norms."""

from policygrad.learn import descent
from policygrad.learn.losses import joint_loss
from policygrad.learn.state import Array, Batch, Knobs, Learner
from policygrad.policy.network import Network


def vanilla(network: Network, learner: Learner, batch: Batch, knobs: Knobs, _: Array) -> tuple[Learner, Array]:
    """REINFORCE and A2C: one step on the whole batch."""
    return descent.step(joint_loss, network, learner, batch, knobs)


def ppo(network: Network, learner: Learner, batch: Batch, knobs: Knobs, minibatches: Array) -> tuple[Learner, Array]:
    """Epochs of shuffled minibatches, made sound by the loss's clipped importance ratio."""
    return descent.epochs(joint_loss, network, learner, batch, knobs, minibatches)
