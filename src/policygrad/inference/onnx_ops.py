"""Each kind of operation in ONNX. An entry adds nodes for its operands and attributes, and gives the result's name."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from policygrad.errors import import_extra
from policygrad.inference.graph import BATCH, Graph

OPSET, IR_VERSION = 17, 8
Operand = str | np.ndarray


class Model:
    """An ONNX model under construction. An operand is a node's name, or an array that becomes a constant."""

    def __init__(self) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self.inputs: dict[str, Any] = {}
        self._outputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def input(self, name: str, dtype: Any, shape: Sequence[int]) -> str:
        self.inputs[name] = self._tensor(name, dtype, shape)
        return name

    def output(self, name: str, value: str, dtype: Any, shape: Sequence[int]) -> None:
        self._nodes.append(self._onnx.helper.make_node("Identity", [self.cast(value, dtype)], [name]))
        self._outputs.append(self._tensor(name, dtype, shape))

    def node(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        names = [self._name(operand) for operand in operands]
        result = f"/{kind}_{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(kind, names, [result], name=result, **attributes))
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self.node("Cast", value, to=self._type(dtype))

    def reshape(self, value: str, shape: Sequence[int]) -> str:
        return self.node("Reshape", value, _whole(*shape))

    def slice(self, value: str, axis: int, start: int, stop: int, step: int = 1) -> str:
        return self.node("Slice", value, _whole(start), _whole(stop), _whole(axis), _whole(step))

    def inline(self, graph: Graph, inputs: dict[str, Operand]) -> dict[str, str]:
        """Add a folded graph's operations, and give its outputs."""
        names = {name: self._name(value) for name, value in (graph.constants | inputs).items()}
        for op in graph.ops:
            names[op.result] = OPS[op.kind](self, *(names[name] for name in op.operands), **op.attributes)
        return {name: names[result] for name, result in graph.outputs.items()}

    def to_bytes(self) -> bytes:
        helper = self._onnx.helper
        model = helper.make_model(
            helper.make_graph(self._nodes, "policy", list(self.inputs.values()), self._outputs, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="policygrad",
        )
        self._onnx.checker.check_model(model)
        return bytes(model.SerializeToString())

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(operand), f"/{len(self._constants)}"))
        return str(self._constants[-1].name)

    def _tensor(self, name: str, dtype: Any, shape: Sequence[int]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), ["batch", *shape])

    def _type(self, dtype: Any) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _whole(*numbers: int) -> np.ndarray:
    return np.array(numbers, np.int64)


def _real(number: float) -> np.ndarray:
    return np.array(number, np.float32)


def _expand(model: Model, x: Operand, like: str | None = None, *, shape: Sequence[int]) -> str:
    lengths = [model.node("Shape", like or "", end=1) if length == BATCH else _whole(length) for length in shape]
    return model.node("Expand", x, model.node("Concat", *lengths, axis=0))


def _narrow(model: Model, x: str, dtype: str) -> str:
    return model.node("CastLike", model.cast(x, dtype), x)


def _bit_and(model: Model, a: str, b: str) -> str:
    """Digit by digit, since this opset has no bitwise operations."""
    places, last = 2 ** np.arange(32, dtype=np.int64), _whole(-1)

    def digits(x: str) -> str:
        unsigned = model.node("Unsqueeze", model.node("Mod", model.cast(x, np.int64), np.array(2**32, np.int64)), last)
        return model.node("Mod", model.node("Div", unsigned, places), _whole(2))

    shared = model.node("Mul", model.node("Mul", digits(a), digits(b)), places)
    return model.node("CastLike", model.node("ReduceSum", shared, last, keepdims=0), a)


def _log1p(model: Model, x: str) -> str:
    return _near_zero(model, x, -1 / 2, 1 / 3, otherwise=model.node("Log", model.node("Add", x, _real(1))))


def _expm1(model: Model, x: str) -> str:
    return _near_zero(model, x, 1 / 2, 1 / 6, otherwise=model.node("Sub", model.node("Exp", x), _real(1)))


def _near_zero(model: Model, x: str, second: float, third: float, otherwise: str) -> str:
    """The series `x + second * x^2 + third * x^3`, where adding or subtracting 1 would lose x's digits."""
    series = model.node("Mul", x, _real(third))
    for coefficient in (second, 1):
        series = model.node("Mul", x, model.node("Add", series, _real(coefficient)))
    return model.node("Where", model.node("Less", model.node("Abs", x), _real(0.01)), series, otherwise)


def _pad(model: Model, x: str, value: str, widths: Sequence[Sequence[int]]) -> str:
    before, after = zip(*widths)
    return model.node("Pad", x, _whole(*before, *after), value)


def _conv(model: Model, x: str, kernel: str, strides: Sequence[int], dilation: Sequence[int], groups: int) -> str:
    return model.node("Conv", x, kernel, strides=strides, dilations=dilation, group=groups)


def _pool(kind: str) -> Callable[..., str]:
    return lambda model, x, window, strides: model.node(kind, x, kernel_shape=window, strides=strides)


def _same(kind: str) -> Callable[..., str]:
    return lambda model, *operands, **attributes: model.node(kind, *operands, **attributes)


CAPITALISED = "add sub mul div pow max min neg abs sign floor round sqrt exp log sin cos tanh erf and or not where"
RENAMED = {
    "quotient": "Div",
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "matmul": "MatMul",
    "take": "Gather",
}

OPS: dict[str, Callable[..., str]] = {
    **{kind: _same(kind.capitalize()) for kind in [*CAPITALISED.split(), "einsum", "concat"]},
    **{kind: _same(name) for kind, name in RENAMED.items()},
    "rem": lambda model, a, b: model.node("Mod", a, b, fmod=1),
    "bit_and": _bit_and,
    "log1p": _log1p,
    "expm1": _expm1,
    "cast": Model.cast,
    "narrow": _narrow,
    "reshape": Model.reshape,
    "slice": Model.slice,
    "transpose": lambda model, x, order: model.node("Transpose", x, perm=order),
    "expand": _expand,
    "pad": _pad,
    "reduce_sum": lambda model, x, axes: model.node("ReduceSum", x, _whole(*axes), keepdims=0),
    "reduce_max": lambda model, x, axes: model.node("ReduceMax", x, axes=axes, keepdims=0),
    "reduce_min": lambda model, x, axes: model.node("ReduceMin", x, axes=axes, keepdims=0),
    "argmax": lambda model, x, axis: model.cast(model.node("ArgMax", x, axis=axis, keepdims=0), np.int32),
    "cumsum": lambda model, x, axis: model.node("CumSum", x, np.array(axis, np.int64)),
    "conv": _conv,
    "max_pool": _pool("MaxPool"),
    "mean_pool": _pool("AveragePool"),
}
