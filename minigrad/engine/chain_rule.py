"""Back-propagation: one pass over a graph, from the output to the inputs. It changes nothing."""

from collections.abc import Callable, Container
from heapq import heappop, heappush
from typing import Any

from numpy import float64, ndarray

from minigrad.engine.graph import Node
from minigrad.engine.totals import Total
from minigrad.rules.complexes import cast
from minigrad.rules.indexing import getitem
from minigrad.rules.shapes import unbroadcast

Gradients = dict[Node, Any]
Nodes = Container[Node] | None
# Hooks, None in a plain sweep: `Pull` replaces a node's rules, and `Twin` the node itself.
Pull = Callable[[Node, int, Any], Any]
Twin = Callable[[Node], Node]


def propagate(
    root: Node, seed: Any, paths: Nodes, kept: Nodes, pull: Pull | None, twin: Twin | None = None
) -> tuple[Gradients, Gradients]:
    """Return the gradients of the `kept` nodes within `paths`, and those of the leaves.

    By default, `paths` is every tracked node, and `kept` the scalars and those with `retains`.
    The newest node comes first: by then, all that was computed from it has sent its share.
    """
    sums, grads = {root: seed}, {}  # the shares that each node has got so far; the results
    waiting = {-root.order: root} if root.parents else {}
    queue = [*waiting]  # a heap, which gives the smallest first: hence the minus
    while queue:
        node = waiting.pop(heappop(queue))
        if type(g := sums.pop(node)) is Total:
            g = g.result()
        if node in kept if kept is not None else type(g) is float64 or node.retains or not g.shape:
            grads[node] = g
        node, i = twin(node) if twin else node, 0
        for parent in node.parents:
            if parent.tracked if paths is None else parent in paths:
                total = sums.get(parent)
                if total is None and parent.parents:  # a leaf has nothing to pass on
                    waiting[turn := -parent.order] = parent
                    heappush(queue, turn)
                sums[parent] = add_share(total, node, i, g, pull)
            i += 1  # noqa: SIM113 (quicker than `enumerate`)
    return grads, {leaf: g.result() if type(g) is Total else g for leaf, g in sums.items()}


def add_share(total: Any, node: Node, i: int, g: Any, pull: Pull | None) -> Any:
    """Return `total`, which may be None, plus what input `i` gets of `g`."""
    op, args = node.primitive, node.args
    value = args[i]
    if op is getitem:  # spares an array of zeros for each `x[i]`
        total = total if type(total) is Total else Total(value, total)
        return total.add_at(node.params["index"], g)
    if pull:
        share = pull(node, i, g)
    elif len(args) == 2 and not node.params and op.rules:  # the same as below, in half the time
        share = op.rules[i](g, node.value, args[0], args[1])
    else:
        share = op.pull(i, g, node.value, args, node.params)
    if type(share) is not float64 or type(value) is not float64:  # give it the input's form
        if share.shape != (shape := value.shape):
            share = unbroadcast(share, shape)
        if share.dtype is not value.dtype and share.dtype != value.dtype:
            share = cast(share, value.dtype)
        if not shape and isinstance(share, ndarray):
            share = share[()]
    if total is None:
        return share
    if type(total) is float64:
        return total + share
    return (total if type(total) is Total else Total(value, total)).add(share)
