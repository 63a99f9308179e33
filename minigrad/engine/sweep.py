"""Back-propagation: one pass over a graph, from the output to the inputs. It changes nothing."""

from collections.abc import Callable, Collection, Container, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy import float64, ndarray

from minigrad.engine.graph import Node, between, history
from minigrad.engine.masks import masked_share, reached_entries
from minigrad.engine.nans import all_finite, find_fault, warn
from minigrad.engine.values import Value
from minigrad.rules.indexing import Index, getitem, scatter_add
from minigrad.rules.primitive import Boxed
from minigrad.rules.shapes import unbroadcast
from minigrad.tracing import array, current_trace

Gradients = dict[Node, Any]
# Boxes a node's saved output and inputs. The rules then record a graph of their own.
Lift = Callable[[Node], tuple[Any, Sequence[Any]]]
Pull = Callable[[Node, int, Any, Any, Sequence[Any]], Any]


@np.errstate(all="ignore")  # a NaN or an overflow gets a better warning than NumPy's
def sweep(
    root: Node,
    seed: Any,
    targets: Collection[Node] | None = None,
    lift: Lift | None = None,
    report: Callable[[str], None] = warn,
    paths: set[Node] | None = None,
) -> Gradients:
    """Return the gradient of `sum(seed * root)` at each target that `root` depends on.

    Without `targets`, those are the leaves, the scalars and the arrays that retain their gradient.
    `paths` saves the search for the nodes between the targets and `root`.
    """
    if targets is not None:
        paths = set(between(root, targets)) if paths is None else paths
        targets = dict.fromkeys(targets)
        if not paths:
            return {}
    if not lift:
        grads = _propagate(root, seed, paths, targets, None)
        if trace := current_trace():
            trace.swept(
                root, grads, targets, lambda nodes: _propagate(root, seed, paths, nodes, None)
            )
            return grads
        if all_finite(grads.values()):
            return grads

    # A NaN may be 0 × ∞ in an entry that never reaches the output: sweep without those. A lifted
    # sweep always does, since the ∞ may only come with the next derivative.
    paths = paths or set(history(root))
    live = np.ones(seed.shape, bool) if isinstance(seed, Boxed) else seed != 0
    live = array(live, root.value.dtype)[()]
    share = masked_share(_propagate(root, live, paths, paths, None, reached_entries))
    masked = _propagate(root, seed, paths, paths, lift, share)
    grads = {
        node: masked[node] for node in (grads if targets is None else targets) if node in masked
    }
    if trace := current_trace():
        trace.swept(root, grads, targets, lambda nodes: masked)
        return grads
    ends = [node for node in grads if targets or not node.parents]
    if not all_finite(grads.values()) and (fault := find_fault(paths, ends, masked, share)):
        report(fault)
    return grads


def _propagate(
    root: Node,
    seed: Any,
    paths: Container[Node] | None,
    wanted: Container[Node] | None,
    lift: Lift | None,
    pull: Pull | None = None,
) -> Gradients:
    """Apply the chain rule within `paths`, newest node first: by then all its shares are in."""
    queue, waiting = [-root.order], {-root.order: root}
    sums: Gradients = {root: seed}
    reads: dict[Node, _Reads] = {}
    grads: Gradients = {}
    while queue:
        node = waiting.pop(heappop(queue))
        if reads and node in reads:
            reads.pop(node).scatter(node, sums)
        g = sums.pop(node)
        if (node.retains or type(g) is not ndarray) if wanted is None else node in wanted:
            grads[node] = g
        if not node.parents:
            continue
        primitive, params, out, args = node.primitive, node.params, node.value, node.args
        if lift:
            out, args = lift(node)
        for i, parent in enumerate(node.parents):
            if not (parent.tracked if paths is None else parent in paths):
                continue
            # A leaf has nothing to pass on, so it need not queue unless it has reads to gather.
            if (parent.parents or primitive is getitem) and (key := -parent.order) not in waiting:
                waiting[key] = parent
                heappush(queue, key)
            if primitive is getitem:
                held = reads.get(parent) or reads.setdefault(parent, _Reads())
                if held.add(g, params["index"]) > parent.value.size:
                    reads.pop(parent).scatter(parent, sums)
                continue
            if pull:
                share = pull(node, i, g, out, args)
            elif params:
                share = primitive.pull(i, g, out, args, params)
            else:
                share = primitive.rules[i](g, out, *args)  # the same, less one call
            value = node.args[i]
            if type(share) is not type(value) or (
                type(value) is not float64
                and (share.shape != value.shape or share.dtype is not value.dtype)
            ):
                share = _fit(share, value)
            sums[parent] = sums[parent] + share if parent in sums else share
    grads.update(sums)
    return grads


class _Reads:
    """Gradients for parts of one array, held back until they outweigh the array.

    Scattering each by itself would make a loop over an array's entries quadratic.
    """

    def __init__(self) -> None:
        self.pieces: list[Any] = []
        self.places: list[Index] = []
        self.size = 0

    def add(self, piece: Any, place: Index) -> int:
        self.pieces.append(piece)
        self.places.append(place)
        self.size += int(piece.size)
        return self.size

    def scatter(self, node: Node, sums: Gradients) -> None:
        share = scatter_add(*self.pieces, places=self.places, shape=node.value.shape)
        sums[node] = sums[node] + share if node in sums else share


def _fit(share: Any, value: Value) -> Any:
    """Give a share its input's shape and dtype."""
    share = unbroadcast(share, value.shape)
    if share.dtype != value.dtype:
        share = share.astype(value.dtype)
    return share[()] if type(share) is ndarray and not share.ndim else share
