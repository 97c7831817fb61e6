"""What XLA does slowly or unrepeatably on a CPU, and what a program does in its place."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as written_out
from numpy.polynomial import Polynomial

from policygrad.programs.rewriting import Rule

Replacement = Callable[..., jax.Array] | None
# XLA splits a larger sum if it has several threads, which changes the last bits.
LARGEST_UNSPLIT_SUM, ROW = 32_768, 256
SMALLEST_LAYER = 2048
# Beyond this reach, tanh is 1 to within rounding.
TANH_REACH, TANH_TERMS = 8.0, 11


def product(left: Any, right: Any, *, dimension_numbers: Any, **params: Any) -> Replacement:
    """A product along the left side's rows, as a weight's gradient is, goes to a library of its own.

    That takes 1.2 to 8 times as long, and splits its sums among threads. Writing one side out transposed avoids both.
    """
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    if not left.dtype == right.dtype == params["preferred_element_type"] == np.float32:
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


def layer_tanh(x: Any, **_: Any) -> Replacement:
    return _lambert_tanh if x.size >= SMALLEST_LAYER and x.dtype == np.float32 else None


def _lambert_tanh(x: jax.Array) -> jax.Array:
    """Lambert's x / (1 + x^2 / (3 + x^2 / (5 + ...))). It is within 1e-6, in two thirds of the time of XLA's own."""
    above, below = Polynomial([1.0]), Polynomial([2.0 * TANH_TERMS + 1])
    for term in reversed(range(TANH_TERMS)):
        above, below = below, (2 * term + 1) * below + Polynomial([0, 1]) * above
    x = jnp.clip(x, -TANH_REACH, TANH_REACH)
    numerator, denominator = ((part.coef / below.coef[0])[::-1].tolist() for part in (above, below))
    return x * _horner(numerator, x * x) / _horner(denominator, x * x)


def _horner(coefficients: list[Any], x: jax.Array) -> Any:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients)


RULES: dict[str, Rule] = {"dot_general": product, "reduce_sum": large_sum, "tanh": layer_tanh}
