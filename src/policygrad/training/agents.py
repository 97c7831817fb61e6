"""Between the learner's arrays and a whole `Policy`."""

from pathlib import Path

import numpy as np

from policygrad.learn.auto_lam import Evidence
from policygrad.learn.dqn import Replay
from policygrad.learn.state import Agent, Learner
from policygrad.policy.actions import ActionCodec
from policygrad.policy.network import Network, Parameters
from policygrad.policy.normalizer import Moments, Normalizer, reward_unit
from policygrad.policy.observations import ObservationCodec
from policygrad.policy.policy import Policy
from policygrad.runs.checkpoints import read_policy
from policygrad.settings import Settings
from policygrad.training.draws import WEIGHTS, generator
from policygrad.training.progress import from_leaves


def initial_learner(settings: Settings, network: Network, origin: np.ndarray) -> Learner:
    agent = Agent(
        network.initial(generator(settings, WEIGHTS), settings.initial_spread),
        Moments.empty(network.inputs),
        Moments.empty(),
    )
    if settings.start_from:
        tensors, _ = read_policy(Path(settings.start_from))
        observations, returns = from_leaves(agent[1:], tensors, "moments")
        mean = (tensors["origin"] - origin + observations.mean).astype(np.float32)
        agent = Agent(network.pack(tensors), observations._replace(mean=mean), returns)
    is_dqn = settings.algo == "dqn"
    memory = Replay.empty(settings.replay_size, network, agent.parameters) if is_dqn else Evidence.empty()
    return Learner.initial(agent, settings.num_envs, memory)


def as_policy(
    agent: Agent,
    origin: np.ndarray,
    settings: Settings,
    network: Network,
    observations: ObservationCodec,
    actions: ActionCodec,
) -> Policy:
    parameters = Parameters(*map(np.asarray, agent.parameters))
    inputs, returns = (Moments(*map(np.asarray, moments)) for moments in agent[1:])
    normalizer = Normalizer.of(inputs._replace(mean=origin + inputs.mean), settings.normalize_observations)
    unit = float(reward_unit(returns, settings.normalize_rewards))
    return Policy(
        observations, actions, network, network.unpack(parameters), normalizer, unit, epsilon=settings.epsilon
    )
