"""JAX's elementwise primitives, as operations of a `Graph`.

An entry takes the graph, its operands' names and the parameters that it handles. As `dtype` it may take JAX's type of
its last operand, and as `result_type` that of its result.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.lax import RoundingMethod

from policygrad.inference.graph import Graph
from policygrad.jax_to_graph.builder import Unsupported, stored_type

ZERO, HALF, ONE, LOG_2, INFINITY = (np.array(x, np.float32) for x in (0, 0.5, 1, math.log(2), np.inf))


def _like(number: float, dtype: Any) -> np.ndarray:
    return np.array(number, stored_type(dtype))


def _same(kind: str) -> Callable[..., str]:
    return lambda graph, *operands: graph.add(kind, *operands)


def _integer_pow(graph: Graph, x: str, *, y: int, dtype: Any) -> str:
    power = x if y else graph.add("where", graph.add("eq", x, x), _like(1, dtype), _like(1, dtype))
    for _ in range(abs(y) - 1):
        power = graph.add("mul", power, x)
    return power if y >= 0 else graph.add("div", ONE, power)


def _divide(graph: Graph, a: str, b: str, *, dtype: Any) -> str:
    if stored_type(dtype) == "float32":
        return graph.add("div", a, b)
    return _whole_division(graph, "quotient", a, b, dtype, by_zero=_like(-1, dtype))


def _remainder(graph: Graph, a: str, b: str, *, dtype: Any) -> str:
    if stored_type(dtype) == "float32":
        return graph.add("rem", a, b)
    return _whole_division(graph, "rem", a, b, dtype, by_zero=a)


def _whole_division(graph: Graph, kind: str, a: str, b: str, dtype: Any, by_zero: str | np.ndarray) -> str:
    """XLA defines division by 0, and of the lowest int32 by -1. In 32 bits, either would stop a runtime."""
    is_zero = graph.add("eq", b, _like(0, dtype))
    wide = (graph.add("cast", x, dtype="int64") for x in (a, graph.add("where", is_zero, _like(1, dtype), b)))
    return graph.add("where", is_zero, by_zero, graph.add("cast", graph.add(kind, *wide), dtype=stored_type(dtype)))


def _and(graph: Graph, a: str, b: str, *, dtype: Any) -> str:
    return graph.add("and" if dtype == np.bool_ else "bit_and", a, b)


def _or(graph: Graph, a: str, b: str, *, dtype: Any) -> str:
    if dtype == np.bool_:
        return graph.add("or", a, b)
    return graph.add("add", a, graph.add("sub", b, graph.add("bit_and", a, b)))


def _not(graph: Graph, x: str, *, dtype: Any) -> str:
    return graph.add("not", x) if dtype == np.bool_ else graph.add("sub", _like(-1, dtype), x)


def _xor(graph: Graph, a: str, b: str, *, dtype: Any) -> str:
    not_both = _not(graph, _and(graph, a, b, dtype=dtype), dtype=dtype)
    return _and(graph, _or(graph, a, b, dtype=dtype), not_both, dtype=dtype)


def _round(graph: Graph, x: str, *, rounding_method: RoundingMethod) -> str:
    nearest_even = graph.add("round", x)
    if rounding_method == RoundingMethod.TO_NEAREST_EVEN:
        return nearest_even
    is_tied = graph.add("eq", graph.add("abs", graph.add("sub", x, nearest_even)), HALF)
    return graph.add("where", is_tied, graph.add("add", x, graph.add("mul", graph.add("sign", x), HALF)), nearest_even)


def _convert(graph: Graph, x: str, *, dtype: Any, result_type: Any) -> str:
    """XLA turns a float beyond an integer type's range into the nearest end of it, and NaN into 0."""
    old, new = stored_type(dtype), stored_type(result_type)
    if old == "float32" and new in ("int32", "int64"):
        ends = np.iinfo(result_type)
        x = graph.add("where", graph.add("eq", x, x), x, ZERO)
        x = graph.add("cast", _clamp(graph, _like(ends.min, dtype), x, _like(ends.max, dtype)), dtype="int64")
        highest = np.array(ends.max, np.int64)  # as a float it may have been rounded up
        x = graph.add("where", graph.add("lt", x, highest), x, highest)
    return x if old == new else graph.add("cast", x, dtype=new)


def _clamp(graph: Graph, low: str | np.ndarray, x: str, high: str | np.ndarray) -> str:
    return graph.add("min", graph.add("max", x, low), high)


def _select(graph: Graph, which: str, *cases: str) -> str:
    if len(cases) != 2:
        raise Unsupported("among more than two cases")
    return graph.add("where", which, cases[1], cases[0])


SAME_NAME = "add sub mul pow max min neg abs sign floor sqrt exp expm1 log log1p sin cos tanh logistic erf eq lt le"
ELEMENTWISE: dict[str, Callable[..., str]] = {
    **{name: _same(name) for name in SAME_NAME.split()},
    "add_any": _same("add"),
    "div": _divide,
    "rem": _remainder,
    "and": _and,
    "or": _or,
    "xor": _xor,
    "not": _not,
    "gt": lambda graph, a, b: graph.add("lt", b, a),
    "ge": lambda graph, a, b: graph.add("le", b, a),
    "ne": lambda graph, a, b: graph.add("not", graph.add("eq", a, b)),
    "is_finite": lambda graph, x: graph.add("lt", graph.add("abs", x), INFINITY),
    "square": lambda graph, x: graph.add("mul", x, x),
    "integer_pow": _integer_pow,
    "rsqrt": lambda graph, x: graph.add("div", ONE, graph.add("sqrt", x)),
    "log2": lambda graph, x: graph.add("div", graph.add("log", x), LOG_2),
    "erfc": lambda graph, x: graph.add("sub", ONE, graph.add("erf", x)),
    "ceil": lambda graph, x: graph.add("neg", graph.add("floor", graph.add("neg", x))),
    "round": _round,
    "clamp": _clamp,
    "select_n": _select,
    "convert_element_type": _convert,
}
