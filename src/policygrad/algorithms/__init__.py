"""The algorithms, a file each. Start at `ppo.py`. `docs/extending.md` shows how to write your own."""

from policygrad.algorithms.a2c import A2C
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.batch import Batch
from policygrad.algorithms.buffers.minibatches import shuffled_minibatches
from policygrad.algorithms.dqn import DQN
from policygrad.algorithms.optimizer import scan_steps
from policygrad.algorithms.policy_metrics import describe_policy
from policygrad.algorithms.ppo import PPO
from policygrad.algorithms.reinforce import REINFORCE
from policygrad.algorithms.sac import SAC
from policygrad.algorithms.trpo import TRPO

__all__ = [
    "A2C",
    "ALGORITHMS",
    "DQN",
    "PPO",
    "REINFORCE",
    "SAC",
    "TRPO",
    "Algorithm",
    "Batch",
    "describe_policy",
    "scan_steps",
    "shuffled_minibatches",
]

ALGORITHMS: dict[str, type[Algorithm]] = {kind.family: kind for kind in (REINFORCE, A2C, PPO, TRPO, DQN, SAC)}
