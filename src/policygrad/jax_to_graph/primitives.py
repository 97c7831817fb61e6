"""JAX's primitives that move or combine elements, as operations of a `Graph`.

An entry takes the builder, its operands and the parameters that it handles. It may also take its `result_shape`.
"""

import itertools
import math
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.lax import GatherDimensionNumbers
from jax.lax import GatherScatterMode as Mode

from policygrad.inference.graph import BATCH
from policygrad.jax_to_graph.builder import Builder, Shape, Unsupported, Value, plain, stored_type

INDEX, FLOAT = np.dtype(np.int32), np.dtype(np.float32)


def _reshape(builder: Builder, x: Value, *, result_shape: Shape, dimensions: Sequence[int] = ()) -> str:
    """`dimensions` is the order in which the axes are read."""
    name = builder.transpose(builder.full(x), dimensions)
    return name if x.shape == result_shape and not dimensions else builder.reshape(name, result_shape)


def _dot(builder: Builder, a: Value, b: Value, *, dimension_numbers: Any) -> str:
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


def _slice(builder: Builder, x: Value, *, start_indices: Shape, limit_indices: Shape, strides: Any = None) -> str:
    name = builder.full(x)
    for axis, (start, stop, step) in enumerate(zip(start_indices, limit_indices, strides or itertools.repeat(1))):
        if (start, stop, step) != (0, x.shape[axis], 1):
            name = builder.graph.add("slice", name, axis=axis, start=int(start), stop=int(stop), step=int(step))
    return name


def _split(builder: Builder, x: Value, *, sizes: Sequence[int], axis: int) -> list[str]:
    name, edges = builder.full(x), [0, *itertools.accumulate(map(int, sizes))]
    return [builder.graph.add("slice", name, axis=axis, start=a, stop=b, step=1) for a, b in itertools.pairwise(edges)]


def unstack(builder: Builder, x: Value, *, axis: int) -> list[str]:
    name = builder.full(x)
    return [builder.graph.add("take", name, np.array(index, INDEX), axis=axis) for index in range(x.shape[axis])]


def stack(builder: Builder, *parts: Value, axis: int) -> str:
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return builder.graph.add("concat", *(builder.reshape(builder.full(part), shape) for part in parts), axis=axis)


def _concatenate(builder: Builder, *parts: Value, dimension: int) -> str:
    filled = [part for part in parts if part.shape[dimension]] or parts  # an empty array does not show the batch's size
    return builder.graph.add("concat", *map(builder.full, filled), axis=dimension)


def _tile(builder: Builder, x: Value, *, reps: Sequence[int]) -> str:
    if 0 in reps:
        raise Unsupported("with no repetitions")
    name = builder.full(x)
    for axis, times in enumerate(reps):
        name = builder.graph.add("concat", *[name] * times, axis=axis) if times > 1 else name
    return name


def _reverse(builder: Builder, x: Value, *, dimensions: Sequence[int]) -> str:
    name = builder.full(x)
    for axis in dimensions:
        name = builder.graph.add("take", name, np.arange(x.shape[axis], dtype=INDEX)[::-1].copy(), axis=axis)
    return name


def _iota(builder: Builder, *, dimension: int, result_shape: Shape, result_type: Any = INDEX) -> str:
    if plain(result_shape)[dimension] == BATCH:
        one = builder.constant(1, INDEX)
        ones = builder.full(builder.broadcast(one, (result_shape[dimension],), []))
        name = builder.graph.add("sub", builder.graph.add("cumsum", ones, axis=0), one.name)
    else:
        name = builder.graph.constant(np.arange(result_shape[dimension], dtype=INDEX))
    steps = builder.cast(Value(name, (result_shape[dimension],), INDEX), result_type)
    return builder.full(builder.broadcast(steps, result_shape, [dimension]))


def _padded(builder: Builder, name: str, widths: Sequence[Sequence[int]], value: str | np.ndarray) -> str:
    if min(map(min, widths), default=0) < 0:
        raise Unsupported("with negative padding")
    pairs = [plain(pair) for pair in widths]
    return builder.graph.add("pad", name, value, widths=pairs) if any(map(any, pairs)) else name


def _pad(builder: Builder, x: Value, value: Value, *, padding_config: Any) -> str:
    if any(inner for _, _, inner in padding_config):
        raise Unsupported("between elements")
    return _padded(builder, builder.full(x), [config[:2] for config in padding_config], value.name)


def _dynamic_slice(builder: Builder, x: Value, *starts: Value, slice_sizes: Shape) -> str:
    axes = tuple(range(len(starts)))
    if not axes:
        return x.name
    corner = Value(stack(builder, *starts, axis=0), (len(starts),), starts[0].dtype)
    return _blocks(builder, x, corner, GatherDimensionNumbers(axes, (), axes), slice_sizes, slice_sizes)


