"""Tensors that a function has kept from an earlier transform, in a work array or a cache."""

from collections.abc import Sequence

import numpy as np

from minigrad.engine.graph import Node
from minigrad.engine.recording import Recording
from minigrad.engine.running import differentiating
from minigrad.engine.sweep import sweep
from minigrad.engine.values import Value
from minigrad.engine.walks import ancestors
from minigrad.rules.shapes import identity


class Input(Node):
    """A transform's argument. It is spent once the transform has given plain results."""

    __slots__ = ("is_spent",)

    def __init__(self, parent: Node, value: Value) -> None:
        super().__init__(identity, (parent,), (value,), {}, value)
        self.is_spent = False


def has_live_sources(root: Node, inputs: Sequence[Input], start: int) -> bool:
    """Tell whether any tracked node from outside a call is more than left over.

    What is left over must not affect `root`, since its slope for the new `inputs` is unknown.
    """
    outer = [x for x in ancestors(root, start) if x.order < start or not x.parents]
    given = {x.parents[0] for x in inputs}
    with Recording(True):
        behind = [[] if x in given or differentiating(x) else _spent_inputs(x) for x in outer]
    if spent := {x for found in behind for x in found}:
        uneven = np.cos(np.arange(root.value.size)).reshape(root.shape)  # so that nothing cancels
        grads = sweep(root, uneven.astype(root.dtype), spent)
        if any(np.any(grads.get(x, 0)) for x in spent):
            raise TypeError(
                "the result uses a value that the function kept from an earlier transform, as in "
                "a cache, and would miss its gradient. Compute it again in each call, or keep its "
                ".data if it is meant as a constant"
            )
    return not all(behind)


def _spent_inputs(root: Node) -> list[Node]:
    """List those behind a node, or none if it is also tracked for another reason."""
    nodes, seen, spent = [root], {root}, list[Node]()
    for node in nodes:
        if type(node) is Input and node.is_spent:
            spent.append(node)
        elif parents := {x for x in node.parents if x.tracked}:
            nodes += parents - seen
            seen |= parents
        else:
            return []
    return spent
