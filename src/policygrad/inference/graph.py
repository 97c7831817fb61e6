"""A network as plain data: a list of operations on named arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from policygrad.arrays import HostArrays

BATCH = -1
"""In a shape, the one axis whose length follows from the size of the batch."""


class Op(NamedTuple):
    result: str
    kind: str
    """A key of `numpy_ops.OPS`, and of `onnx_ops.OPS`."""
    operands: tuple[str, ...]
    attributes: dict[str, Any]


@dataclass
class Graph:
    """An operand names an input, an earlier result, one of `constants`, or a weight that is given later."""

    inputs: list[str]
    ops: list[Op] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)
    constants: HostArrays = field(default_factory=dict)

    def add(self, kind: str, *operands: str | np.ndarray, **attributes: Any) -> str:
        names = tuple(operand if isinstance(operand, str) else self.constant(operand) for operand in operands)
        self.ops.append(Op(f"%{len(self.ops)}", kind, names, attributes))
        return self.ops[-1].result

    def constant(self, array: np.ndarray) -> str:
        name = f"${len(self.constants)}"
        self.constants[name] = np.asarray(array)
        return name

    def pruned(self, outputs: Iterable[str] | None = None) -> "Graph":
        """With only what these outputs need."""
        kept_outputs = {name: self.outputs[name] for name in outputs or self.outputs}
        needed, kept_ops = set(kept_outputs.values()), []
        for op in reversed(self.ops):
            if op.result in needed:
                needed.update(op.operands)
                kept_ops.append(op)
        inputs = [name for name in self.inputs if name in needed]
        constants = {name: array for name, array in self.constants.items() if name in needed}
        return Graph(inputs, kept_ops[::-1], kept_outputs, constants)

    def to_data(self) -> dict[str, Any]:
        """All but the constants, for JSON."""
        return {"inputs": self.inputs, "ops": self.ops, "outputs": self.outputs}

    @classmethod
    def from_data(cls, data: dict[str, Any], constants: HostArrays) -> "Graph":
        ops = [Op(result, kind, tuple(operands), attributes) for result, kind, operands, attributes in data["ops"]]
        return cls(data["inputs"], ops, data["outputs"], constants)
