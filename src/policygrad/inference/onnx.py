"""A greedy policy as one ONNX file: the stored graph, between raw observations and decoded actions."""

import math
import os
from typing import Any

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.errors import BadInput, RunFailed, import_extra
from policygrad.inference.interpreter import Interpreter
from policygrad.inference.noise import no_noise
from policygrad.inference.onnx_ops import OPS, Model, Operand
from policygrad.inference.policy import Policy, batch_size
from policygrad.spaces import masks
from policygrad.spaces.actions import ActionLeaf, ContinuousLeaf, DiscreteLeaf
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import VECTOR, CategoricalLeaf, Leaf, VectorLeaf

STATE, NEXT_STATE = "state", "next_state"
# float32 must carry a feature to this share of its spread, and an action to this share of its range.
PRECISION = 1e-3
# Where two choices are all but tied, rounding may decide.
TIES = 0.02


def to_onnx(policy: Policy) -> bytes:
    """The file's content, once onnxruntime has given the policy's own actions on observations from the run."""
    model = Model()
    _check_names(policy)
    inputs = _observations(model, policy) | _mask(model, policy) | _memory(model, policy)
    graph = Interpreter(policy.acting_graph).folded(policy.weights)
    some_input = next(iter(model.inputs))
    for name, zeros in no_noise(policy.actions, 1).items():
        inputs[name] = _for_each_row(model, zeros, some_input)
    outputs = model.inline(graph, {name: inputs[name] for name in graph.inputs})
    for leaf in policy.actions.leaves:
        drawn = model.slice(outputs[leaf.group], 1, leaf.columns.start, leaf.columns.stop)
        action = model.reshape(_decode(model, leaf, drawn), [-1, *leaf.shape])
        model.output(leaf.name, action, leaf.space.dtype, leaf.shape)
    if policy.empty_memory:
        parts = [
            model.cast(model.reshape(outputs[name], [-1, like.size]), np.float32)
            for name, like in policy.empty_memory.items()
        ]
        model.output(NEXT_STATE, model.node("Concat", *parts, axis=1), np.float32, [_state_width(policy)])
    content = model.to_bytes()
    _check_against_policy(content, policy)
    return content


def _observations(model: Model, policy: Policy) -> dict[str, Operand]:
    groups: dict[str, list[str]] = {}
    for leaf in policy.observations.leaves:
        dtype = _input_type(leaf, policy)
        value = model.input(leaf.name, dtype, leaf.shape)
        if isinstance(leaf, VectorLeaf):
            offsets = model.node(
                "Sub", model.reshape(value, [-1, leaf.size]), policy.origin[leaf.columns].astype(dtype)
            )
            value = model.cast(offsets, np.float32)
        elif isinstance(leaf, CategoricalLeaf):
            whole = model.cast(model.reshape(value, [-1, leaf.size]), np.int32)
            value = model.node("Sub", whole, leaf.starts.astype(np.int32))
        groups.setdefault(leaf.group, []).append(value)
    return {group: model.node("Concat", *values, axis=1) for group, values in groups.items()}


def _input_type(leaf: Leaf, policy: Policy) -> type:
    """float64 only where float32 would blur a feature, since some runtimes lack it."""
    if not isinstance(leaf, VectorLeaf):
        return np.float32
    origin = policy.origin[leaf.columns]
    spread = np.sqrt(policy.weights[f"statistics.{VECTOR}.variance"][leaf.columns])
    seen = np.vstack([origin, policy.examples[VECTOR][:, leaf.columns]])
    rounding = abs(seen.astype(np.float32) - seen).max(axis=0)
    return np.float64 if (rounding > PRECISION * np.where(spread > 0, spread, 1)).any() else np.float32


def _mask(model: Model, policy: Policy) -> dict[str, Operand]:
    actions, choices = policy.actions, sum(policy.actions.counts)
    if not actions.counts:
        return {}
    if not policy.uses_masks:
        return {MASK: _for_each_row(model, actions.all_legal[None], next(iter(model.inputs)))}
    if MASK not in model.inputs:  # where the observation holds the mask, that input serves twice
        model.input(MASK, np.float32, [choices])
    flags = model.node("Gather", model.reshape(MASK, [-1, choices]), masks.flag_numbers(actions), axis=1)
    return {MASK: model.node("And", model.cast(flags, bool), actions.all_legal)}


