"""Sizes past which a run is refused before it starts."""

from policygrad.algorithms.base import Algorithm
from policygrad.errors import BadInput
from policygrad.settings import Settings

MAX_PARAMETERS = 20_000_000
MAX_BATCH = 2**23
MAX_PYTHON_ENVS = 4096
MAX_BYTES = 8 * 2**30


def check_limits(settings: Settings, algorithm: Algorithm, backend: str) -> None:
    network, batch = algorithm.network, settings.batch_size
    inputs = [*network.observations.empty().values(), *network.initial_memory().values()]
    input_bytes = sum(array.nbytes for array in inputs) + network.actions.outputs
    activation_bytes = 12 * network.activations
    traits, minibatch = algorithm.traits, settings.minibatch_size
    whole_batch_gradient = traits.on_policy and ("minibatch_size" not in traits.uses or "max_kl" in traits.uses)
    step_bytes = 2 * input_bytes + 16 * network.actions.outputs + 100 + whole_batch_gradient * activation_bytes
    needs = {"hidden": 40 * network.size, "num_envs or rollout_steps": batch * step_bytes}
    if not traits.on_policy:  # at worst every step ends an episode, and so holds a second observation
        needs["replay_size"] = 2 * settings.replay_size * (input_bytes + 32)
        needs["gradient_steps"] = 3 * settings.gradient_steps * minibatch * (input_bytes + 32)
        needs["minibatch_size"] = 2 * minibatch * activation_bytes
    elif "epochs" in traits.uses:
        needs |= {"minibatch_size": minibatch * activation_bytes, "epochs": 16 * settings.epochs * batch}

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
    if backend == "gymnasium" and settings.num_envs > MAX_PYTHON_ENVS:
        raise BadInput(
            f"{settings.num_envs:,} Python environments need {memory} besides their own, and the limit is "
            f"{MAX_PYTHON_ENVS:,}. Lower num_envs."
        )
