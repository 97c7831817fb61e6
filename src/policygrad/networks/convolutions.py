"""Run a user's module with its convolutions rewritten.

Within a loop, such as that over minibatches, XLA on a CPU has a fast convolution for one layout only, and takes 4 to
25 times as long over any other, those of the backward pass among them.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core


def with_fast_convolutions(function: Callable[..., jax.Array], *arguments: Any) -> jax.Array:
    closed = jax.make_jaxpr(function)(*arguments)
    return _evaluate(closed, jax.tree.leaves(arguments))[0]


def _evaluate(closed: Any, arguments: Sequence[Any]) -> list[Any]:
    jaxpr = getattr(closed, "jaxpr", closed)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments]))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, core.Literal) else values[variable]

    for equation in jaxpr.eqns:
        operands, params = [read(each) for each in equation.invars], equation.params
        if equation.primitive.name == "jit":
            results = _evaluate(params["jaxpr"], operands)
        elif equation.primitive.name == "conv_general_dilated" and _is_plain(params):
            results = [_convolution(operands[0], operands[1], params)]
        else:
            one = jaxpr.replace(constvars=[], invars=_variables(equation), outvars=equation.outvars, eqns=[equation])
            results = jax.core.eval_jaxpr(one, [], *(values[variable] for variable in one.invars))
        values.update(zip(equation.outvars, results))
    return [read(variable) for variable in jaxpr.outvars]


def _variables(equation: Any) -> list[Any]:
    return list(dict.fromkeys(each for each in equation.invars if not isinstance(each, core.Literal)))


def _is_plain(params: dict[str, Any]) -> bool:
    ungrouped = params["feature_group_count"] == 1 == params["batch_group_count"]
    return ungrouped and set(params["lhs_dilation"]) == {1} and min(map(min, params["padding"])) >= 0


def _convolution(x: jax.Array, kernel: jax.Array, params: dict[str, Any]) -> jax.Array:
    """It stays a convolution, in the fast layout, but is differentiated as a product over patches."""
    (batch, channel, *space), (output, inputs, *window), result_axes = params["dimension_numbers"]
    strides, dilation, rank = params["window_strides"], params["rhs_dilation"], len(space)
    channels_last = (0, rank + 1, *range(1, rank + 1))
    layout = lax.ConvDimensionNumbers(channels_last, (rank + 1, rank, *range(rank)), channels_last)

    @jax.custom_jvp
    def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return lax.conv_general_dilated(x, kernel, strides, "VALID", rhs_dilation=dilation, dimension_numbers=layout)

    def over_patches(x: jax.Array, kernel: jax.Array) -> jax.Array:
        spare = [length - (size - 1) * gap for length, size, gap in zip(x.shape[1:], kernel.shape, dilation)]
        corners = (np.multiply(place, dilation) for place in itertools.product(*map(range, kernel.shape[:rank])))
        shifted = [x[:, *map(slice, corner, corner + spare, strides)] for corner in corners]
        return jnp.concatenate(shifted, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])

    convolve.defjvp(lambda primals, tangents: jax.jvp(over_patches, primals, tangents))
    padded = jnp.pad(x.transpose(batch, *space, channel), [(0, 0), *params["padding"], (0, 0)])
    result = convolve(padded, kernel.transpose(*window, inputs, output))
    return result.transpose(channels_last).transpose(np.argsort(result_axes).tolist())
