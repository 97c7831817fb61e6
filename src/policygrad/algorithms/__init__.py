"""The algorithms, a file each, and the registry that gives them their names."""

from collections.abc import Callable
from typing import Any

from policygrad.algorithms.a2c import A2C
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.dqn import DQN
from policygrad.algorithms.ppo import PPO
from policygrad.algorithms.reinforce import Reinforce
from policygrad.algorithms.sac import SAC
from policygrad.algorithms.trpo import TRPO
from policygrad.errors import BadInput, suggestion
from policygrad.settings import Settings
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.observations import ObservationSpec

ALGORITHMS: dict[str, type[Algorithm]] = {
    "reinforce": Reinforce,
    "a2c": A2C,
    "ppo": PPO,
    "trpo": TRPO,
    "dqn": DQN,
    "sac": SAC,
}


def algorithm_named(name: str) -> type[Algorithm]:
    if name not in ALGORITHMS:
        raise BadInput(f"algo cannot be {name[:60] or 'empty'}. {suggestion(name, ALGORITHMS)}")
    return ALGORITHMS[name]


def build_algorithm(
    settings: Settings,
    observations: ObservationSpec,
    actions: ActionSpec,
    make_encoder: Callable[..., Any] | None = None,
) -> Algorithm:
    """`make_encoder` is the user's function, where `settings.network` names one."""
    kind = algorithm_named(settings.algo)
    return kind.build(settings, kind.network_type.build(settings, observations, actions, make_encoder))
