"""Each kind of operation in NumPy. An entry takes the operation's attributes, and gives a function of its operands."""

import importlib
from collections.abc import Callable, Sequence, Sized
from typing import Any

import numpy as np

from policygrad.inference.graph import BATCH

Function = Callable[..., Any]


def _logistic(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)  # `exp` would overflow


def _erf(x: np.ndarray) -> np.ndarray:
    from scipy.special import erf  # slow to import, and few networks need it

    return erf(x)


def _narrow(dtype: str) -> Function:
    if dtype == "bfloat16":
        importlib.import_module("ml_dtypes")  # which gives NumPy that type
    return lambda x: x.astype(dtype).astype(x.dtype)


def _expand(shape: Sequence[int]) -> Function:
    """The second operand only tells the size of the batch."""

    def expand(x: np.ndarray, like: Sized = ()) -> np.ndarray:
        expanded = np.empty([len(like) if length == BATCH else length for length in shape], x.dtype)
        expanded[...] = x  # far quicker to start than `broadcast_to`
        return expanded

    return expand


def _slice(axis: int, start: int, stop: int, step: int) -> Function:
    index = (*[slice(None)] * axis, slice(start, stop, step))
    return lambda x: x[index]


def _windows(x: np.ndarray, window: Sequence[int], strides: Sequence[int], dilation: Sequence[int]) -> np.ndarray:
    """`[batch, channel, *space]` as a view `[batch, channel, *places, *window]`."""
    spans = [(length - 1) * gap + 1 for length, gap in zip(window, dilation)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    return view[:, :, *(slice(None, None, step) for step in (*strides, *dilation))]


def _conv(strides: Sequence[int], dilation: Sequence[int], groups: int) -> Function:
    """`[batch, channel, *space]` with a kernel `[output, channel, *window]`, and no padding."""
    rank = len(strides)
    summed = [1, *range(2 + rank, 2 + 2 * rank)], list(range(1, 2 + rank))

    def conv(x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        windows = _windows(x, kernel.shape[2:], strides, dilation)
        pairs = zip(np.split(windows, groups, axis=1), np.split(kernel, groups))
        channels_last = np.concatenate([np.tensordot(part, weights, summed) for part, weights in pairs], axis=-1)
        return np.moveaxis(channels_last, -1, 1)

    return conv


def _pool(reduce: Function) -> Callable[..., Function]:
    def make(window: Sequence[int], strides: Sequence[int]) -> Function:
        axes = tuple(range(-len(window), 0))
        return lambda x: reduce(_windows(x, window, strides, [1] * len(window)), axis=axes)

    return make


def _reduction(ufunc: np.ufunc) -> Callable[..., Function]:
    return lambda axes: lambda x: ufunc.reduce(x, axis=tuple(axes), dtype=x.dtype)


def _plain(function: Function) -> Callable[[], Function]:
    return lambda: function


ELEMENTWISE: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "quotient": lambda a, b: (a - np.fmod(a, b)) // b,  # towards 0
    "rem": np.fmod,
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "neg": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "floor": np.floor,
    "round": np.rint,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "logistic": _logistic,
    "erf": _erf,
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "bit_and": np.bitwise_and,
    "where": np.where,
}

OPS: dict[str, Callable[..., Function]] = {
    **{kind: _plain(function) for kind, function in ELEMENTWISE.items()},
    "cast": lambda dtype: lambda x: x.astype(dtype),
    "narrow": _narrow,
    "matmul": _plain(np.ndarray.dot),  # of two matrices; NumPy starts this sooner than `@`
    "einsum": lambda equation: lambda a, b: np.einsum(equation, a, b, optimize=True),
    "reshape": lambda shape: lambda x: x.reshape(shape),
    "transpose": lambda order: lambda x: x.transpose(order),
    "expand": _expand,
    "concat": lambda axis: lambda *parts: np.concatenate(parts, axis),
    "slice": _slice,
    "pad": lambda widths: lambda x, value: np.pad(x, widths, constant_values=value),
    "take": lambda axis: lambda x, indices: x.take(indices, axis),
    "reduce_sum": _reduction(np.add),
    "reduce_max": _reduction(np.maximum),
    "reduce_min": _reduction(np.minimum),
    "argmax": lambda axis: lambda x: x.argmax(axis).astype(np.int32),
    "cumsum": lambda axis: lambda x: x.cumsum(axis, x.dtype),
    "conv": _conv,
    "max_pool": _pool(np.max),
    "mean_pool": _pool(np.mean),
}
