"""JAX's primitives, each as operations of a `Graph`. A shape may hold the symbol that stands for the batch."""

import dataclasses
import itertools
import math
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from policygrad.inference.graph import BATCH, Graph
from policygrad.inference.runner import Runner

Shape = tuple[Any, ...]
ZERO, ONE = np.array(0, np.float32), np.array(1, np.float32)


class Unsupported(Exception):
    """Its text says which use of the primitive is."""


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    stored_shape: Shape | None = None
    """Where a broadcast has been put off, as NumPy does it for free in an elementwise operation."""


@dataclass
class Builder:
    graph: Graph

    def constant(self, array: Any) -> Value:
        array = np.asarray(array)
        narrowed = {"float64": np.float32, "int64": np.int32}.get(array.dtype.name, array.dtype)
        return Value(self.graph.constant(array.astype(narrowed)), array.shape)

    def known(self, x: Value) -> np.ndarray | None:
        """Its value, if that depends on no input and no weight."""
        graph = dataclasses.replace(self.graph, outputs={"x": self.full(x)}).pruned()
        available = {op.result for op in graph.ops} | graph.constants.keys()
        if not available >= {graph.outputs["x"], *(name for op in graph.ops for name in op.operands)}:
            return None
        return Runner(graph).bind({})({})["x"]

    def reshape(self, name: str, shape: Shape) -> str:
        return self.graph.add("reshape", name, shape=_plain(shape))

    def transpose(self, name: str, order: Sequence[int]) -> str:
        return name if list(order) == sorted(order) else self.graph.add("transpose", name, order=_plain(order))

    def broadcast(self, x: Value, shape: Shape, places: Sequence[int]) -> Value:
        """`places` are the axes of `shape` that x's axes become."""
        stored = x.stored_shape or x.shape
        lengths = dict(zip(places, stored))
        aligned = tuple(lengths.get(axis, 1) for axis in range(len(shape)))
        return Value(x.name if aligned == stored else self.reshape(x.name, aligned), shape, aligned)

    def common_shape(self, operands: Sequence[Value]) -> Shape:
        shapes = [operand.stored_shape or operand.shape for operand in operands if operand.shape]
        return tuple(next((length for length in lengths if length != 1), 1) for lengths in zip(*shapes))

    def full(self, x: Value) -> str:
        """Its name, with any broadcast carried out."""
        if x.stored_shape in (None, x.shape):
            return x.name
        if all(isinstance(length, int) for length in x.shape):
            return self.graph.add("expand", x.name, shape=_plain(x.shape))
        if "batch" not in map(str, x.shape):
            raise Unsupported("along a multiple of the batch")
        return self.graph.add("expand", x.name, self.graph.inputs[0], shape=_plain(x.shape))


def _plain(shape: Sequence[Any]) -> list[int]:
    lengths = [int(length) if isinstance(length, int | np.integer) else BATCH for length in shape]
    if lengths.count(BATCH) > 1:
        raise Unsupported("across the batch")
    return lengths


# Elementwise primitives take the graph and their operands' names.


def _same(kind: str) -> Callable[..., str]:
    return lambda graph, *operands, **_: graph.add(kind, *operands)


def _integer_pow(graph: Graph, x: str, y: int) -> str:
    power = x if y else graph.add("pow", x, ZERO)
    for _ in range(abs(y) - 1):
        power = graph.add("mul", power, x)
    return power if y >= 0 else graph.add("div", ONE, power)


def _select(graph: Graph, which: str, *cases: str) -> str:
    if len(cases) != 2:
        raise Unsupported("among more than two cases")
    return graph.add("where", which, cases[1], cases[0])


