"""Back-propagation: one pass over a graph, from the output to the inputs. It changes nothing."""

from collections.abc import Callable, Container, Sequence
from heapq import heappop, heappush
from typing import Any

from numpy import float64, ndarray

from minigrad.engine.graph import Node
from minigrad.engine.totals import UNFINISHED, Part, added, finished
from minigrad.rules.indexing import getitem
from minigrad.rules.shapes import unbroadcast

Gradients = dict[Node, Any]
Nodes = Container[Node] | None
# Hooks, None in a plain sweep: `Pull` replaces a node's rules, and `Step` the values they get.
Pull = Callable[[Node, int, Any, Any, Sequence[Any]], Any]
Step = Callable[[Node], tuple[Node, Any, Sequence[Any]]]


def propagate(
    root: Node, seed: Any, paths: Nodes, kept: Nodes, pull: Pull | None, step: Step | None = None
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
        if type(g := sums.pop(node)) in UNFINISHED:  # `added` may put off the adding
            g = finished(g)
        if node in kept if kept is not None else type(g) is float64 or node.retains or not g.shape:
            grads[node] = g
        node, out, args = step(node) if step else (node, node.value, node.args)
        for i, parent in enumerate(node.parents):
            if parent.tracked if paths is None else parent in paths:
                share = _share(node, i, g, out, args, pull)
                if parent in sums:
                    share = added(sums[parent], share)
                elif parent.parents:  # a leaf has nothing to pass on
                    waiting[turn := -parent.order] = parent
                    heappush(queue, turn)
                sums[parent] = share
    return grads, {leaf: finished(g) if type(g) in UNFINISHED else g for leaf, g in sums.items()}


def _share(node: Node, i: int, g: Any, out: Any, args: Sequence[Any], pull: Pull | None) -> Any:
    """Return what input `i` gets of `g`, in the shape and dtype of that input."""
    value = node.args[i]
    if node.params and node.primitive is getitem:  # spares an array of zeros for each `x[i]`
        return Part(g, node.params["index"], value)
    if pull:
        share = pull(node, i, g, out, args)
    elif len(args) == 2 and not node.params:  # the same as below, in half the time
        share = node.primitive.rules[i](g, out, args[0], args[1])
    else:
        share = node.primitive.pull(i, g, out, args, node.params)
    if type(share) is type(value) is float64:
        return share
    if share.shape != (shape := value.shape):
        share = unbroadcast(share, shape)
    if share.dtype is not value.dtype and share.dtype != value.dtype:
        share = share.astype(value.dtype)
    return share[()] if not shape and isinstance(share, ndarray) else share
