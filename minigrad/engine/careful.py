"""A sweep without the entries that never reach the output.

In `where(x > 0, sqrt(x), 0)`, an unselected entry has gradient 0 and may meet an infinite
slope. The product is NaN, though the entry plays no part. A zero gradient alone does not show that:
in `sqrt(x)**2` at 0 the NaN is real. So a mask of the entries in use is propagated like a gradient.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import array, plain, surely_all
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Boxed
from minigrad.engine.batches.batch import innermost
from minigrad.engine.chain_rule import Gradients, Twin, add_share, propagate
from minigrad.engine.graph import Node
from minigrad.engine.nans import Report, all_finite, find_fault
from minigrad.engine.overflows import unfelt_overflows
from minigrad.engine.totals import Total
from minigrad.engine.walks import ancestors, oldest_first
from minigrad.rules import shapes
from minigrad.rules.indexing import scatter_add
from minigrad.rules.joining import concatenated, stacked
from minigrad.rules.reductions import averaged, summed
from minigrad.rules.shapes import unbroadcast

# Boxes a node's saved output and inputs. The rules then record a graph of their own.
Lift = Callable[[Node], tuple[Any, Sequence[Any]]]
_MIXING = Kind.MIX, Kind.MATMUL
_COMPUTING = Kind.MAP, *_MIXING, Kind.MATRIX, Kind.OPAQUE
_KEEPING = {
    *(shapes.identity, shapes.copied, shapes.convert, shapes.broadcast, shapes.transposed),
    *(shapes.reshaped, shapes.raveled, summed, averaged, concatenated, stacked, scatter_add),
}
_ALL: Any = object()  # the mask of a node whose entries are all in use, as those of most are


def careful_sweep(
    root: Node,
    seed: Any,
    wanted: Iterable[Node],
    paths: set[Node] | None,
    report: Report,
    lift: Lift | None = None,
    twin: Twin | None = None,
) -> Gradients:
    """Return the `wanted` gradients, and report a fault. With no `paths`, only one in a leaf."""
    nodes = paths or set(ancestors(root))

    def share(node: Node, i: int, g: Any, lift: Lift | None = None) -> Any:
        out, args = lift(node) if lift else (node.value, node.args)
        if (mask := masks[node]) is _ALL:
            if _uses_all(node) and node not in overflows:
                return node.primitive.pull(i, g, out, args, node.params)
            mask = _ones(node)
        if node in overflows:  # its infinite entries do not count where their gradient is 0
            mask = mask * ~(np.isinf(node.value) & (g == 0))
        if node.primitive.kind in _MIXING:  # an unused NaN would spoil the sums in the rule
            args = [_without_unused(arg, node, j, mask) for j, arg in enumerate(args)]
        whole = node.primitive.pull(i, g, out, args, node.params)
        used = _reached(node, i, mask) != 0
        return whole if surely_all(used) else np.where(used, whole, 0)

    masks = _masks(root, _ALL if isinstance(innermost(seed), Boxed) else seed != 0, nodes, twin)
    # A lifted sweep comes here even if all is well, and need not look for overflows at first.
    overflows = set() if lift else unfelt_overflows(root, nodes)
    while True:
        inner, leaves = propagate(root, seed, nodes, nodes, partial(share, lift=lift), twin)
        masked = inner | leaves
        grads = {node: masked[node] for node in wanted if node in masked}
        ends = [node for node in grads if paths or not node.parents]
        is_fine = all_finite(*(plain(grads[node]) for node in ends))
        if is_fine or not lift or overflows or not (overflows := unfelt_overflows(root, nodes)):
            break
    if not is_fine and (fault := find_fault(nodes, ends, masked, share)):
        report(fault)
    return grads


def _masks(root: Node, live: Any, nodes: set[Node], twin: Twin | None) -> Gradients:
    """Return for each node an array that is 0 at the entries that never reach `root`, or _ALL."""
    masks = {root: live if live is _ALL else array(live, root.value.dtype)[()]}
    for node in reversed(oldest_first(nodes)):
        if not node.parents or (mask := masks.get(node)) is None:
            continue
        mask = mask.result() if type(mask) is Total else mask
        step = twin(node) if twin else node
        mask = masks[node] = masks[step] = _ALL if mask is _ALL or surely_all(mask) else mask
        for i, parent in enumerate(step.parents):
            if parent.parents and parent in nodes and (total := masks.get(parent)) is not _ALL:
                if mask is _ALL and _uses_all(step):
                    masks[parent] = _ALL
                else:
                    marks = _ones(node) if mask is _ALL else mask
                    masks[parent] = add_share(total, step, i, marks, _reached)
    return masks


def _uses_all(node: Node) -> bool:
    """Tell whether each entry of each input feeds some entry of the output."""
    op = node.primitive
    return (op.kind in _COMPUTING or op in _KEEPING) and node.value.size > 0


def _ones(node: Node) -> Any:
    return np.ones(node.value.shape, node.value.dtype)[()]


def _reached(node: Node, i: int, mask: Any) -> Any:
    """Return 1 where input `i` feeds an output entry that `mask` marks, and 0 elsewhere."""
    primitive, out, args = node.primitive, node.value, node.args
    if primitive.kind is Kind.MAP:
        reached = mask != 0
    elif primitive.kind is Kind.OPAQUE or (primitive.kind in _MIXING and surely_all(mask)):
        reached = np.broadcast_to(np.any(mask), np.shape(args[i]))
    elif primitive.kind is Kind.MATRIX:
        stack = max(map(np.ndim, args)) - 2
        used = np.any(mask, tuple(range(stack, np.ndim(mask))))[..., None, None]
        reached = used & np.ones(np.shape(args[i]), bool)
    elif primitive.kind in _MIXING:
        # A NaN survives any arithmetic, so on harmless inputs it marks what it was mixed into.
        ones = [np.ones(np.shape(arg), np.result_type(arg)) for arg in args]
        dye = np.where(mask, np.nan, 0)
        reached = np.isnan(primitive.pull(i, dye, np.ones(out.shape, out.dtype), ones, node.params))
    else:
        reached = primitive.pull(i, mask, out, args, node.params) != 0
    return array(reached, float)


def _without_unused(arg: Any, node: Node, i: int, mask: Any) -> Any:
    """Zero the non-finite entries of `arg`, input `i`, that feed nothing that `mask` marks."""
    if (finite := np.isfinite(arg)).all():
        return arg
    return np.where((unbroadcast(_reached(node, i, mask), np.shape(arg)) != 0) | finite, arg, 0)
