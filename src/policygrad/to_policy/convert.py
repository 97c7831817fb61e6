"""An agent as named weights, and an algorithm's way of acting as a graph. Together they are a `Policy`."""

import functools
from collections.abc import Mapping

import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.arrays import Array, Arrays, HostArrays
from policygrad.inference.graph import Graph
from policygrad.inference.noise import no_noise
from policygrad.inference.policy import Policy
from policygrad.jax_to_graph.tracer import trace
from policygrad.networks.actor_critic import Agent
from policygrad.networks.normalizer import RunningMeanStd, empty_statistics
from policygrad.spaces.masks import MASK


def named_weights(agent: Agent) -> HostArrays:
    """An agent under the names that graphs and stored files use."""
    statistics = {
        f"statistics.{name}.{field}": array
        for name, stats in agent.statistics.items()
        for field, array in stats._asdict().items()
    }
    return {name: np.asarray(array) for name, array in sorted((agent.params | statistics).items())}


def agent_from(algorithm: Algorithm, named: Mapping[str, Array]) -> Agent:
    statistics = {
        name: RunningMeanStd(*(named[f"statistics.{name}.{field}"] for field in RunningMeanStd._fields))
        for name in empty_statistics(algorithm.network.observations)
    }
    return Agent({name: named[name] for name in algorithm.network.parameters}, statistics)


def as_policy(algorithm: Algorithm, agent: Agent, origin: np.ndarray, epsilon: float | None = None) -> Policy:
    network, weights = algorithm.network, named_weights(agent)
    graph, memory = policy_graph(algorithm), _as_floats(network.initial_memory())
    return Policy(network.observations, network.actions, graph, weights, origin, memory, epsilon=epsilon)


@functools.lru_cache(maxsize=32)
def policy_graph(algorithm: Algorithm) -> Graph:
    """What a stored policy holds. It always takes a mask, and takes images as floats."""
    inputs = _as_floats(input_shapes(algorithm, masked=True))
    return trace(functools.partial(policy_outputs, algorithm), weight_shapes(algorithm), inputs)


def policy_outputs(algorithm: Algorithm, named: Arrays, inputs: Arrays) -> Arrays:
    agent = agent_from(algorithm, named)
    actions, memory, _ = algorithm.act(agent, inputs, inputs)
    value = algorithm.value(agent, inputs) * algorithm.reward_scale(agent.statistics)
    return actions | memory | {"value": value}


def weight_shapes(algorithm: Algorithm) -> HostArrays:
    network = algorithm.network
    zeros = {name: np.zeros(parameter.shape, np.float32) for name, parameter in network.parameters.items()}
    return named_weights(Agent(dict(zeros), empty_statistics(network.observations)))


def input_shapes(algorithm: Algorithm, masked: bool) -> HostArrays:
    network = algorithm.network
    mask = {MASK: network.actions.all_legal} if masked and network.actions.counts else {}
    return (
        network.observations.empty(vector_dtype=np.float32)
        | network.initial_memory()
        | no_noise(network.actions)
        | mask
    )


def _as_floats(arrays: HostArrays) -> HostArrays:
    return {name: array.astype(np.float32) if array.dtype == np.uint8 else array for name, array in arrays.items()}
