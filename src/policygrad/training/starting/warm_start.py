"""An earlier policy's weights in a task with more observation keys or other action bounds. It acts as it did."""

from collections.abc import Callable

import numpy as np

from policygrad import runtime
from policygrad.arrays import HostArrays
from policygrad.errors import BadInput
from policygrad.inference.policy import Policy
from policygrad.networks.actor_critic import ActorCritic, Agent
from policygrad.networks.encoders import StandardEncoder
from policygrad.networks.normalizer import RunningMeanStd, count_observations, empty_statistics
from policygrad.networks.twin_critics import TwinCritics
from policygrad.rollout import Rollout, all_flat, flat
from policygrad.spaces.actions import ActionSpec, ContinuousLeaf, DiscreteLeaf
from policygrad.spaces.observations import CATEGORIES, VECTOR, CategoricalLeaf, ObservationSpec, VectorLeaf


def obstacle(earlier: Policy, network: ActorCritic) -> str | None:
    """Why the policy cannot be carried over, if that is so."""
    old, new = earlier.observations.layout, network.observations.layout
    if [part for part in new if part in old] != old:
        return "Observation keys may be added, but the earlier ones must keep their shapes and their order"
    if old != new and not isinstance(network.encoder, StandardEncoder):
        return "A network of your own cannot be given more observation keys"
    if _layout(earlier.actions) != _layout(network.actions):
        return "The bounds of a Box may change, but nothing else about the actions"
    if earlier.actions != network.actions and isinstance(network, TwinCritics):
        return "A squashed policy cannot act as before within other bounds. Pass it to --imitate in a function"
    return None


def weights(earlier: Policy, network: ActorCritic, fresh: HostArrays, origin: np.ndarray) -> HostArrays:
    """Under the names of `fresh`. What is new to the observation has no effect, until training gives it one."""
    known, named = _known_inputs(earlier.observations, network), {}
    for name, like in fresh.items():
        old, inputs = earlier.weights.get(name), known.get(name.split(".")[1 if name.startswith("statistics.") else -1])
        if old is not None and old.shape == like.shape:
            named[name] = old.copy()
        elif old is None and (name.startswith("statistics.") or name in network.encoder.parameters):
            named[name] = like
        elif inputs is not None:
            named[name] = _with_idle_rows(name, old, like, inputs)
        else:
            raise _misfit(name)
    if (mean := f"statistics.{VECTOR}.mean") in named:
        named[mean][known[VECTOR]] = earlier.origin - origin[known[VECTOR]] + named[mean][known[VECTOR]]
    return named | (_rescaled(named, earlier.actions, network) if earlier.actions != network.actions else {})


def with_new_statistics(agent: Agent, spec: ObservationSpec, first_rollout: Callable[[], Rollout]) -> Agent:
    """With the statistics of inputs that have never varied, such as new ones, taken from a first rollout.

    All inputs share one count of samples. By that of the earlier run, a new one would stay badly scaled for long.
    """
    groups = [name for name in (VECTOR, CATEGORIES) if name in agent.statistics]
    unknown = {name: np.asarray(agent.statistics[name].variance) == 0 for name in groups}
    if not any(flags.any() for flags in unknown.values()):
        return agent
    rollout = first_rollout()
    valid, statistics = flat(rollout.valid).astype(np.float32), dict(agent.statistics)
    with runtime.precisely():
        measured = count_observations(empty_statistics(spec), spec, all_flat(rollout.inputs), valid)
    for name, flags in unknown.items():
        parts = (np.where(flags, new, old) for new, old in zip(measured[name][1:], statistics[name][1:]))
        statistics[name] = RunningMeanStd(statistics[name].weight, *parts)
    return agent._replace(statistics=statistics)


def _known_inputs(earlier: ObservationSpec, network: ActorCritic) -> HostArrays:
    """Which ones the earlier policy had: of the numbers, the category values, and a first layer's two kinds of row."""
    spec, frames, paths = network.observations, network.encoder.frames, {leaf.path for leaf in earlier.leaves}
    numbers = [leaf.path in paths for leaf in spec.leaves if isinstance(leaf, VectorLeaf) for _ in range(leaf.size)]
    values = [
        leaf.path in paths for leaf in spec.leaves if isinstance(leaf, CategoricalLeaf) for _ in range(sum(leaf.counts))
    ]
    dense = frames * numbers
    for image in spec.images:
        dense += [image.path in paths] * StandardEncoder(ObservationSpec(image.space, "all"), frames).width.dense
    flags = {VECTOR: numbers, CATEGORIES: values, "weight": dense, "table": frames * values}
    return {name: np.array(each, bool) for name, each in flags.items()}


def _with_idle_rows(name: str, old: np.ndarray | None, like: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Zeros for the new inputs. Rows past the observation's, such as for the previous action, stay."""
    rows, old = np.concatenate([known, np.ones(len(like), bool)])[: len(like)], like[:0] if old is None else old
    if old.shape != like[rows].shape:
        raise _misfit(name)
    grown = np.zeros_like(like)
    grown[rows] = old
    return grown


def _rescaled(named: HostArrays, earlier: ActionSpec, network: ActorCritic) -> HostArrays:
    """A policy draws where the bounds are -1 and 1. So the same action is now `scale * drawn + shift`."""
    (old_middle, old_half), (middle, half) = _units(earlier), _units(network.actions)
    scale, shift = old_half / half, (old_middle - middle) / half
    changed = {name: named[name] * scale for name in named if name.startswith("actor.mean.")}
    changed["actor.mean.bias"] += shift
    if "actor.spread.bias" in named:
        spread = np.logaddexp(named["actor.spread.bias"], 0) * scale
        changed["actor.spread.bias"] = spread + np.log(-np.expm1(-spread))
    if network.gru:  # It reads the previous action. Only the zeros before an episode's first cannot be shifted.
        others, rows = np.split(named["memory.embedding.weight"], [-len(scale)])
        changed["memory.embedding.weight"] = np.concatenate([others, rows / scale[:, None]])
        changed["memory.embedding.bias"] = named["memory.embedding.bias"] - (shift / scale) @ rows
    return {name: array.astype(np.float32) for name, array in changed.items()}


def _units(actions: ActionSpec) -> tuple[np.ndarray, np.ndarray]:
    leaves = [leaf for leaf in actions.leaves if isinstance(leaf, ContinuousLeaf)]
    halves = np.concatenate([leaf.half_range for leaf in leaves])
    return np.concatenate([leaf.middle for leaf in leaves]), np.where(halves > 0, halves, 1)


def _layout(actions: ActionSpec) -> list[object]:
    return [(leaf.path, leaf.space if isinstance(leaf, DiscreteLeaf) else leaf.shape) for leaf in actions.leaves]


def _misfit(name: str) -> BadInput:
    return BadInput(f"The policy to start from does not fit this run's network ({name}). Use the one that it had.")
