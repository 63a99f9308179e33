"""Back-propagation: one pass over a graph, from the output to the inputs. It changes nothing."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from minigrad.engine.graph import Node, between, history
from minigrad.engine.masks import masked_share, reached_entries
from minigrad.engine.nans import has_nan, warn_about_nan
from minigrad.engine.values import Value
from minigrad.rules.indexing import getitem, scatter_add
from minigrad.rules.primitive import Primitive

Gradients = dict[Node, Any]
# Boxes a node's saved output and inputs. The rules then record a graph of their own.
Lift = Callable[[Node], tuple[Any, Sequence[Any]]]
Pull = Callable[[Node, int, Any, Any, Sequence[Any]], Any]


def sweep(
    root: Node, seed: Any, targets: Sequence[Node] | None = None, lift: Lift | None = None
) -> Gradients:
    """Return the gradient of `sum(seed * root)` at each target that `root` depends on.

    Without `targets`, those are the leaves, the scalars and the arrays that retain their gradient.
    """
    if targets is None:
        nodes = history(root)
        wanted = {node for node in nodes if node.retains or type(node.value) is not np.ndarray}
    else:
        nodes, wanted = between(root, targets), set(targets)
    with np.errstate(all="ignore"):  # a NaN gets a better warning below
        grads = _propagate(nodes, seed, wanted, lift)
        if not any(map(has_nan, grads.values())):
            return grads

        # The NaN may be 0 × ∞ in an entry that never reaches the output. Sweep again without those.
        everything = set(nodes)
        live = np.asarray(seed != 0, root.value.dtype)[()]
        masks = _propagate(nodes, live, everything, None, reached_entries)
        shares = masked_share(masks)
        grads = _propagate(nodes, seed, everything, lift, shares)
        ends = [node for node in nodes if (node in wanted if targets else not node.parents)]
        warn_about_nan(nodes, ends, grads, shares)
        return {node: grad for node, grad in grads.items() if node in wanted}


def _propagate(
    nodes: list[Node], seed: Any, wanted: Container[Node], lift: Lift | None, pull: Pull | None = None
) -> Gradients:
    """Apply the chain rule along `nodes`, which start at the root."""
    pending: Gradients = dict.fromkeys(nodes)  # the sum of the shares that have arrived so far
    reads: dict[Node, list[tuple[Any, Any]]] = {}
    grads: Gradients = {}
    if nodes:
        pending[nodes[0]] = seed
    for node in nodes:
        g = pending.pop(node)
        if reads and node in reads:
            pieces, places = zip(*reads.pop(node), strict=True)
            scattered = scatter_add(*pieces, places=places, shape=node.value.shape)
            g = scattered if g is None else g + scattered
        if node in wanted:
            grads[node] = g
        if not node.parents:
            continue
        primitive = node.primitive
        out, args = lift(node) if lift else (node.value, node.args)
        for i, parent in enumerate(node.parents):
            if parent not in pending:
                continue
            if primitive is getitem:
                # Scattering each read by itself would make a loop over an array quadratic.
                reads.setdefault(parent, []).append((g, node.params["index"]))
                continue
            share = pull(node, i, g, out, args) if pull else primitive.pull(i, g, out, args, node.params)
            value = node.args[i]
            if type(share) is not type(value) or type(value) is np.ndarray:
                share = _fit(share, value, primitive)
            total = pending[parent]
            pending[parent] = share if total is None else total + share
    return grads


def _fit(share: Any, value: Value, primitive: Primitive) -> Any:
    """Give a share its input's shape and dtype: an entry that was broadcast gets the sum."""
    shape = value.shape
    if share.shape != shape:
        extra = share.ndim - len(shape)
        axes = (*range(extra), *(extra + i for i, n in enumerate(shape) if n == 1))
        share = share.sum(axes).reshape(shape)
    if share.dtype != value.dtype:
        share = share.astype(value.dtype)
    return share if shape or type(share) is not np.ndarray else share[()]
