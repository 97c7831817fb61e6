"""Check that a stored policy computes what JAX computes for the same network."""

import numpy as np

from policygrad import runtime
from policygrad.algorithms.base import Algorithm
from policygrad.arrays import Arrays, HostArrays
from policygrad.compilation.program import Program
from policygrad.errors import BadInput, RunFailed, describe
from policygrad.inference.graph import Graph
from policygrad.inference.interpreter import Interpreter
from policygrad.inference.noise import draw_noise
from policygrad.inference.numpy_ops import OPS
from policygrad.inference.policy import Policy
from policygrad.networks.encoders import UserEncoder
from policygrad.spaces.observations import CategoricalLeaf, ObservationSpec
from policygrad.to_policy.convert import agent_from, as_policy, named_weights, policy_outputs

FEATURES = "features"
MOST_ROWS, FEWEST_ROWS, MOST_VALUES = 128, 8, 2**18
# The relative error of one operation. A GPU may use TF32 where the user has asked for it.
ROUNDING = {"float32": 1e-6, "float16": 1e-3, "bfloat16": 8e-3, "gpu": 1e-3}
INEXACT = {"add", "sub", "mul", "div", "pow", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "logistic"}
INEXACT |= {"erf", "matmul", "einsum", "reduce_sum", "cumsum", "conv", "mean_pool", "narrow"}
TRIALS = 64


def check_new_network(algorithm: Algorithm) -> None:
    """Refuse a user's network that cannot be stored or that ignores its input, before it is trained."""
    network, rng = algorithm.network, np.random.default_rng(0)
    spec, agent = network.observations, network.init(rng)
    weights = named_weights(agent)
    for name in network.parameters:  # a layer that starts at zero would hide all that lies before it
        if not weights[name].any():
            weights[name] = 0.1 * rng.standard_normal(weights[name].shape, np.float32)
    policy = as_policy(algorithm, agent_from(algorithm, weights), np.zeros(spec.vector_size))
    policy.examples = _drawn_across(spec, rng)
    difference, steps = _compare(algorithm, policy)
    if difference:
        raise BadInput(
            f"A stored policy would not be this network: {difference}. The network must be a pure function of its "
            "weights and the observation. If it is, write its unusual steps with other operations, and report this."
        )
    features = steps[network.encoder.frames - 1]  # once a stack is full, and before a GRU recalls any action
    has_variety = any((rows != rows[0]).any() for rows in policy.examples.values())
    if has_variety and np.allclose(features, features[0], rtol=1e-5, atol=0):
        raise BadInput(
            "The network gives the same features for every observation, so the policy would be blind. It sees one "
            "observation at a time, and statistics over a batch erase that one. In place of BatchNorm, use LayerNorm."
        )


def check_trained(algorithm: Algorithm, policy: Policy) -> None:
    """On the policy's examples, which are observations from its run."""
    if difference := _compare(algorithm, policy)[0]:
        raise RunFailed(
            f"The stored policy is not the trained network, so do not use it: {difference}. The weights are sound. "
            "Write the network's unusual steps with other operations, and report this."
        )


def differing_rows(graph: Graph, weights: HostArrays, inputs: HostArrays, expected: HostArrays) -> HostArrays:
    """For each output, the rows where the graph is further from what is expected than rounding explains."""
    with np.errstate(all="ignore"):
        outputs = Interpreter(graph).bind(weights)(inputs)
        gaps = {name: _gap(x, expected[name]) - _tolerance(expected[name]) for name, x in outputs.items()}
        rng = np.random.default_rng(0)
        # At a tie or a threshold, rounding moves a result far. Rounding at random shows where, and how far.
        for _ in range(TRIALS):
            if not any((gap > 0).any() for gap in gaps.values()):
                break
            for name, x in _with_random_rounding(graph, weights | inputs, rng).items():
                gaps[name][_gap(x, outputs[name]) > (gaps[name] / 2 if x.dtype.kind == "f" else 0)] = 0
    return {name: (gap > 0).reshape(len(gap), -1).any(axis=1) for name, gap in gaps.items()}


