"""Back-propagation: one pass over a graph, from the output to the inputs. It changes nothing."""

from collections.abc import Callable, Container, Sequence
from heapq import heappop, heappush
from typing import Any

from numpy import float64, ndarray

from minigrad.engine.graph import Node
from minigrad.engine.totals import Part, Total, added
from minigrad.rules.indexing import getitem
from minigrad.rules.shapes import unbroadcast

Gradients = dict[Node, Any]
Nodes = Container[Node] | None
# In place of a node's own rules and values, a sweep may use these.
Pull = Callable[[Node, int, Any, Any, Sequence[Any]], Any]
Step = Callable[[Node], tuple[Node, Any, Sequence[Any]]]


def propagate(root: Node, seed: Any, paths: Nodes, wanted: Nodes, *ways: Any) -> Gradients:
    """Apply the chain rule within `paths`, newest node first: by then all its shares are in."""
    sums, grads, queue = {root: seed}, {}, [(-root.order, root)] if root.parents else []
    while queue:
        node = heappop(queue)[1]
        if type(g := sums.pop(node)) is Total:
            g = g.result()
        if (
            (node.retains or type(g) is float64 or not g.shape)
            if wanted is None
            else node in wanted
        ):
            grads[node] = g
        for parent, share in shares(node, g, paths, *ways):
            if parent not in sums and parent.parents:  # a leaf has nothing to pass on
                heappush(queue, (-parent.order, parent))
            sums[parent] = added(sums.get(parent), share)
    return grads | {leaf: g.result() if type(g) is Total else g for leaf, g in sums.items()}


def shares(
    node: Node, g: Any, paths: Nodes, pull: Pull | None = None, step: Step | None = None
) -> list[tuple[Node, Any]]:
    """Return each input that a gradient flows to, with its share of `g`."""
    node, out, args = step(node) if step else (node, node.value, node.args)
    primitive, params, found = node.primitive, node.params, []
    for i, parent in enumerate(node.parents):
        if parent.tracked if paths is None else parent in paths:
            value = node.args[i]
            if primitive is getitem:
                found.append((parent, Part(g, params["index"], value)))
                continue
            if pull:
                share = pull(node, i, g, out, args)
            elif params:
                share = primitive.pull(i, g, out, args, params)
            else:
                share = primitive.rules[i](g, out, *args)  # the same, less one call
            is_fit = type(share) is type(value) is float64
            found.append((parent, share if is_fit else _fitted(share, value)))
    return found


def _fitted(share: Any, value: Any) -> Any:
    """Give a share its input's shape and dtype."""
    if share.shape != value.shape:
        share = unbroadcast(share, value.shape)
    if share.dtype is not value.dtype and share.dtype != value.dtype:
        share = share.astype(value.dtype)
    return share[()] if not value.shape and isinstance(share, ndarray) else share
