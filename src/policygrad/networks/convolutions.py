"""Run a user's module with its convolutions rewritten.

Within a loop, such as that over minibatches, XLA on a CPU has a fast convolution for one layout only, and takes 4 to
25 times as long over any other, those of the backward pass among them.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from policygrad.compilation.rewriting import rewritten


def with_fast_convolutions(function: Callable[..., jax.Array], *arguments: Any) -> jax.Array:
    return rewritten(function, {"conv_general_dilated": _if_plain})(*arguments)


def _if_plain(*operands: Any, **params: Any) -> Callable[..., jax.Array] | None:
    ungrouped = params["feature_group_count"] == 1 == params["batch_group_count"]
    is_plain = ungrouped and set(params["lhs_dilation"]) == {1} and min(map(min, params["padding"])) >= 0
    return functools.partial(_convolution, params=params) if is_plain else None


def _convolution(x: jax.Array, kernel: jax.Array, params: dict[str, Any]) -> jax.Array:
    """It stays a convolution, in the fast layout, but is differentiated as a product over patches."""
    (batch, channel, *space), (output, inputs, *window), result_axes = params["dimension_numbers"]
    strides, dilation, rank = params["window_strides"], params["rhs_dilation"], len(space)
    channels_last = (0, rank + 1, *range(1, rank + 1))
    layout = lax.ConvDimensionNumbers(channels_last, (rank + 1, rank, *range(rank)), channels_last)
    exactness = {name: params[name] for name in ("precision", "preferred_element_type")}

    @jax.custom_jvp
    def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return lax.conv_general_dilated(x, kernel, strides, "VALID", None, dilation, layout, **exactness)

    def over_patches(x: jax.Array, kernel: jax.Array) -> jax.Array:
        spare = [length - (size - 1) * gap for length, size, gap in zip(x.shape[1:], kernel.shape, dilation)]
        corners = (np.multiply(place, dilation) for place in itertools.product(*map(range, kernel.shape[:rank])))
        shifted = [x[:, *map(slice, corner, corner + spare, strides)] for corner in corners]
        return jnp.matmul(jnp.concatenate(shifted, axis=-1), kernel.reshape(-1, kernel.shape[-1]), **exactness)

    convolve.defjvp(lambda primals, tangents: jax.jvp(over_patches, primals, tangents))
    padded = jnp.pad(x.transpose(batch, *space, channel), [(0, 0), *params["padding"], (0, 0)])
    result = convolve(padded, kernel.transpose(*window, inputs, output))
    return result.transpose(channels_last).transpose(np.argsort(result_axes).tolist())
