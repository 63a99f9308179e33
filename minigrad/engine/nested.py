"""The steps of a sweep whose result will be differentiated again."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from minigrad.core.primitive import Boxed
from minigrad.engine.graph import Node
from minigrad.engine.nearby import Nearby
from minigrad.rules.arithmetic import multiply, power
from minigrad.rules.elementary import square
from minigrad.rules.kinks import CUSPS, HALF_SQUARES, STEADY, power_share

# Boxes a node's saved output and inputs. The rules then record a graph of their own.
Lift = Callable[[Node], tuple[Any, Sequence[Any]]]
Values = tuple[Node, Any, Sequence[Any]]


class Nested:
    def __init__(self, root: Node, paths: Container[Node], lift: Lift) -> None:
        self._nearby, self._paths, self._lift = Nearby(root), paths, lift
        self.twins: dict[Node, Node] = {}
        self._exponents: dict[Node, Any] = {}

    def plain_step(self, node: Node) -> Values:
        """Return the node to pull through, with its values. `abs(x) ** 2` is one step."""
        base = node.parents[0]
        has_rule = base.parents and base.primitive in HALF_SQUARES and base in self._paths
        if has_rule and node not in self.twins and (exponent := _exponent(node)):
            twin = Node(base.primitive, base.parents, base.args, base.params, base.value)
            self.twins[node], self._exponents[twin] = twin, exponent
        node = self.twins.get(node, node)
        return node, node.value, node.args

    def step(self, node: Node) -> Values:
        node = self.plain_step(node)[0]
        return node, *self._lift(node)

    def pull(self, node: Node, i: int, g: Any, out: Any, args: Sequence[Any]) -> Any:
        op, params = node.primitive, node.params
        if node in self._exponents:
            return power_share(op, self._exponents[node], i, g, out, args, params)
        has_cusps = op in CUSPS and (op is not power or all(isinstance(x, Boxed) for x in args))
        if has_cusps and np.any(is_cusp := self._nearby.passing(CUSPS[op], node)):
            g = g * STEADY[op](out, is_cusp=is_cusp)
        return op.pull(i, g, out, args, params)


def _exponent(node: Node) -> Any:
    """Return the constant power, if it is at least 2, to which `node` raises its first input."""
    op, first, last = node.primitive, node.parents[0], node.parents[-1]
    if op is square or (op is multiply and first is last):
        return 2
    is_constant = op is power and not last.tracked and not np.ndim(node.args[1])
    return node.args[1] if is_constant and node.args[1] >= 2 else None
