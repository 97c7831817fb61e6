"""Trace a JAX function into a `Graph`, for any size of batch. NumPy then runs it, and ONNX is written from it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from policygrad.arrays import Arrays, HostArrays
from policygrad.errors import BadInput
from policygrad.inference.graph import Graph
from policygrad.networks.primitives import BROADCASTING, LOWERINGS, Builder, Unsupported, Value

# Calls, whose inner function is traced in place. The value is the parameter that holds it.
CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "checkpoint": "jaxpr", "remat2": "jaxpr"}
CALLS |= dict.fromkeys(["custom_jvp_call", "custom_vjp_call"], "call_jaxpr")
MAX_UNROLLED = 256


def trace(function: Callable[[Arrays, Arrays], Arrays], weights: HostArrays, inputs: HostArrays) -> Graph:
    """`function(weights, inputs)`. The arrays only show shapes and types, and `inputs` lack the batch axis."""
    (batch,) = jax.export.symbolic_shape("batch")
    shapes = (
        {name: jax.ShapeDtypeStruct(like.shape, like.dtype) for name, like in weights.items()},
        {name: jax.ShapeDtypeStruct((batch, *like.shape), like.dtype) for name, like in inputs.items()},
    )
    with jax.enable_x64(False):
        closed, outputs = jax.make_jaxpr(function, return_shape=True)(*shapes)
    builder = Builder(Graph(sorted(inputs)))
    arguments = [Value(name, group[name].shape) for group in shapes for name in sorted(group)]
    results = _run(builder, closed, arguments)
    builder.graph.outputs = {name: builder.full(result) for name, result in zip(sorted(outputs), results)}
    return builder.graph.pruned()


def _run(builder: Builder, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
    constants = [builder.constant(constant) for constant in getattr(jaxpr, "consts", ())]
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments]))

    def read(variable: Any) -> Value:
        if isinstance(variable, core.Literal):
            return builder.constant(np.asarray(variable.val, variable.aval.dtype))  # type: ignore[attr-defined]
        return values[variable]

    for equation in jaxpr.eqns:
        values.update(zip(equation.outvars, _lower(builder, equation, [read(each) for each in equation.invars])))
    return [read(variable) for variable in jaxpr.outvars]


def _lower(builder: Builder, equation: Any, operands: list[Value]) -> list[Value]:
    name, params = equation.primitive.name, equation.params
    shapes = [variable.aval.shape for variable in equation.outvars]
    try:
        if name in CALLS:
            return _run(builder, params[CALLS[name]], operands)
        if name == "scan":
            return _unroll(builder, operands, shapes, **params)
        if name == "broadcast_in_dim":
            return [builder.broadcast(operands[0], shapes[0], params["broadcast_dimensions"])]
        if name == "convert_element_type" and equation.invars[0].aval.dtype == params["new_dtype"]:
            return operands  # only its weak type changes
        if name in BROADCASTING:
            result = BROADCASTING[name](builder.graph, *(operand.name for operand in operands), **params)
            return [Value(result, shapes[0], builder.common_shape(operands))]
        if name not in LOWERINGS:
            raise Unsupported
        results = LOWERINGS[name](builder, *operands, result_shape=shapes[0], **params)
        return [Value(*pair) for pair in zip([results] if isinstance(results, str) else results, shapes)]
    except Unsupported as reason:
        raise BadInput(
            f"The network uses JAX's {name}{f' {reason}' if str(reason) else ''}, which a stored policy cannot hold. "
            "Write that step with other operations."
        ) from None


def _unroll(
    builder: Builder,
    operands: list[Value],
    shapes: list[Any],
    *,
    jaxpr: Any,
    length: int,
    num_consts: int,
    num_carry: int,
    reverse: bool,
    **_: Any,
) -> list[Value]:
    if not isinstance(length, int) or length > MAX_UNROLLED:
        raise Unsupported(f"over more than {MAX_UNROLLED} steps")
    constants, carry = operands[:num_consts], operands[num_consts : num_consts + num_carry]
    sequences, steps = operands[num_consts + num_carry :], []
    for time in range(length)[:: -1 if reverse else 1]:
        index = np.array(time, np.int32)
        now = [Value(builder.graph.add("take", builder.full(x), index, axis=0), x.shape[1:]) for x in sequences]
        results = _run(builder, jaxpr, [*constants, *carry, *now])
        carry = results[:num_carry]
        steps.append([builder.reshape(builder.full(y), (1, *y.shape)) for y in results[num_carry:]])
    stacked = [builder.graph.add("concat", *parts, axis=0) for parts in zip(*steps[:: -1 if reverse else 1])]
    return [*carry, *(Value(*pair) for pair in zip(stacked, shapes[num_carry:]))]
