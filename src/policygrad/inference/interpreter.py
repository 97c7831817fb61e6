"""Run a graph in NumPy, through closures: nothing that a file holds is ever executed."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.errors import BadInput
from policygrad.inference.graph import Graph, Op
from policygrad.inference.numpy_ops import ELEMENTWISE, OPS

Function = Callable[[HostArrays], HostArrays]
MOST_REPEATED = 16_384


class Interpreter:
    """Whatever depends on the weights alone is computed once, when they are bound."""

    def __init__(self, graph: Graph) -> None:
        if unknown := {op.kind for op in graph.ops} - OPS.keys():
            raise BadInput(f"The policy has an operation {min(unknown)!r:.40} from a later policygrad. Upgrade.")
        self._graph, self._once, self._each_call = graph, list[Op](), list[Op]()
        varying = set(graph.inputs)
        for op in graph.ops:
            if varying.isdisjoint(op.operands):
                self._once.append(op)
            else:
                self._each_call.append(op)
                varying.add(op.result)
        used = [*(name for op in self._each_call for name in op.operands), *graph.outputs.values()]
        self._fixed = list(dict.fromkeys(name for name in used if name not in varying))

        names = [*self._fixed, *graph.inputs, *(op.result for op in self._each_call)]
        places = {name: place for place, name in enumerate(names)}
        self._broadcast = [places[name] for name in self._fixed if self._only_meets_rows(name)]
        self._outputs = [(name, places[result]) for name, result in graph.outputs.items()]
        self._steps = [
            (OPS[op.kind](**op.attributes), _getter([places[name] for name in op.operands])) for op in self._each_call
        ]

    def bind(self, weights: HostArrays, batch: int = 1) -> Function:
        """With a `batch` above 1, it takes that size alone. NumPy starts three times as fast on equal shapes."""
        fixed, names, steps, outputs = self._fixed_values(weights), self._graph.inputs, self._steps, self._outputs
        for place in self._broadcast if batch > 1 else ():
            if fixed[place].ndim > 1 and len(fixed[place]) == 1 and batch * fixed[place].size <= MOST_REPEATED:
                fixed[place] = fixed[place].repeat(batch, axis=0)

        def run(inputs: HostArrays) -> HostArrays:
            values = fixed + [inputs[name] for name in names]
            for function, operands in steps:
                values.append(function(*operands(values)))
            return {name: values[place] for name, place in outputs}

        return run

    def folded(self, weights: HostArrays) -> Graph:
        """The graph with these weights as its constants."""
        constants = dict(zip(self._fixed, self._fixed_values(weights)))
        return Graph(self._graph.inputs, self._each_call, self._graph.outputs, constants)

    def _only_meets_rows(self, name: str) -> bool:
        """Whether every use of a fixed value is elementwise."""
        uses = (op.kind for op in self._each_call if name in op.operands)
        return name not in self._graph.outputs.values() and all(kind in ELEMENTWISE for kind in uses)

    def _fixed_values(self, weights: HostArrays) -> list[np.ndarray]:
        known = weights | self._graph.constants
        with np.errstate(all="ignore"):  # in a branch that `where` discards
            for op in self._once:
                known[op.result] = OPS[op.kind](**op.attributes)(*[known[name] for name in op.operands])
        return [np.asarray(known[name], order="C") for name in self._fixed]


def _getter(places: Sequence[int]) -> Callable[[list[np.ndarray]], Sequence[np.ndarray]]:
    return operator.itemgetter(*places) if len(places) > 1 else operator.itemgetter(slice(places[0], places[0] + 1))
