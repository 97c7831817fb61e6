"""A greedy policy as one ONNX graph, with the normaliser and the action decoding inside."""

from typing import Any

import numpy as np

from policygrad.errors import BadInput, import_extra
from policygrad.policy.actions import Choices, Ranges
from policygrad.policy.distributions import ILLEGAL
from policygrad.policy.observations import Leaf
from policygrad.policy.policy import Policy

OPSET, IR_VERSION = 17, 8


class Graph:
    """Collects nodes. An operand is a node's name, or an array that becomes a constant."""

    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def input(self, name: str, shape: tuple[int, ...]) -> str:
        if name == "action" or name in [known.name for known in self.inputs]:
            raise BadInput(f"The ONNX file would have two tensors named {name}. Rename that part of the observation.")
        self.inputs.append(self.tensor(name, np.float32, shape))
        return name

    def tensor(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._type(dtype), ["batch", *shape])

    def op(self, kind: str, *operands: Any, output: str | None = None, **attributes: Any) -> str:
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        output = output or f"/{kind}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(kind, names, [output], **attributes))
        return output

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=self._type(dtype))

    def reshape(self, value: str, *shape: int, output: str | None = None) -> str:
        return self.op("Reshape", value, np.array([-1, *shape], np.int64), output=output)

    def _constant(self, array: Any) -> str:
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(array), f"/constant_{len(self.constants)}"))
        return str(self.constants[-1].name)

    def _type(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def to_onnx(policy: Policy) -> bytes:
    graph = Graph()
    rows = graph.op("Concat", *(_columns(graph, leaf) for leaf in policy.observations.leaves), axis=1)
    center, scale, clip = (np.asarray(part, np.float64) for part in policy.normalizer)
    layer = graph.op("Mul", graph.op("Sub", graph.cast(rows, np.float64), center), scale)
    layer = graph.cast(graph.op("Min", graph.op("Max", layer, -clip), clip), np.float32)
    for name in [*range(len(policy.network.hidden)), "out"]:
        weight, bias = (policy.weights[f"actor.{name}.{part}"] for part in ("weight", "bias"))
        layer = graph.op("Gemm", layer, weight, bias.ravel(), transB=1)
        if name != "out":
            layer = graph.op(policy.network.activation.capitalize(), layer)
    if isinstance(policy.actions, Choices):
        action = _choose(graph, layer, policy.actions, policy.uses_masks)
    else:
        action = _scale(graph, layer, policy.actions)
    shape, dtype = policy.action_space.shape or (), policy.action_space.dtype
    graph.reshape(graph.cast(action, dtype), *shape, output="action")

    helper = graph.onnx.helper
    outputs = [graph.tensor("action", dtype, shape)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", graph.inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="policygrad",
    )
    graph.onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def _columns(graph: Graph, leaf: Leaf) -> str:
    values = graph.reshape(graph.input(leaf.name, leaf.shape), int(np.prod(leaf.shape)))
    if not leaf.one_hot:
        return values
    repeated = graph.op("Gather", values, np.repeat(np.arange(len(leaf.counts)), leaf.counts), axis=1)
    every_value = np.concatenate([start + np.arange(count) for start, count in zip(leaf.starts, leaf.counts)])
    return graph.cast(graph.op("Equal", repeated, every_value.astype(np.float32)), np.float32)


def _choose(graph: Graph, logits: str, actions: Choices, masked: bool) -> str:
    legal: Any = actions.all_legal
    if masked:
        flags = graph.cast(graph.input("action_mask", (int(actions.counts.sum()),)), bool)
        legal = graph.op("And", graph.op("Gather", flags, np.cumsum(actions.all_legal) - 1, axis=1), legal)
    logits = graph.reshape(graph.op("Where", legal, logits, np.float32(ILLEGAL)), actions.entries, actions.widest)
    return graph.op("Add", graph.op("ArgMax", logits, axis=2, keepdims=0), actions.starts)


def _scale(graph: Graph, mean: str, actions: Ranges) -> str:
    action = graph.op("Add", graph.op("Mul", graph.cast(mean, np.float64), actions.half_range), actions.middle)
    action = graph.op("Min", graph.op("Max", action, actions.low), actions.high)
    return graph.op("Round", action) if actions.whole else action
