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
from minigrad.engine.chain_rule import Gradients, Pull, Twin, propagate
from minigrad.engine.graph import Node
from minigrad.engine.nans import Report, all_finite, find_fault
from minigrad.engine.overflows import unfelt_overflows
from minigrad.engine.walks import ancestors
from minigrad.rules.shapes import unbroadcast

# Boxes a node's saved output and inputs. The rules then record a graph of their own.
Lift = Callable[[Node], tuple[Any, Sequence[Any]]]
_MIXING = Kind.MIX, Kind.MATMUL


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

    def everywhere(seed: Any, pull: Pull) -> Gradients:
        inner, leaves = propagate(root, seed, nodes, nodes, pull, twin)
        return inner | leaves

    def share(node: Node, i: int, g: Any, lift: Lift | None = None) -> Any:
        mask = masks[node]
        if node in overflows:  # its infinite entries do not count where their gradient is 0
            mask = mask * ~(np.isinf(node.value) & (g == 0))
        out, args = lift(node) if lift else (node.value, node.args)
        if node.primitive.kind in _MIXING:  # an unused NaN would spoil the sums in the rule
            args = [_without_unused(arg, node, j, mask) for j, arg in enumerate(args)]
        whole = node.primitive.pull(i, g, out, args, node.params)
        used = _reached(node, i, mask) != 0
        return whole if surely_all(used) else np.where(used, whole, 0)

    live = np.ones(seed.shape, bool) if isinstance(seed, Boxed) else seed != 0
    masks = everywhere(array(live, root.value.dtype)[()], _reached)
    if twin:
        masks |= {twin(node): mask for node, mask in masks.items() if node.parents}
    overflows = unfelt_overflows(root, nodes)
    masked = everywhere(seed, partial(share, lift=lift))
    grads = {node: masked[node] for node in wanted if node in masked}
    ends = [node for node in grads if paths or not node.parents]
    is_fine = all_finite(*(plain(grads[node]) for node in ends))
    if not is_fine and (fault := find_fault(nodes, ends, masked, share)):
        report(fault)
    return grads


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
