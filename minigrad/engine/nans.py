"""Finding a NaN or an infinity in a gradient, and telling the user where it came from."""

import cmath
from collections.abc import Callable, Iterable
from functools import partial
from math import isfinite
from typing import Any

import numpy as np
from numpy import float32, float64, ndarray

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, StandIn
from minigrad.engine.chain_rule import Gradients, Pull
from minigrad.engine.graph import LITERAL, Node, name_of
from minigrad.engine.walks import ancestors, oldest_first

Report = Callable[[str], None]


@partial(Primitive, kind=Kind.CHECK)
def all_finite(*values: Any) -> bool:
    """Tell quickly whether all is well. Entries too large to square are a false alarm."""
    for x in values:
        if type(x) is ndarray:
            x = x if x.ndim == 1 else x.ravel("K")
            x = x.dot(x)  # quicker than np.isfinite, and allocates nothing
        if not cmath.isfinite(x):
            return False
    return True


def seem_finite(values: Iterable[Any]) -> bool:
    """Do the same for those that are no stand-ins."""
    for x in values:
        is_number = type(x) is float64 or type(x) is float32
        if not (isfinite(x) if is_number else isinstance(x, StandIn) or all_finite(x)):
            return False
    return True


def has_nan(x: Any) -> bool:
    return bool(np.isnan(x).any())


def find_fault(
    nodes: Iterable[Node], ends: list[Node], grads: Gradients, share: Pull
) -> str | None:
    """Say which op is to blame if the gradient at one of `ends` is not finite."""
    spoiled = {node for node in ends if not np.isfinite(grads[node]).all()}
    if not spoiled:
        return None
    is_nan = any(has_nan(grads[node]) for node in spoiled)
    # Follow the non-finite gradients up from those ends, to the ops where they began.
    began = []
    for node in oldest_first(nodes):
        inputs = [i for i, parent in enumerate(node.parents) if parent in spoiled]
        if not inputs or node not in grads:  # a cusp under a square is no step of its own
            continue
        g = plain(grads[node])
        if not (finite := np.isfinite(g).all()):
            spoiled.add(node)
        for i in () if node.primitive.kind is Kind.VIEW or has_nan(g) else inputs:
            result = share(node, i, g)
            if has_nan(result):
                began.append((True, node.order, node, np.isnan(result)))
            elif finite and np.isinf(result).any():  # ∞ − ∞ may follow
                began.append((False, node.order, node, np.isinf(result)))
    if began:
        *_, node, where = max(began, key=lambda found: found[:2])
        cause = _describe(*_first_made(node, where))
    else:
        cause = "the seed is not finite, or a sum of gradients has overflowed"
    return f"a gradient is {'NaN' if is_nan else 'infinite'}: {cause}"


def _first_made(node: Node, where: Any) -> tuple[Node, Any]:
    """If `node` was handed a NaN by the forward pass, go back to the op that made that one."""
    while True:
        for parent, arg in zip(node.parents, node.args, strict=True):
            if parent.parents not in ((), (LITERAL,)) and has_nan(_at(arg, node, where)):
                node, where = parent, np.isnan(arg)
                break
        else:
            return node, where


def _at(arg: Any, node: Node, where: Any) -> Any:
    """Return the entry of `arg` behind the first one marked in `where`, or all if ops mix them."""
    if node.primitive.kind is not Kind.MAP:
        return arg
    return np.broadcast_to(arg, np.shape(where)).flat[np.argmax(where)]


def _describe(node: Node, where: Any) -> str:
    inputs = ", ".join(_show(_at(arg, node, where)) for arg in node.args)
    text = f"it began in {node.primitive.name}({inputs})"
    if node.primitive.kind is Kind.MAP and np.size(where) > 1:
        text += f", at index {np.argwhere(where)[0].tolist()}"
    near = [node, *(parent for x in ancestors(node) for parent in x.parents)]
    name = next(filter(None, map(name_of, near)), None)
    return f"{text}; the nearest named tensor is {name!r}" if name else text


def _show(x: Any) -> str:
    if np.size(x) <= 6:
        return np.array2string(np.asarray(x), precision=6, separator=", ").replace("\n", "")
    bad = np.argwhere(~np.isfinite(x))
    note = f" with {x[tuple(bad[0])]} at {bad[0].tolist()}" if len(bad) else ""
    return f"an array of shape {x.shape}{note}"
