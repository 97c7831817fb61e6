"""A `Graph` under construction, with JAX's shapes and types. A shape may hold the symbol that stands for the batch."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from policygrad.inference.graph import BATCH, Graph
from policygrad.inference.interpreter import Interpreter
from policygrad.inference.numpy_ops import OPS

Shape = tuple[Any, ...]
# A graph holds a narrow type's values in a wide one, since runtimes have few operations for the narrow ones.
STORED_TYPES = {
    "bool": "bool",
    **dict.fromkeys(["float16", "bfloat16", "float32"], "float32"),
    **dict.fromkeys(["int8", "uint8", "int16", "uint16", "int32"], "int32"),
    "uint32": "int64",
}


class Unsupported(Exception):
    """Its text says which use of the primitive is."""


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    dtype: Any
    """JAX's, which may be narrower than the stored one."""
    stored_shape: Shape | None = None
    """Where a broadcast has been put off, as NumPy does it for free in an elementwise operation."""


@dataclass
class Builder:
    graph: Graph

    def constant(self, array: Any, dtype: Any) -> Value:
        stored = stored_type(dtype)
        return Value(self.graph.constant(np.asarray(array, dtype).astype(stored)), np.shape(array), np.dtype(dtype))

    def known(self, x: Value) -> np.ndarray | None:
        """Its value, if that depends on no input and no weight."""
        graph = dataclasses.replace(self.graph, outputs={"x": self.full(x)}).pruned()
        available = {op.result for op in graph.ops if op.kind in OPS} | graph.constants.keys()
        if not available >= {graph.outputs["x"], *(name for op in graph.ops for name in op.operands)}:
            return None
        return Interpreter(graph).bind({})({})["x"]

    def cast(self, x: Value, dtype: Any) -> Value:
        """To the stored type for `dtype`, with no narrowing."""
        stored = stored_type(dtype)
        name = x.name if stored == stored_type(x.dtype) else self.graph.add("cast", x.name, dtype=stored)
        return dataclasses.replace(x, name=name, dtype=np.dtype(dtype))

    def narrowed(self, x: Value) -> Value:
        """Rounded, or wrapped around, as its type in JAX demands."""
        if stored_type(x.dtype) == x.dtype.name:
            return x
        return dataclasses.replace(x, name=self.graph.add("narrow", x.name, dtype=x.dtype.name))

    def reshape(self, name: str, shape: Shape) -> str:
        return self.graph.add("reshape", name, shape=plain(shape))

    def transpose(self, name: str, order: Sequence[int]) -> str:
        return name if list(order) == sorted(order) else self.graph.add("transpose", name, order=plain(order))

    def broadcast(self, x: Value, shape: Shape, places: Sequence[int]) -> Value:
        """`places` are the axes of `shape` that x's axes become."""
        stored, name = x.stored_shape or x.shape, self.transpose(x.name, np.argsort(places).tolist())
        lengths = dict(zip(places, stored))
        aligned = tuple(lengths.get(axis, 1) for axis in range(len(shape)))
        return Value(name if len(aligned) == len(stored) else self.reshape(name, aligned), shape, x.dtype, aligned)

    def full(self, x: Value) -> str:
        """Its name, with any broadcast carried out."""
        if x.stored_shape in (None, x.shape):
            return x.name
        if BATCH not in plain(x.shape):
            return self.graph.add("expand", x.name, shape=plain(x.shape))
        if "batch" not in map(str, x.shape):
            raise Unsupported("along a multiple of the batch")
        return self.graph.add("expand", x.name, self.graph.inputs[0], shape=plain(x.shape))


def stored_type(dtype: Any) -> str:
    if str(dtype) not in STORED_TYPES:
        raise Unsupported(f"with values of the type {dtype}")
    return STORED_TYPES[str(dtype)]


def plain(shape: Sequence[Any]) -> list[int]:
    lengths = [int(length) if isinstance(length, int | np.integer) else BATCH for length in shape]
    if lengths.count(BATCH) > 1:
        raise Unsupported("across the batch")
    return lengths
