"""Which entries reach the output.

In `where(x > 0, sqrt(x), 0)`, an unselected entry has gradient 0 and may meet an infinite
slope. The product is NaN, though the entry plays no part. A zero gradient alone does not show that:
in `sqrt(x)**2` at 0 the NaN is real. So a mask of the entries in use is propagated like a gradient.
"""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.core.arrays import array, surely_all
from minigrad.core.kinds import Kind
from minigrad.engine.chain_rule import Pull
from minigrad.engine.graph import Node
from minigrad.rules.shapes import unbroadcast

_MIXING = Kind.MIX, Kind.MATMUL


def reached_entries(node: Node, i: int, mask: Any, out: Any, args: Sequence[Any]) -> Any:
    """Return 1 where input `i` feeds an output entry that `mask` marks, and 0 elsewhere."""
    primitive = node.primitive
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


def rule_share(node: Node, i: int, g: Any, out: Any, args: Sequence[Any]) -> Any:
    return node.primitive.pull(i, g, out, args, node.params)


def masked_share(masks: Mapping[Node, Any], overflows: Container[Node], pull: Pull) -> Pull:
    """Return a form of `pull` in which entries that do not reach the output do not count.

    Nor do the infinite entries of `overflows`, where their gradient is 0.
    """

    def share(node: Node, i: int, g: Any, out: Any, args: Sequence[Any]) -> Any:
        mask = masks[node]
        if node in overflows:
            mask = mask * ~(np.isinf(node.value) & (g == 0))

        def reached(j: int) -> Any:
            return reached_entries(node, j, mask, node.value, node.args) != 0

        if node.primitive.kind in _MIXING:
            # An operand's unused NaN would spoil the sums that make up the gradients.
            args = [
                arg if np.isfinite(arg).all() else _keep(arg, reached(j))
                for j, arg in enumerate(args)
            ]
        whole, used = pull(node, i, g, out, args), reached(i)
        return whole if surely_all(used) else np.where(used, whole, 0)

    return share


def _keep(arg: Any, used: Any) -> Any:
    """Zero the non-finite entries of `arg` that `used`, perhaps in broadcast form, leaves out."""
    return np.where((unbroadcast(used, np.shape(arg)) != 0) | np.isfinite(arg), arg, 0)
