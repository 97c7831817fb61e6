"""The agent that a run begins with: a fresh one, or an earlier run's."""

from pathlib import Path

import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.state import Agent
from policygrad.collect.acting import agent_from
from policygrad.inference.policy import Policy
from policygrad.networks.normalizer import empty_statistics
from policygrad.runs.checkpoints import read_policy
from policygrad.settings import Settings
from policygrad.spaces.observations import NUMBERS
from policygrad.training import draws


def fresh_agent(algorithm: Algorithm, settings: Settings) -> Agent:
    network = algorithm.network
    return Agent(network.init(draws.generator(settings, draws.WEIGHTS)), empty_statistics(network.observations))


def first_agent(algorithm: Algorithm, settings: Settings, origin: np.ndarray) -> Agent:
    """`origin` is what this run's numbers are measured from."""
    if not settings.start_from:
        return fresh_agent(algorithm, settings)
    earlier = Policy.from_saved(read_policy(Path(settings.start_from)))
    agent = agent_from(algorithm, earlier.weights)
    if NUMBERS in agent.statistics:
        numbers = agent.statistics[NUMBERS]
        agent.statistics[NUMBERS] = numbers._replace(mean=(earlier.origin - origin + numbers.mean).astype(np.float32))
    return agent