SAME_NAME = "add sub mul div pow max min neg abs sign floor sqrt exp log sin cos tanh logistic erf eq lt le and or not"
BROADCASTING: dict[str, Callable[..., str]] = {
    **{name: _same(name) for name in SAME_NAME.split()},
    **dict.fromkeys(["copy", "stop_gradient", "name"], lambda graph, x, **_: x),
    "add_any": _same("add"),
    "gt": lambda graph, a, b: graph.add("lt", b, a),
    "ge": lambda graph, a, b: graph.add("le", b, a),
    "ne": lambda graph, a, b: graph.add("not", graph.add("eq", a, b)),
    "is_finite": lambda graph, x: graph.add("lt", graph.add("abs", x), np.array(np.inf, np.float32)),
    "square": lambda graph, x: graph.add("mul", x, x),
    "integer_pow": _integer_pow,
    "rsqrt": lambda graph, x, **_: graph.add("div", ONE, graph.add("sqrt", x)),
    "log1p": lambda graph, x, **_: graph.add("log", graph.add("add", x, ONE)),
    "expm1": lambda graph, x, **_: graph.add("sub", graph.add("exp", x), ONE),
    "erfc": lambda graph, x: graph.add("sub", ONE, graph.add("erf", x)),
    "clamp": lambda graph, low, x, high: graph.add("min", graph.add("max", x, low), high),
    "select_n": _select,
    "convert_element_type": lambda graph, x, new_dtype, **_: graph.add("cast", x, dtype=_stored_type(new_dtype)),
}


def _stored_type(dtype: Any) -> str:
    return {"b": "bool", "i": "int32", "u": "int32"}.get(np.dtype(dtype).kind, "float32")


# The others take the builder, their operands as values, and the shape of their result.


def _reshape(builder: Builder, x: Value, result_shape: Shape, **_: Any) -> str:
    return builder.full(x) if x.shape == result_shape else builder.reshape(builder.full(x), result_shape)


def _dot(builder: Builder, a: Value, b: Value, dimension_numbers: Any, **_: Any) -> str:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    a_rank, b_rank, left, right = len(a.shape), len(b.shape), builder.full(a), builder.full(b)
    if b_rank == 2 and a_rank in (1, 2) and len(a_summed) == 1 and not a_batch:
        left = builder.transpose(left, [1, 0]) if a_rank == 2 and a_summed[0] == 0 else left
        return builder.graph.add("matmul", left, builder.transpose(right, [1, 0]) if b_summed[0] else right)
    a_letters, b_letters = list(string.ascii_lowercase[:a_rank]), list(string.ascii_lowercase[a_rank : a_rank + b_rank])
    for a_axis, b_axis in zip((*a_summed, *a_batch), (*b_summed, *b_batch)):
        b_letters[b_axis] = a_letters[a_axis]
    alone = [letter for letter in a_letters + b_letters if (letter in a_letters) != (letter in b_letters)]
    result = [a_letters[axis] for axis in a_batch] + alone
    return builder.graph.add(
        "einsum", left, right, equation=f"{''.join(a_letters)},{''.join(b_letters)}->{''.join(result)}"
    )


def _slice(builder: Builder, x: Value, start_indices: Shape, limit_indices: Shape, strides: Any, **_: Any) -> str:
    name = builder.full(x)
    for axis, (start, stop, step) in enumerate(zip(start_indices, limit_indices, strides or itertools.repeat(1))):
        if (start, stop, step) != (0, x.shape[axis], 1):
            name = builder.graph.add("slice", name, axis=axis, start=int(start), stop=int(stop), step=int(step))
    return name


def _block(builder: Builder, x: Value, starts: Sequence[int], sizes: Shape) -> str:
    return _slice(builder, x, tuple(starts), tuple(start + size for start, size in zip(starts, sizes)), None)


def _dynamic_slice(builder: Builder, x: Value, *starts: Value, slice_sizes: Shape, **_: Any) -> str:
    corner = [builder.known(start) for start in starts]
    if any(start is None for start in corner):
        raise Unsupported("at a place that is computed")
    return _block(builder, x, [int(start) for start in corner if start is not None], slice_sizes)


def _split(builder: Builder, x: Value, sizes: Sequence[int], axis: int, **_: Any) -> list[str]:
    name, edges = builder.full(x), [0, *itertools.accumulate(map(int, sizes))]
    return [builder.graph.add("slice", name, axis=axis, start=a, stop=b, step=1) for a, b in itertools.pairwise(edges)]


def _unstack(builder: Builder, x: Value, axis: int, **_: Any) -> list[str]:
    name = builder.full(x)
    return [builder.graph.add("take", name, np.array(index, np.int32), axis=axis) for index in range(x.shape[axis])]


def _concatenate(builder: Builder, *parts: Value, dimension: int, **_: Any) -> str:
    return builder.graph.add("concat", *map(builder.full, parts), axis=dimension)


def _stack(builder: Builder, *parts: Value, axis: int, result_shape: Shape) -> str:
    shape = (*result_shape[:axis], 1, *result_shape[axis + 1 :])
    return builder.graph.add("concat", *(builder.reshape(builder.full(part), shape) for part in parts), axis=axis)


