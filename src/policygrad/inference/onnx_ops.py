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


def _expand(model: Model, x: Operand, like: str | None = None, *, shape: Sequence[int]) -> str:
    lengths = [model.node("Shape", like or "", end=1) if length == BATCH else _whole(length) for length in shape]
    return model.node("Expand", x, model.node("Concat", *lengths, axis=0))


def _pad(model: Model, x: str, value: str, widths: Sequence[Sequence[int]]) -> str:
    before, after = zip(*widths)
    return model.node("Pad", x, _whole(*before, *after), value)


def _conv(model: Model, x: str, kernel: str, strides: Sequence[int], dilation: Sequence[int], groups: int) -> str:
    return model.node("Conv", x, kernel, strides=strides, dilations=dilation, group=groups)


def _pool(kind: str) -> Callable[..., str]:
    return lambda model, x, window, strides: model.node(kind, x, kernel_shape=window, strides=strides)


def _same(kind: str) -> Callable[..., str]:
    return lambda model, *operands, **attributes: model.node(kind, *operands, **attributes)


CAPITALISED = "add sub mul div pow max min neg abs sign floor sqrt exp log sin cos tanh erf and or not where"
RENAMED = {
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
    "cast": Model.cast,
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