def _gather(
    builder: Builder,
    x: Value,
    indices: Value,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    mode: Mode,
    result_shape: Shape,
    fill_value: Any = None,
) -> str:
    """XLA clamps an index, also one that was promised to be in bounds."""
    blocks, add = _blocks(builder, x, indices, dimension_numbers, slice_sizes, result_shape), builder.graph.add
    if mode in (Mode.CLIP, Mode.PROMISE_IN_BOUNDS):
        return blocks
    if mode != Mode.FILL_OR_DROP:
        raise Unsupported(f"with the mode {mode.name}")
    last = np.array([_last_start(x, slice_sizes, axis) for axis in dimension_numbers.start_index_map], INDEX)
    starts = builder.full(builder.cast(indices, INDEX))
    outside = add("cast", add("or", add("lt", starts, 0 * last), add("lt", last, starts)), dtype="int32")
    is_outside = add("cast", add("reduce_sum", outside, axes=[len(indices.shape) - 1]), dtype="bool")
    places = [place for place in range(len(result_shape)) if place not in dimension_numbers.offset_dims]
    flags = builder.broadcast(Value(is_outside, indices.shape[:-1], np.dtype(bool)), result_shape, places)
    held = INDEX if x.dtype == np.bool_ else x.dtype  # onnxruntime cannot choose between flags
    inside = builder.cast(Value(blocks, result_shape, x.dtype), held)
    filled = add("where", flags.name, builder.constant(fill_value, held).name, inside.name)
    return builder.cast(Value(filled, result_shape, held), x.dtype).name


def _blocks(builder: Builder, x: Value, corners: Value, numbers: Any, sizes: Shape, result_shape: Shape) -> str:
    """A block of `x` at each corner, moved inside if it juts out. `numbers` are a gather's."""
    axes, outer = range(len(x.shape)), corners.shape[:-1]
    if not outer and (corner := builder.known(corners)) is not None:  # JAX writes slices of a batch this way
        given = dict(zip(numbers.start_index_map, corner.tolist()))
        first = tuple(min(max(given.get(axis, 0), 0), _last_start(x, sizes, axis)) for axis in axes)
        block = _slice(builder, x, start_indices=first, limit_indices=tuple(a + b for a, b in zip(first, sizes)))
        return _reshape(builder, Value(block, sizes, x.dtype), result_shape=result_shape)

    # The axes along which blocks differ become the rows of a table. Only the first of them may be the batch.
    cut = [axis for axis in axes if sizes[axis] != x.shape[axis]]
    cut.sort(key=lambda axis: plain(x.shape)[axis] != BATCH)
    whole, wide = [axis for axis in axes if axis not in cut], [axis for axis in cut if sizes[axis] != 1]
    table = builder.transpose(builder.full(x), cut + whole)
    if len(cut) != 1:
        table = builder.reshape(table, (math.prod(x.shape[a] for a in cut), *(x.shape[a] for a in whole)))
    rows = _row_numbers(builder, x, corners, numbers, sizes, cut)
    blocks = builder.graph.add("take", table, rows, axis=0)

    blocks = builder.transpose(blocks, [*range(len(outer)), *(len(outer) + np.argsort(wide + whole)).tolist()])
    places = [place for place in range(len(result_shape)) if place not in numbers.offset_dims] + [*numbers.offset_dims]
    taken = Value(blocks, (*outer, *(sizes[axis] for axis in sorted(wide + whole))), x.dtype)
    blocks = _reshape(builder, taken, result_shape=tuple(result_shape[place] for place in places))
    return builder.transpose(blocks, np.argsort(places).tolist())


def _row_numbers(builder: Builder, x: Value, corners: Value, numbers: Any, sizes: Shape, cut: list[int]) -> str:
    """`[*corner, *place in its block]`, in a table of x's `cut` axes. A block's sides of 1 are left out."""
    add, outer = builder.graph.add, corners.shape[:-1]
    paired = dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims))
    zeros = builder.full(builder.broadcast(builder.constant(0, INDEX), outer, []))

    def start_along(axis: int) -> str:
        if axis in paired:
            return _iota(builder, dimension=paired[axis], result_shape=outer)
        if axis not in numbers.start_index_map:
            return zeros
        column = np.array(numbers.start_index_map.index(axis), INDEX)
        low, high = (np.array(end, stored_type(corners.dtype)) for end in (0, _last_start(x, sizes, axis)))
        start = add("min", add("max", add("take", builder.full(corners), column, axis=len(outer)), low), high)
        return builder.cast(Value(start, outer, corners.dtype), INDEX).name

    rows, offsets = start_along(cut[0]) if cut else zeros, np.zeros((), INDEX)
    for place, axis in enumerate(cut):
        if place:
            length = np.array(x.shape[axis], INDEX)
            rows, offsets = add("add", add("mul", rows, length), start_along(axis)), offsets * length
        if sizes[axis] != 1:
            offsets = np.add.outer(offsets, np.arange(sizes[axis], dtype=INDEX))
    return add("add", builder.reshape(rows, (*outer, *[1] * offsets.ndim)), offsets) if offsets.ndim else rows


def _last_start(x: Value, sizes: Shape, axis: int) -> int:
    if plain([last := x.shape[axis] - sizes[axis]]) == [BATCH]:
        raise Unsupported("along the batch")
    return int(last)