def _tile(builder: Builder, x: Value, reps: Sequence[int], **_: Any) -> str:
    name = builder.full(x)
    for axis, times in enumerate(reps):
        name = builder.graph.add("concat", *[name] * times, axis=axis) if times > 1 else name
    return name


def _reverse(builder: Builder, x: Value, dimensions: Sequence[int], **_: Any) -> str:
    name = builder.full(x)
    for axis in dimensions:
        name = builder.graph.add("take", name, np.arange(x.shape[axis], dtype=np.int32)[::-1].copy(), axis=axis)
    return name


def _iota(builder: Builder, dtype: Any, dimension: int, result_shape: Shape, **_: Any) -> str:
    if not isinstance(result_shape[dimension], int):
        raise Unsupported("along the batch, as in indexing a computed array by another")
    steps = builder.constant(np.arange(result_shape[dimension]).astype(_stored_type(dtype)))
    return builder.full(builder.broadcast(steps, result_shape, [dimension]))


def _padded(builder: Builder, name: str, widths: Sequence[Sequence[int]], value: str | np.ndarray) -> str:
    if min(map(min, widths)) < 0:
        raise Unsupported("with negative padding")
    plain = [_plain(pair) for pair in widths]
    return builder.graph.add("pad", name, value, widths=plain) if any(map(any, plain)) else name


def _pad(builder: Builder, x: Value, value: Value, padding_config: Any, **_: Any) -> str:
    if any(inner for _, _, inner in padding_config):
        raise Unsupported("between elements")
    return _padded(builder, builder.full(x), [config[:2] for config in padding_config], value.name)


