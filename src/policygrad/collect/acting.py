"""How a policy acts in Python environments while it trains: through its graph in NumPy, or compiled."""

import functools
from collections.abc import Callable

import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.arrays import Arrays, HostArrays
from policygrad.compilation.program import Program
from policygrad.inference.interpreter import Interpreter
from policygrad.jax_to_graph.tracer import trace
from policygrad.networks.actor_critic import Agent
from policygrad.networks.encoders import UserEncoder
from policygrad.to_policy.convert import agent_from, input_shapes, named_weights, weight_shapes

EXTRA = "extra."
Act = Callable[[HostArrays], HostArrays]


class HostActing:
    """Small networks act fastest in NumPy, and convolutions in XLA. The rule is fixed, so that runs repeat."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, network = algorithm, algorithm.network
        compiled = network.observations.images or isinstance(network.encoder, UserEncoder)
        self.program = Program(_act, algorithm) if compiled else None

    def bind(self, agent: Agent, masked: bool, batch: int = 1) -> Act:
        """From `batch` rows of inputs and noise to the actions, the next memory, and extras prefixed with `EXTRA`."""
        if (program := self.program) is None:
            return _numpy_runner(self._algorithm, masked).bind(named_weights(agent), batch)
        return lambda inputs: {name: np.asarray(x) for name, x in program(agent, inputs, variant=masked).items()}


@functools.lru_cache(maxsize=32)
def _numpy_runner(algorithm: Algorithm, masked: bool) -> Interpreter:
    def act(named: Arrays, inputs: Arrays) -> Arrays:
        return _act(algorithm, agent_from(algorithm, named), inputs)

    return Interpreter(trace(act, weight_shapes(algorithm), input_shapes(algorithm, masked)))


def _act(algorithm: Algorithm, agent: Agent, inputs: Arrays) -> Arrays:
    actions, memory, extras = algorithm.act(agent, inputs, inputs)
    return actions | memory | {EXTRA + name: extra for name, extra in extras.items()}
