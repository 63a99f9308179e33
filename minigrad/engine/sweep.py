"""Back-propagation: one pass over a graph, from the output to the inputs. It changes nothing."""

from collections.abc import Callable, Collection, Container, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy import float64, ndarray

from minigrad.engine.graph import Node, between, history
from minigrad.engine.masks import Pull, masked_share, reached_entries, rule_share
from minigrad.engine.nans import all_finite, find_fault, warn
from minigrad.engine.nested import Lift, Nested
from minigrad.engine.overflows import unfelt_overflows
from minigrad.engine.totals import Total
from minigrad.engine.values import Value
from minigrad.rules.indexing import getitem
from minigrad.rules.primitive import Boxed
from minigrad.rules.shapes import unbroadcast
from minigrad.tracing import array, current_trace

Gradients = dict[Node, Any]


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
    nested = Nested(root, paths, lift) if lift else None
    masks = _propagate(
        root, live, paths, paths, nested.plain_step if nested else None, reached_entries
    )
    overflows = set() if current_trace() else unfelt_overflows(root, paths)
    share = masked_share(masks, overflows, rule_share)
    if nested:
        masks |= {twin: masks[node] for node, twin in nested.twins.items()}
        pull = masked_share(masks, overflows, nested.pull)
        masked = _propagate(root, seed, paths, paths, nested.step, pull)
    else:
        masked = _propagate(root, seed, paths, paths, None, share)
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
    step: Callable[[Node], tuple[Node, Any, Sequence[Any]]] | None,
    pull: Pull | None = None,
) -> Gradients:
    """Apply the chain rule within `paths`, newest node first: by then all its shares are in."""
    queue, waiting = [-root.order], {-root.order: root}
    sums: Gradients = {root: seed}
    grads: Gradients = {}
    while queue:
        node = waiting.pop(heappop(queue))
        if type(g := sums.pop(node)) is Total:
            g = g.result()
        if (node.retains or type(g) is not ndarray) if wanted is None else node in wanted:
            grads[node] = g
        if not node.parents:
            continue
        primitive, params, out, args = node.primitive, node.params, node.value, node.args
        if step:
            node, out, args = step(node)
        for i, parent in enumerate(node.parents):
            if not (parent.tracked if paths is None else parent in paths):
                continue
            # A leaf has nothing to pass on, so it need not queue.
            if parent.parents and (key := -parent.order) not in waiting:
                waiting[key] = parent
                heappush(queue, key)
            value = node.args[i]
            if primitive is getitem:
                _total(sums, parent, value).add_part(g, params["index"])
                continue
            if pull:
                share = pull(node, i, g, out, args)
            elif params:
                share = primitive.pull(i, g, out, args, params)
            else:
                share = primitive.rules[i](g, out, *args)  # the same, less one call
            if type(share) is not type(value) or (
                type(value) is not float64
                and (share.shape != value.shape or share.dtype is not value.dtype)
            ):
                share = _fit(share, value)
            if parent not in sums:
                sums[parent] = share
            elif type(sums[parent]) is float64:
                sums[parent] = sums[parent] + share
            else:
                _total(sums, parent, value).add(share)
    for leaf, g in sums.items():
        grads[leaf] = g.result() if type(g) is Total else g
    return grads


def _total(sums: Gradients, node: Node, like: Value) -> Total:
    if type(total := sums.get(node)) is not Total:
        total = sums[node] = Total(like, total)
    return total


def _fit(share: Any, value: Value) -> Any:
    """Give a share its input's shape and dtype."""
    share = unbroadcast(share, value.shape)
    if share.dtype != value.dtype:
        share = share.astype(value.dtype)
    return share[()] if type(share) is ndarray and not share.ndim else share