def _memory(model: Model, policy: Policy) -> dict[str, Operand]:
    if not policy.empty_memory:
        return {}
    state, start = model.input(STATE, np.float32, [_state_width(policy)]), 0
    parts: dict[str, Operand] = {}
    for name, like in policy.empty_memory.items():
        columns = model.slice(state, 1, start, start + like.size)
        parts[name] = model.cast(model.reshape(columns, [-1, *like.shape]), like.dtype)
        start += like.size
    return parts


def _decode(model: Model, leaf: ActionLeaf, drawn: str) -> str:
    if isinstance(leaf, DiscreteLeaf):
        return model.node("Add", model.cast(drawn, np.int64), leaf.starts)
    assert isinstance(leaf, ContinuousLeaf)
    blurred = (
        leaf.space.dtype != np.float32 and (np.spacing(np.float32(leaf.middle)) > PRECISION * leaf.half_range).any()
    )
    dtype = np.float64 if blurred else np.float32
    half_range, middle = leaf.half_range.astype(dtype), leaf.middle.astype(dtype)
    # Rounded inwards, so that an action at a bound is still within it.
    low, high = leaf.low.astype(dtype), leaf.high.astype(dtype)
    low = np.where(low < leaf.low, np.nextafter(low, high), low)
    high = np.where(high > leaf.high, np.nextafter(high, low), high)
    action = model.node("Add", model.node("Mul", model.cast(drawn, dtype), half_range), middle)
    action = model.node("Min", model.node("Max", action, low), high)
    return model.node("Round", action) if leaf.whole else action


def _for_each_row(model: Model, row: np.ndarray, like: str) -> str:
    return OPS["expand"](model, row, like, shape=[-1, *row.shape[1:]])


def _state_width(policy: Policy) -> int:
    return sum(like.size for like in policy.empty_memory.values())


def _check_names(policy: Policy) -> None:
    names = [leaf.name for leaf in policy.observations.leaves] + [leaf.name for leaf in policy.actions.leaves]
    names += [STATE, NEXT_STATE] if policy.empty_memory else []
    if repeated := [name for name in names if names.count(name) > 1]:
        raise BadInput(
            f"The ONNX file would have two tensors named {repeated[0]}. Rename that part of the observation."
        )


def _check_against_policy(content: bytes, policy: Policy) -> None:
    """A policy with memory takes the examples three times over, so that what it remembers is checked too."""
    session = _session(content)
    examples, names = policy.examples, [output.name for output in session.get_outputs()]
    batch = batch_size(examples)
    memory, state = policy.initial_memory(batch), np.zeros((batch, _state_width(policy)))
    for _ in range(3 if memory else 1):
        feed = _feed(policy, examples) | {STATE: state}
        typed = {
            entry.name: feed[entry.name].astype(np.float64 if "double" in entry.type else np.float32)
            for entry in session.get_inputs()
        }
        exported, own = dict(zip(names, session.run(names, typed))), policy.step(examples, memory)
        for leaf in policy.actions.leaves:
            expected = leaf.decode(own[leaf.group][:, leaf.columns])
            differing = int(_differ(leaf, exported[leaf.name], np.asarray(expected)).sum())
            if differing > math.ceil(TIES * batch):
                raise RunFailed(
                    f"The ONNX file gives another {leaf.name} than the policy on {differing} of {batch} observations "
                    "from the run, so it was not written. Use policygrad.load instead."
                )
        memory, state = {name: own[name] for name in memory}, exported.get(NEXT_STATE, state)
        examples = {name: np.roll(array, 1, axis=0) for name, array in examples.items()}


def _session(content: bytes) -> Any:
    """onnxruntime starts its telemetry as it is imported. After that, it can only be told to record no more."""
    is_unwanted = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") != "0"
    onnxruntime = import_extra("onnxruntime", "onnx")
    if is_unwanted:
        onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])


def _feed(policy: Policy, examples: HostArrays) -> dict[str, Any]:
    legal = policy.actions.all_legal
    each = examples.get(MASK, np.broadcast_to(legal, (batch_size(examples), *legal.shape)))
    feed = {MASK: each[:, legal]}
    for leaf, values in zip(policy.observations.leaves, policy.observations.split(dict(examples))):
        feed[leaf.name] = np.asarray(
            values + leaf.starts.reshape(leaf.shape) if isinstance(leaf, CategoricalLeaf) else values
        )
    return feed


def _differ(leaf: ActionLeaf, exported: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each row."""
    exported, expected = (actions.reshape(len(actions), -1).astype(np.float64) for actions in (exported, expected))
    tolerance = 10 * PRECISION * leaf.half_range + 1e-6 * abs(expected) if isinstance(leaf, ContinuousLeaf) else 0
    return np.asarray(~(abs(exported - expected) <= tolerance).all(axis=1))