def _reduce(kind: str) -> Callable[..., str]:
    def lower(builder: Builder, x: Value, *, axes: Sequence[int], result_shape: Shape) -> str:
        if all(x.shape[axis] == 1 for axis in axes):
            return _reshape(builder, x, result_shape=result_shape)
        return builder.graph.add(kind, builder.full(x), axes=plain(axes))

    return lower


def _reduce_flags(kind: str) -> Callable[..., str]:
    def lower(builder: Builder, x: Value, *, axes: Sequence[int], result_shape: Shape) -> str:
        if x.dtype != np.bool_:
            raise Unsupported("of whole numbers")
        reduced = _reduce(kind)(builder, builder.cast(x, FLOAT), axes=axes, result_shape=result_shape)
        return builder.graph.add("cast", reduced, dtype="bool")

    return lower


def _cumsum(builder: Builder, x: Value, *, axis: int, reverse: bool) -> str:
    if reverse:
        raise Unsupported("in reverse")
    return builder.graph.add("cumsum", builder.full(x), axis=axis)


def _floats(builder: Builder, x: Value) -> str:
    if stored_type(x.dtype) != "float32":
        raise Unsupported("of whole numbers")
    return builder.full(x)


def _convolution(
    builder: Builder,
    x: Value,
    kernel: Value,
    *,
    dimension_numbers: Any,
    padding: Any,
    window_strides: Shape,
    lhs_dilation: Shape,
    rhs_dilation: Shape,
    feature_group_count: int,
    batch_group_count: int,
) -> str:
    if any(gap != 1 for gap in lhs_dilation) or batch_group_count != 1:
        raise Unsupported("transposed")
    if plain([feature_group_count]) == [BATCH]:
        raise Unsupported("with a kernel that depends on the observation")
    channels_first = builder.transpose(_floats(builder, x), dimension_numbers.lhs_spec)
    result = builder.graph.add(
        "conv",
        _padded(builder, channels_first, [(0, 0), (0, 0), *padding], np.zeros((), FLOAT)),
        builder.transpose(builder.full(kernel), dimension_numbers.rhs_spec),
        strides=plain(window_strides),
        dilation=plain(rhs_dilation),
        groups=feature_group_count,
    )
    return builder.transpose(result, np.argsort(dimension_numbers.out_spec).tolist())


def _pool(kind: str, padding_value: float) -> Callable[..., str]:
    def lower(
        builder: Builder,
        x: Value,
        *,
        window_dimensions: Shape,
        window_strides: Shape,
        padding: Any,
        base_dilation: Shape,
        window_dilation: Shape,
        result_shape: Shape,
    ) -> str:
        if any(gap != 1 for gap in (*base_dilation, *window_dilation)):
            raise Unsupported("dilated")
        padded = _padded(builder, _floats(builder, x), padding, np.array(padding_value, FLOAT))
        # The pooled axes go last, and all others are merged into one.
        pooled = [axis for axis, size in enumerate(window_dimensions) if size > 1 or window_strides[axis] > 1]
        if not pooled:
            return padded
        order = [axis for axis in range(len(x.shape)) if axis not in pooled] + pooled
        lengths = [x.shape[axis] + sum(padding[axis]) for axis in pooled]
        planes = builder.graph.add("reshape", builder.transpose(padded, order), shape=[BATCH, 1, *plain(lengths)])
        window, strides = (plain([sizes[axis] for axis in pooled]) for sizes in (window_dimensions, window_strides))
        result = builder.graph.add(kind, planes, window=window, strides=strides)
        if kind == "mean_pool":
            result = builder.graph.add("mul", result, np.array(np.prod(window), FLOAT))
        result = builder.reshape(result, tuple(result_shape[axis] for axis in order))
        return builder.transpose(result, np.argsort(order).tolist())

    return lower


LOWERINGS: dict[str, Callable[..., str | list[str]]] = {
    "reshape": _reshape,
    "squeeze": lambda builder, x, dimensions, result_shape: _reshape(builder, x, result_shape=result_shape),
    "transpose": lambda builder, x, permutation: builder.transpose(builder.full(x), permutation),
    "dot_general": _dot,
    "slice": _slice,
    "dynamic_slice": _dynamic_slice,
    "split": _split,
    "unstack": unstack,
    "concatenate": _concatenate,
    "stack": stack,
    "tile": _tile,
    "rev": _reverse,
    "iota": _iota,
    "pad": _pad,
    "gather": _gather,
    **{kind: _reduce(kind) for kind in ("reduce_sum", "reduce_max", "reduce_min")},
    "reduce_or": _reduce_flags("reduce_max"),
    "reduce_and": _reduce_flags("reduce_min"),
    "argmax": lambda builder, x, axes: builder.graph.add("argmax", builder.full(x), axis=axes[0]),
    "cumsum": _cumsum,
    "conv_general_dilated": _convolution,
    "reduce_window_max": _pool("max_pool", -np.inf),
    "reduce_window_sum": _pool("mean_pool", 0),
}
