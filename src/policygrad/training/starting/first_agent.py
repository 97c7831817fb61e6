"""The agent that a run begins with: a fresh one, or an earlier policy's."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.state import TrainState
from policygrad.arrays import Array
from policygrad.compilation.program import Program
from policygrad.errors import BadInput, suggestion
from policygrad.inference.policy import Policy
from policygrad.networks.actor_critic import Agent
from policygrad.runs.checkpoints import FORMAT, upgraded
from policygrad.runs.files import Damaged, read_tensors, write_tensors
from policygrad.runs.folder import RunFolder, is_run
from policygrad.runs.policies import policy_of
from policygrad.settings import Settings
from policygrad.to_policy.convert import agent_from, named_weights
from policygrad.training import seeding
from policygrad.training.starting import warm_start

START_FILE = "start.safetensors"
OBJECT = "<object>:"


def without_policy(flags: Mapping[str, Any]) -> tuple[dict[str, Any], Policy | None]:
    """In Python the policy itself may be given. The settings then name it by its weights."""
    policy = flags.get("start_from")
    if not isinstance(policy, Policy):
        return dict(flags), None
    digest = hashlib.sha256(b"".join(array.tobytes() for array in policy.weights.values())).hexdigest()
    return {**flags, "start_from": f"{OBJECT}Policy-{digest[:12]}"}, policy


def find_policy(start_from: str) -> Policy:
    """A run's last policy, or the one in a file. The file may have left its run."""
    if start_from.startswith(OBJECT):
        raise BadInput("start_from names a Policy object, which only Python can give. Name a run or a file instead.")
    path = Path(start_from).expanduser()
    if path.is_dir() or not (path.suffix == ".safetensors" or path.exists() or is_run(path.parent)):
        return policy_of(RunFolder(path))
    if not path.is_file():
        hint = suggestion(str(path), sorted(map(str, path.parent.glob("*.safetensors"))))
        raise BadInput(f"There is no policy at {path}. {hint or 'Check the path.'}")
    if is_run(path.parent) and path.stem in ("policy", "best"):
        return policy_of(RunFolder(path.parent), best=path.stem == "best")
    if path.stem.isdecimal() and is_run(home := path.absolute().parents[1]):  # a snapshot or a checkpoint
        return policy_of(RunFolder(home), step=int(path.stem))
    try:
        saved = read_tensors(path)
    except Damaged:
        raise BadInput(f"{path} holds no policy, or is damaged. Give a run, or its best.safetensors.") from None
    if not 2 <= saved[1].get("format", 1) <= FORMAT:
        raise BadInput(f"{path} is from another version of policygrad. Name it inside its run's folder.")
    return Policy.from_saved(upgraded(saved, path))


def keep_policy(policy: Policy, run: Path) -> None:
    """A run has its own copy, since the earlier one may move or train on before this one begins."""
    tensors, header = policy.to_saved()
    write_tensors(run / START_FILE, tensors, header | {"format": FORMAT})


def kept_policy(run: Path, settings: Settings) -> Policy | None:
    if not settings.start_from:
        return None
    return find_policy(str(run / START_FILE) if (run / START_FILE).exists() else settings.start_from)


def fresh_agent(algorithm: Algorithm, settings: Settings) -> Agent:
    return algorithm.network.init(seeding.generator(settings, seeding.WEIGHTS))


def first_state(algorithm: Algorithm, agent: Agent, num_envs: int) -> TrainState:
    """Compiled as a whole, since an optimiser would otherwise compile a small program for each shape of weight."""
    return Program(_init, algorithm)(agent, np.zeros(num_envs, np.float32))


def _init(algorithm: Algorithm, agent: Agent, running_returns: Array) -> TrainState:
    """A Python number in the state would change its type at the first update."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), algorithm.init(agent, running_returns))


def first_agent(algorithm: Algorithm, settings: Settings, origin: np.ndarray, earlier: Policy | None) -> Agent:
    """`origin` is what this run's numbers are measured from."""
    fresh = fresh_agent(algorithm, settings)
    if earlier is None:
        return fresh
    weights = warm_start.weights(earlier, algorithm.network, named_weights(fresh), origin)
    return agent_from(algorithm, weights)
