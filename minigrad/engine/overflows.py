"""Overflows that the output does not feel, as in `1 / (1 + exp(-x))` at −800.

The gradient there is 0 and the slope ∞, whose product is NaN. If the ∞ only stands for a large
number, the product is 0. The test is to compute again with the largest float in its place.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from minigrad.core.arrays import surely_all
from minigrad.engine.graph import Node
from minigrad.engine.walks import oldest_first


def unfelt_overflows(root: Node, nodes: Iterable[Node]) -> set[Node]:
    """Return the nodes whose infinities are overflows, or none if one of those shows in `root`.

    A pole is no overflow: `1 / (1 / x)` has the slope 1 at 0.
    """
    capped: dict[Node, Any] = {}
    for node in oldest_first(nodes):
        has_infinity = node.parents and surely_all(np.isinf(node.value).any())
        if not has_infinity and capped.keys().isdisjoint(node.parents):
            continue
        value, faults = _computed_again(node, capped)
        if np.any(abs(value - node.value) > _rounding(node.value)):
            return set()
        is_overflow = faults == {"overflow"} or not (faults or np.isinf(value).any())
        if has_infinity and is_overflow and not any(map(_is_subnormal, node.args)):
            capped[node] = _capped(value)
    return set() if root in capped else set(capped)


def _computed_again(node: Node, capped: dict[Node, Any]) -> tuple[Any, set[str]]:
    faults: set[str] = set()
    args = [capped.get(x, _capped(arg)) for x, arg in zip(node.parents, node.args, strict=True)]
    with np.errstate(over="call", divide="call", call=lambda fault, flag: faults.add(fault)):
        return node.primitive.forward(*args, **node.params), faults


def _capped(x: Any) -> Any:
    return np.nan_to_num(x, nan=np.nan) if np.isinf(x).any() else x


def _rounding(x: Any) -> Any:
    return np.finfo(x.dtype).eps * (1 + abs(x))


def _is_subnormal(x: Any) -> bool:
    """Tell whether an entry is so near 0 that its reciprocal is as good as a pole."""
    x = np.asarray(x)
    return x.dtype.kind in "fc" and bool(np.any((x != 0) & (abs(x) < np.finfo(x.dtype).tiny)))
