"""Trace a JAX function into a `Graph`, for any size of batch. NumPy then runs it, and ONNX is written from it."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from policygrad.arrays import Arrays, HostArrays
from policygrad.errors import BadInput
from policygrad.inference.graph import Graph
from policygrad.jax_to_graph.builder import Builder, Unsupported, Value
from policygrad.jax_to_graph.elementwise import ELEMENTWISE
from policygrad.jax_to_graph.primitives import INDEX, LOWERINGS, stack, unstack

# Calls, whose inner function is traced in place. The value is the parameter that holds it.
CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "checkpoint": "jaxpr", "remat2": "jaxpr"}
CALLS |= dict.fromkeys(["custom_jvp_call", "custom_vjp_call"], "call_jaxpr")
IDENTITIES = {"copy", "stop_gradient", "name"}
# Parameters that say where, how fast or how exactly to compute, and those that repeat the result's shape or type.
HINTS = {"sharding", "out_sharding", "unique_indices", "indices_are_sorted", "unroll", "accuracy", "precision"}
HINTS |= {"shape", "new_sizes", "dtype", "new_dtype", "out_dtype", "index_dtype", "preferred_element_type", "weak_type"}
# Primitives whose operands may have other types than their result.
PROMOTING = {"mul", "pow", "dot_general", "conv_general_dilated"}
# Primitives that JAX has for flags too, and ONNX only for numbers.
NUMERIC = {"lt", "le", "gt", "ge", "max", "min", "select_n", "reduce_max", "reduce_min", "argmax", "dot_general"}
# An operation that stands for a step that cannot be stored. It does no harm if no output needs it.
REFUSED = "refused"
MAX_UNROLLED = 256


def trace(function: Callable[[Arrays, Arrays], Arrays], weights: HostArrays, inputs: HostArrays) -> Graph:
    """`function(weights, inputs)`. The arrays only show shapes and types, and `inputs` lack the batch axis.

    The graph takes the size of the batch from the first input.
    """
    (batch,) = jax.export.symbolic_shape("batch")
    shapes = (
        {name: jax.ShapeDtypeStruct(like.shape, like.dtype) for name, like in weights.items()},
        {name: jax.ShapeDtypeStruct((batch, *like.shape), like.dtype) for name, like in inputs.items()},
    )
    builder = Builder(Graph(list(inputs)))
    arguments = [Value(name, group[name].shape, group[name].dtype) for group in shapes for name in sorted(group)]
    with jax.enable_x64(False):
        closed, outputs = jax.make_jaxpr(function, return_shape=True)(*shapes)
        results = _run(builder, closed, arguments)
    builder.graph.outputs = {name: builder.full(result) for name, result in zip(sorted(outputs), results)}
    graph = builder.graph.pruned()
    if reasons := [op.attributes["reason"] for op in graph.ops if op.kind == REFUSED]:
        raise BadInput(f"The network uses {reasons[0]}")
    return graph


def _run(builder: Builder, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
    def constant(array: Any, aval: Any) -> Value:
        try:
            return builder.constant(array, aval.dtype)
        except Unsupported as reason:
            return _refused(builder, "constants", [], reason, aval)

    def read(variable: Any) -> Value:
        return constant(variable.val, variable.aval) if isinstance(variable, core.Literal) else values[variable]

    arrays, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
    constants = [constant(array, variable.aval) for array, variable in zip(arrays, jaxpr.constvars)]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments]))
    for equation in jaxpr.eqns:
        name, avals = equation.primitive.name, [variable.aval for variable in equation.outvars]
        operands = list(map(read, equation.invars))
        try:
            results = _lower(builder, name, operands, equation.params, avals)
        except Unsupported as reason:
            results = [_refused(builder, name, operands, reason, aval) for aval in avals]
        values.update(zip(equation.outvars, results))
    return list(map(read, jaxpr.outvars))


def _refused(builder: Builder, name: str, operands: list[Value], reason: Unsupported, aval: Any) -> Value:
    step = f"JAX's {name} {reason}".strip()
    text = f"{step}, which a stored policy cannot hold. Write that step with other operations."
    if name == "threefry2x32" or jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key):
        text = "random numbers, as dropout does, which a stored policy cannot draw. Leave that step out."
    return Value(builder.graph.add(REFUSED, *(x.name for x in operands), reason=text), aval.shape, aval.dtype)


def _lower(builder: Builder, name: str, operands: list[Value], params: dict[str, Any], avals: list[Any]) -> list[Value]:
    if name in CALLS:
        return _run(builder, params[CALLS[name]], operands)
    if name == "call_hi_primitive":  # a function of a later JAX, which it expands into primitives only to compile it
        primitive, likes = params["_prim"], [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands]
        return _run(builder, jax.make_jaxpr(primitive.expand)(*jax.tree.unflatten(primitive.in_tree, likes)), operands)
    if name in IDENTITIES:
        return operands
    if name == "scan":
        return _unroll(builder, operands, **_handled(_unroll, params))
    if name == "broadcast_in_dim":
        return [_broadcast(builder, operands[0], **_handled(_broadcast, params, result_shape=avals[0].shape))]
    if name not in ELEMENTWISE and name not in LOWERINGS:
        raise Unsupported

    shape, dtype = avals[0].shape, avals[0].dtype
    on_flags = name in NUMERIC and operands[-1].dtype == np.bool_
    if on_flags or name in PROMOTING:
        operands = [builder.cast(x, INDEX if dtype == np.bool_ or name == "argmax" else dtype) for x in operands]
    if name == "select_n":
        operands[0] = builder.cast(operands[0], np.dtype(bool))
    facts = {"result_shape": shape, "result_type": dtype, "dtype": operands[-1].dtype if operands else None}
    if lowering := ELEMENTWISE.get(name):
        result = lowering(builder.graph, *(x.name for x in operands), **_handled(lowering, params, **facts))
        shapes = [x.stored_shape or x.shape for x in operands if x.shape]
        common = tuple(next((length for length in lengths if length != 1), 1) for lengths in zip(*shapes))
        results = [Value(result, shape, dtype, common)]
    else:
        names = LOWERINGS[name](builder, *operands, **_handled(LOWERINGS[name], params, **facts))
        results = [Value(x, aval.shape, dtype) for x, aval in zip([names] if isinstance(names, str) else names, avals)]
    if name == "argmax" or (on_flags and dtype == np.bool_):  # computed as int32
        results = [builder.cast(Value(x.name, shape, INDEX, x.stored_shape), dtype) for x in results]
    return list(map(builder.narrowed, results))


def _handled(lowering: Callable[..., Any], params: dict[str, Any], **facts: Any) -> dict[str, Any]:
    """What a lowering takes. A parameter that is set, and that it does not take, could change the result."""
    taken, given = _parameters(lowering), {name: value for name, value in params.items() if value is not None}
    if unknown := [name for name in given if name not in taken and name not in HINTS]:
        raise Unsupported(f"with its parameter {unknown[0]}")
    return {name: value for name, value in (given | facts).items() if name in taken}


@functools.cache
def _parameters(lowering: Callable[..., Any]) -> Collection[str]:
    return inspect.signature(lowering).parameters


def _broadcast(builder: Builder, x: Value, *, broadcast_dimensions: Sequence[int], result_shape: Any) -> Value:
    return builder.broadcast(x, result_shape, broadcast_dimensions)


def _unroll(
    builder: Builder,
    operands: list[Value],
    *,
    jaxpr: Any,
    length: int,
    reverse: bool,
    num_consts: int = 0,
    num_carry: int = 0,
    ft_in: Any = None,
    ft_out: Any = None,
) -> list[Value]:
    if not isinstance(length, int) or not 0 < length <= MAX_UNROLLED:
        raise Unsupported(f"over no steps, or more than {MAX_UNROLLED}")
    if ft_in is not None:  # since JAX 0.11
        num_consts, num_carry, _ = map(len, ft_in.unpack())
    constants, carry = operands[:num_consts], operands[num_consts : num_consts + num_carry]
    sequences = [
        [Value(name, x.shape[1:], x.dtype) for name in unstack(builder, x, axis=0)]
        for x in operands[num_consts + num_carry :]
    ]
    steps = []
    for time in range(length)[:: -1 if reverse else 1]:
        results = _run(builder, jaxpr, [*constants, *carry, *(sequence[time] for sequence in sequences)])
        carry = results[:num_carry]
        steps.append(results[num_carry:])
    outputs = zip(*steps[:: -1 if reverse else 1])
    return [*carry, *(Value(stack(builder, *ys, axis=0), (length, *ys[0].shape), ys[0].dtype) for ys in outputs)]