def _compare(algorithm: Algorithm, policy: Policy) -> tuple[str | None, list[np.ndarray]]:
    """How the two differ, if they do, and a user's features at each step. Each step starts from JAX's memory."""
    examples, program, features = policy.examples, Program(_in_jax, algorithm), []
    batch = len(next(iter(examples.values())))
    noise = {name: x[0] for name, x in draw_noise(np.random.default_rng(0), policy.actions, 1, batch).draws.items()}
    for draws in noise.values():
        draws[::2] = 0  # these rows are greedy
    memory = policy.initial_memory(batch)
    for _ in range(2 if algorithm.network.gru else algorithm.network.encoder.frames):
        inputs = policy.graph_inputs(examples, memory) | noise
        expected = {name: np.asarray(x) for name, x in program(policy.weights, inputs).items()}
        features.append(expected[FEATURES])
        try:
            differing = differing_rows(policy.graph, policy.weights, inputs, expected)
        except (ValueError, TypeError, IndexError) as error:
            return f"NumPy cannot run it ({describe(error)})", features
        if rows := np.any(list(differing.values()), axis=0).sum():
            return f"it and JAX give other results on {rows} of {batch} observations", features
        memory = {name: expected[name] for name in memory}
        examples = {name: np.roll(array, 1, axis=0) for name, array in examples.items()}
    return None, features


def _in_jax(algorithm: Algorithm, named: Arrays, inputs: Arrays) -> Arrays:
    network, features = algorithm.network, None
    if isinstance(network.encoder, UserEncoder):
        features = network.features(agent_from(algorithm, named), inputs)[0].dense
    return policy_outputs(algorithm, named, inputs) | {FEATURES: np.zeros(0) if features is None else features}


def _gap(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    if these.shape != those.shape:
        raise ValueError(f"a result has the shape {these.shape}, not {those.shape}")
    gap = np.nan_to_num(abs(these.astype(np.float64) - those), nan=np.inf, posinf=np.inf)
    return np.where((these == those) | (np.isnan(these) & np.isnan(those)), 0, gap)


def _tolerance(expected: np.ndarray) -> np.ndarray | float:
    """A thousandth of each number, and of a usual one."""
    if expected.dtype.kind != "f" or not expected.size:
        return 0.0
    sizes = np.nan_to_num(abs(expected), posinf=0)
    return np.asarray(1e-3 * (sizes + np.median(sizes)) + 1e-6)


def _with_random_rounding(graph: Graph, given: HostArrays, rng: np.random.Generator) -> HostArrays:
    values, least = given | graph.constants, ROUNDING["float32" if runtime.platform() == "cpu" else "gpu"]
    for op in graph.ops:
        operands = [values[name] for name in op.operands]
        if op.kind == "narrow" and op.attributes["dtype"] in ROUNDING:  # XLA may skip this step, or sum in that type
            result, error = operands[0], ROUNDING[op.attributes["dtype"]]
        else:
            result, error = OPS[op.kind](**op.attributes)(*operands), least
        if op.kind in INEXACT and result.dtype == np.float32:
            result = result * rng.uniform(1 - error, 1 + error, result.shape).astype(np.float32)
        values[op.result] = np.asarray(result)
    return {name: values[result] for name, result in graph.outputs.items()}


def _drawn_across(spec: ObservationSpec, rng: np.random.Generator) -> HostArrays:
    """Numbers are in turn like standardised ones, and like raw ones between their bounds. Some rows are whole."""
    rows = int(np.clip(MOST_VALUES // sum(leaf.size for leaf in spec.leaves), FEWEST_ROWS, MOST_ROWS))
    arrays = {name: x if x.dtype != np.uint8 else x.astype(np.float32) for name, x in spec.empty(rows).items()}
    for leaf in (leaf for leaf in spec.leaves if leaf.size):
        if isinstance(leaf, CategoricalLeaf):
            values = rng.permuted(np.arange(rows)[:, None] * np.maximum(leaf.counts / rows, 1) % leaf.counts, axis=0)
        else:
            values = 3 * rng.standard_normal((rows, *leaf.shape))
            low, high = (np.asarray(getattr(leaf.space, *end), float) for end in (("low", 0), ("high", 1)))
            bounded, shares = np.maximum(abs(low), abs(high)) < 1e12, rng.random(values[::2].shape)
            low, high = np.where(bounded, low, 0), np.where(bounded, high, 0)
            values[::2] = np.where(bounded, low + shares * (high - low), values[::2])
            values[::4] = values[::4].round()
        columns = arrays[leaf.group][:, leaf.columns]
        columns[...] = values.reshape(columns.shape)
    return arrays
