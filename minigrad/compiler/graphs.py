"""The graph behind a replay's results. It is recorded again only if a gradient is asked of it."""

from collections.abc import Container
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from minigrad.compiler.program import mapped
from minigrad.compiler.tracer import Tracer
from minigrad.core.primitive import Primitive
from minigrad.engine.graph import LITERAL, Constant, Node, name_of, tick
from minigrad.engine.leaf import Leaf
from minigrad.engine.patchwork import Deferred
from minigrad.engine.values import seal
from minigrad.engine.walks import history


class Saved(NamedTuple):
    number: int


class Step(NamedTuple):
    """Each parent is the number of an earlier step, a saved leaf, or a constant's name."""

    primitive: Primitive
    parents: list[int | Saved | str | None]
    args: list[Any]
    params: Any
    name: str | None
    retains: bool


def recipe_for(roots: list[Node], outer: Container[int]) -> tuple[list[Step], list[Any], Any]:
    """Return the steps that lead to `roots`, what they need saved, and each node's number."""
    nodes = {node for root in roots for node in history(root) if node.parents}
    numbers = {node: k for k, node in enumerate(sorted(nodes, key=lambda node: node.order))}
    saved: dict[int, tuple[Saved, Any]] = {}

    def kept(x: Any) -> Any:
        is_varying = type(x) is Tracer or isinstance(x, Leaf) or id(x) in outer
        return saved.setdefault(id(x), (Saved(len(saved)), x))[0] if is_varying else x

    steps = []
    for node in numbers:
        parents = [numbers.get(x, kept(x) if x.tracked else name_of(x)) for x in node.parents]
        args = [
            None if x in numbers else kept(y) for x, y in zip(node.parents, node.args, strict=True)
        ]
        params = mapped(kept, node.params)
        steps.append(Step(node.primitive, parents, args, params, node.name, node.retains))
    return steps, [x for _, x in saved.values()], numbers


class Graph:
    __slots__ = ("_nodes", "_saved", "_time", "results", "steps")

    def __init__(self, steps: list[Step], saved: list[Any]) -> None:
        self.steps, self._saved, self._time = steps, saved, tick()
        self._nodes: list[Node] = []
        self.results: dict[int, ref[Node]] = {}

    def order(self, number: int) -> Any:
        """The nodes count as made when the step ran, though results may have been used since."""
        return self._time - 1 + (number + 1) / len(self.steps)

    @np.errstate(all="ignore")
    def node(self, number: int) -> Node:
        def filled(x: Any) -> Any:
            return self._saved[x.number] if type(x) is Saved else x

        for k in range(len(self._nodes), number + 1):
            step, parents, args = self.steps[k], [], []
            for x, arg in zip(step.parents, map(filled, step.args), strict=True):
                if type(x) is int:
                    parent = (x in self.results and self.results[x]()) or self._nodes[x]
                elif (parent := filled(x) or LITERAL) is x:
                    (parent := Constant(arg)).name = x
                parents.append(parent)
                args.append(parent.value if type(x) is int else arg)
            params = mapped(filled, step.params)
            node = Node(
                step.primitive, parents, args, params, seal(step.primitive.evaluate(args, params))
            )
            node.order, node.name, node.retains = self.order(k), step.name, step.retains
            self._nodes.append(node)
        return self._nodes[number]


class Result(Deferred):
    __slots__ = ("__weakref__", "_graph", "_number")

    def __init__(self, graph: Graph, number: int, value: Any, grad: Any) -> None:
        step = graph.steps[number]
        super().__init__(value, step.name)
        self.value, self.tracked, self.order = value, True, graph.order(number)
        self.retains, self.grad, self.grad_is_private = step.retains, grad, False
        self._graph, self._number = graph, number
        graph.results[number] = ref(self)

    def make(self) -> Node:
        node = self._graph.node(self._number)
        node.value = self.value
        del self._graph
        return node
