"""The steps of a sweep whose result will be differentiated again."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.engine.graph import Node
from minigrad.engine.masks import masked_share
from minigrad.rules.arithmetic import multiply, power
from minigrad.rules.elementary import square
from minigrad.rules.kinks import HALF_SQUARES, power_share, spoil_at_cusps

# Boxes a node's saved output and inputs. The rules then record a graph of their own.
Lift = Callable[[Node], tuple[Any, Sequence[Any]]]


class Nested:
    def __init__(self, lift: Lift, masks: dict[Node, Any], overflows: set[Node]) -> None:
        self._lift, self._masks = lift, masks
        self._exponents: dict[Node, Any] = {}
        self.share = masked_share(masks, overflows, self._pull)

    def step(self, node: Node) -> tuple[Node, Any, Sequence[Any]]:
        """Return the node to pull through, with boxed values. `abs(x) ** 2` is one step."""
        base = node.parents[0]
        has_rule = base.parents and base.primitive in HALF_SQUARES and base in self._masks
        if has_rule and (exponent := _exponent(node)):
            twin = Node(base.primitive, base.parents, base.args, base.params, base.value)
            self._masks[twin], self._exponents[twin] = self._masks[node], exponent
            node = twin
        return node, *self._lift(node)

    def _pull(self, node: Node, i: int, g: Any, out: Any, args: Sequence[Any]) -> Any:
        op, params = node.primitive, node.params
        if node in self._exponents:
            return power_share(op, self._exponents[node], i, g, out, args, params)
        return op.pull(i, spoil_at_cusps(op, g, out, args, params), out, args, params)


def _exponent(node: Node) -> Any:
    """Return the constant power, if it is at least 2, to which `node` raises its first input."""
    op, first, last = node.primitive, node.parents[0], node.parents[-1]
    if op is square or (op is multiply and first is last):
        return 2
    is_constant = op is power and not last.tracked and not np.ndim(node.args[1])
    return node.args[1] if is_constant and node.args[1] >= 2 else None
