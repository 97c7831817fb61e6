"""Sizes past which a run is refused before it starts."""

import math

from policygrad.errors import BadInput
from policygrad.policy.network import Network
from policygrad.settings import Settings

MAX_PARAMETERS = 20_000_000
MAX_BATCH = 2**23
MAX_PYTHON_COPIES = 4096
MAX_BYTES = 8 * 2**30


def check_limits(settings: Settings, network: Network, backend: str) -> None:
    inputs, outputs, batch = network.inputs, math.prod(network.action_shape), settings.batch_size
    per_sample = 4 * (4 * sum(network.hidden) + 4 * outputs)
    needs = {
        "hidden": 40 * network.size,
        "num_envs or rollout_steps": batch * (56 * inputs + per_sample + 8 * settings.epochs + 100),
    }
    if settings.algo == "dqn":
        needs["replay_size"] = 3 * settings.replay_size * (8 * inputs + outputs + 16)
        needs["minibatch_size"] = settings.minibatch_size * (16 * inputs + per_sample + 8 * settings.gradient_steps)
    memory = f"about {sum(needs.values()) / 2**30:,.1f} GB of memory"
    if network.size > MAX_PARAMETERS:
        raise BadInput(
            f"A network of {network.size:,} weights needs {memory}, and the limit is {MAX_PARAMETERS:,}. Lower hidden."
        )
    if batch > MAX_BATCH:
        raise BadInput(
            f"A batch of {batch:,} steps needs {memory}, and the limit is {MAX_BATCH:,} steps. "
            "Lower num_envs or rollout_steps."
        )
    if sum(needs.values()) > MAX_BYTES:
        largest = max(needs, key=needs.__getitem__)
        raise BadInput(f"These sizes need {memory}, and the limit is {MAX_BYTES // 2**30} GB. Lower {largest}.")
    if backend == "gymnasium" and settings.num_envs > MAX_PYTHON_COPIES:
        raise BadInput(
            f"{settings.num_envs:,} Python environments need {memory} besides their own, and the limit is "
            f"{MAX_PYTHON_COPIES:,}. Lower num_envs."
        )