def _gather(
    builder: Builder,
    x: Value,
    indices: Value,
    dimension_numbers: Any,
    slice_sizes: Shape,
    result_shape: Shape,
    **_: Any,
) -> str:
    """A lookup along one axis, as in an embedding. With a symbolic batch, JAX writes plain slices this way too."""
    if len(indices.shape) == 1 and (corner := builder.known(indices)) is not None:
        starts = dict(zip(dimension_numbers.start_index_map, corner.tolist()))
        block = _block(builder, x, [starts.get(axis, 0) for axis in range(len(x.shape))], slice_sizes)
        return builder.reshape(block, result_shape) if dimension_numbers.collapsed_slice_dims else block
    axis = dimension_numbers.start_index_map[0]
    whole_slices = tuple(slice_sizes) == (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    if not whole_slices and (fixed := builder.known(indices)) is not None:
        return _fixed_elements(builder, x, fixed, dimension_numbers, slice_sizes, result_shape)
    # Further index columns can only be zeros here, since the slices along their axes are whole.
    if not whole_slices or dimension_numbers.operand_batching_dims:
        raise Unsupported("other than to look up whole rows")
    rows = builder.graph.add("take", builder.full(indices), np.array(0, np.int32), axis=len(indices.shape) - 1)
    rest = [other for other in range(len(x.shape)) if other != axis]
    taken = builder.graph.add("take", builder.transpose(builder.full(x), [axis, *rest]), rows, axis=0)

    offsets = list(dimension_numbers.offset_dims)
    places = [place for place in range(len(result_shape)) if place not in offsets] + offsets
    if axis not in dimension_numbers.collapsed_slice_dims:
        taken = builder.reshape(taken, tuple(result_shape[place] for place in places))
    return builder.transpose(taken, np.argsort(places).tolist())


def _fixed_elements(
    builder: Builder, x: Value, indices: np.ndarray, dimension_numbers: Any, slice_sizes: Shape, result_shape: Shape
) -> str:
    """The same elements of every sample. Gathering from their numbers, once, tells which."""
    if _plain(x.shape)[0] != BATCH or _plain(result_shape)[0] != BATCH:
        raise Unsupported("of elements that do not follow the batch axis")
    numbers = np.arange(math.prod(x.shape[1:]), dtype=np.int32).reshape(1, *x.shape[1:])
    with jax.ensure_compile_time_eval():
        picked = jax.lax.gather(numbers, indices, dimension_numbers, (1, *slice_sizes[1:]), mode="clip")
    samples = builder.reshape(builder.full(x), (x.shape[0], numbers.size))
    return builder.graph.add("take", samples, np.asarray(picked)[0], axis=1)


def _reduce(kind: str) -> Callable[..., str]:
    def lower(builder: Builder, x: Value, axes: Sequence[int], result_shape: Shape, **_: Any) -> str:
        if all(x.shape[axis] == 1 for axis in axes):
            return _reshape(builder, x, result_shape)
        return builder.graph.add(kind, builder.full(x), axes=_plain(axes))

    return lower


def _reduce_flags(kind: str) -> Callable[..., str]:
    def lower(builder: Builder, x: Value, axes: Sequence[int], **_: Any) -> str:
        numbers = builder.graph.add("cast", builder.full(x), dtype="float32")
        return builder.graph.add("lt", ZERO, builder.graph.add(kind, numbers, axes=_plain(axes)))

    return lower


def _cumsum(builder: Builder, x: Value, axis: int, reverse: bool, **_: Any) -> str:
    if reverse:
        raise Unsupported("in reverse")
    return builder.graph.add("cumsum", builder.full(x), axis=axis)


def _convolution(builder: Builder, x: Value, kernel: Value, dimension_numbers: Any, **params: Any) -> str:
    if any(gap != 1 for gap in params["lhs_dilation"]) or params["batch_group_count"] != 1:
        raise Unsupported("transposed")
    channels_first = builder.transpose(builder.full(x), dimension_numbers.lhs_spec)
    result = builder.graph.add(
        "conv",
        _padded(builder, channels_first, [(0, 0), (0, 0), *params["padding"]], ZERO),
        builder.transpose(builder.full(kernel), dimension_numbers.rhs_spec),
        strides=_plain(params["window_strides"]),
        dilation=_plain(params["rhs_dilation"]),
        groups=params["feature_group_count"],
    )
    return builder.transpose(result, np.argsort(dimension_numbers.out_spec).tolist())


def _pool(kind: str, padding_value: float) -> Callable[..., str]:
    def lower(builder: Builder, x: Value, window_dimensions: Shape, result_shape: Shape, **params: Any) -> str:
        if any(gap != 1 for gap in (*params["base_dilation"], *params["window_dilation"])):
            raise Unsupported("dilated")
        strides, widths = params["window_strides"], params["padding"]
        padded = _padded(builder, builder.full(x), widths, np.array(padding_value, np.float32))
        # The pooled axes go last, and all others are merged into one.
        pooled = [axis for axis, size in enumerate(window_dimensions) if size > 1 or strides[axis] > 1]
        order = [axis for axis in range(len(x.shape)) if axis not in pooled] + pooled
        lengths = [x.shape[axis] + sum(widths[axis]) for axis in pooled]
        planes = builder.graph.add("reshape", builder.transpose(padded, order), shape=[BATCH, 1, *_plain(lengths)])
        window = _plain([window_dimensions[axis] for axis in pooled])
        result = builder.graph.add(kind, planes, window=window, strides=_plain([strides[axis] for axis in pooled]))
        if kind == "mean_pool":
            result = builder.graph.add("mul", result, np.array(np.prod(window), np.float32))
        result = builder.reshape(result, tuple(result_shape[axis] for axis in order))
        return builder.transpose(result, np.argsort(order).tolist())

    return lower


LOWERINGS: dict[str, Callable[..., str | list[str]]] = {
    "reshape": _reshape,
    "squeeze": _reshape,
    "transpose": lambda builder, x, permutation, **_: builder.transpose(builder.full(x), permutation),
    "dot_general": _dot,
    "slice": _slice,
    "dynamic_slice": _dynamic_slice,
    "split": _split,
    "unstack": _unstack,
    "concatenate": _concatenate,
    "stack": _stack,
    "tile": _tile,
    "rev": _reverse,
    "iota": _iota,
    "pad": _pad,
    "gather": _gather,
    **{kind: _reduce(kind) for kind in ("reduce_sum", "reduce_max", "reduce_min")},
    "reduce_or": _reduce_flags("reduce_max"),
    "reduce_and": _reduce_flags("reduce_min"),
    "argmax": lambda builder, x, axes, **_: builder.graph.add("argmax", builder.full(x), axis=axes[0]),
    "cumsum": _cumsum,
    "conv_general_dilated": _convolution,
    "reduce_window_max": _pool("max_pool", -np.inf),
    "reduce_window_sum": _pool("mean_pool", 0),
}
