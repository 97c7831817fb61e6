"""What XLA does slowly or unrepeatably on a CPU, and what a program does in its place."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as written_out

from policygrad.compilation.rewriting import Rule

Replacement = Callable[..., jax.Array] | None
# XLA splits a larger sum if it has several threads, which changes the last bits.
LARGEST_UNSPLIT_SUM, ROW = 32_768, 256


def product(left: Any, right: Any, *, dimension_numbers: Any, **params: Any) -> Replacement:
    """A product along the left side's rows, as a weight's gradient is, goes to a library of its own.

    That takes 1.2 to 8 times as long, and splits its sums among threads. Writing one side out transposed avoids both.
    """
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    if not left.dtype == right.dtype == params["preferred_element_type"] == np.float32:
        return None
    if not isinstance(params["precision"], tuple | None):  # a named algorithm, which a CPU follows too
        return None
    if left.ndim == right.ndim == len(left_summed) == 1:
        return _inner_product if left.size > LARGEST_UNSPLIT_SUM else None
    rows, batch = left.ndim - 2, tuple(range(left.ndim - 2))
    is_along_rows = left_summed == right_summed == (rows,) and left_batch == right_batch == batch
    if not is_along_rows or right.ndim != left.ndim or 1 in (left.shape[-1], right.shape[-1]):
        return None
    # JAX transposes the result next, which undoes the second way's last step.
    return _left_transposed if right.size > left.size + left.size // left.shape[rows] * right.shape[-1] else _swapped


def _left_transposed(left: jax.Array, right: jax.Array) -> jax.Array:
    return written_out(written_out(left.mT) @ right)


def _swapped(left: jax.Array, right: jax.Array) -> jax.Array:
    return _left_transposed(right, left).mT


def _inner_product(left: jax.Array, right: jax.Array) -> jax.Array:
    return _sum_in_order(left * right, (0,))


def large_sum(x: Any, *, axes: tuple[int, ...], **_: Any) -> Replacement:
    is_large = x.size > LARGEST_UNSPLIT_SUM and jnp.issubdtype(x.dtype, jnp.floating)
    return functools.partial(_sum_in_order, axes=axes) if is_large else None


def _sum_in_order(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    """As a product of a matrix with ones, it adds in one order on any number of threads."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape, terms = [x.shape[axis] for axis in kept], math.prod(x.shape[axis] for axis in axes)
    if terms == x.size:
        whole_rows, rest = jnp.split(x.ravel(), [terms - terms % ROW])
        return (_sum_in_order(whole_rows.reshape(-1, ROW), (0,)).sum() + rest.sum()).reshape(shape)
    ones = written_out(jnp.ones(terms, x.dtype))
    if x.ndim - 1 in axes:
        return (x.transpose(*kept, *axes).reshape(-1, terms) @ ones).reshape(shape)
    return (ones @ x.transpose(*axes, *kept).reshape(terms, -1)).reshape(shape)


RULES: dict[str, Rule] = {"dot_general": product, "reduce_sum": large_sum}
