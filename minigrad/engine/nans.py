"""Finding a NaN in a gradient, and telling the user where it came from."""

import inspect
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.engine.graph import Node, edges, name_of
from minigrad.rules.operators import plain
from minigrad.rules.primitive import Boxed, Reach


def any_nan(values: Iterable[Any]) -> bool:
    for x in values:
        if type(x) is np.ndarray:
            x = x.ravel("K")
            x = x.dot(x)  # NaN only if an entry is; quicker than np.isnan, and allocates nothing
        elif isinstance(x, Boxed):
            x = np.max(plain(x), initial=0)
        if math.isnan(x):
            return True
    return False


def has_nan(x: Any) -> bool:
    return any_nan([x])


def warn_about_nan(
    nodes: Sequence[Node],
    ends: Sequence[Node],
    grads: Mapping[Node, Any],
    share: Callable[..., Any],
) -> None:
    """Warn if the gradient at one of `ends` holds a NaN, naming the op that made it."""
    spoiled = {node for node in ends if has_nan(grads[node])}
    if not spoiled:
        return
    # Follow the non-finite gradients up from those ends, to the ops where they began.
    began = []
    for node, i, parent in edges(nodes[::-1]):
        if parent not in spoiled:
            continue
        g = plain(grads[node])
        if not np.isfinite(g).all():
            spoiled.add(node)
        if node.primitive.reach is not Reach.VIEW and not has_nan(g):
            result = share(node, i, g, node.value, node.args)
            if has_nan(result):
                began.append((True, node.order, node, np.isnan(result)))
            elif np.isfinite(g).all() and np.isinf(result).any():  # ∞ − ∞ may follow, in a sum
                began.append((False, node.order, node, np.isinf(result)))
    if began:
        *_, node, where = max(began, key=lambda found: found[:2])
        cause = _describe(*_first_made(node, where))
    else:
        cause = "the seed is not finite"
    warnings.warn(f"a gradient is NaN: {cause}", RuntimeWarning, stacklevel=_user_level())


def _first_made(node: Node, where: Any) -> tuple[Node, Any]:
    """If `node` was handed a NaN by the forward pass, go back to the op that made that one."""
    while True:
        for parent, arg in zip(node.parents, node.args, strict=True):
            if parent.parents and has_nan(_at(arg, node, where)):
                node, where = parent, np.isnan(arg)
                break
        else:
            return node, where


def _at(arg: Any, node: Node, where: Any) -> Any:
    """Return the entry of `arg` behind the first one marked in `where`, or all if ops mix them."""
    if node.primitive.reach is not Reach.ENTRYWISE:
        return arg
    return np.broadcast_to(arg, np.shape(where)).flat[np.argmax(where)]


def _describe(node: Node, where: Any) -> str:
    inputs = ", ".join(_show(_at(arg, node, where)) for arg in node.args)
    text = f"it began in {node.primitive.name}({inputs})"
    if node.primitive.reach is Reach.ENTRYWISE and np.size(where) > 1:
        text += f", at index {np.argwhere(where)[0].tolist()}"
    queue, seen = deque([node]), {node}
    while queue:
        near = queue.popleft()
        if name := name_of(near):
            return f"{text}; the nearest named tensor is {name!r}"
        queue.extend(parent for parent in near.parents if parent not in seen)
        seen.update(near.parents)
    return text


def _show(x: Any) -> str:
    if np.size(x) <= 6:
        return np.array2string(np.asarray(x), precision=6, separator=", ").replace("\n", "")
    bad = np.argwhere(~np.isfinite(x))
    note = f" with {x[tuple(bad[0])]} at {bad[0].tolist()}" if len(bad) else ""
    return f"an array of shape {x.shape}{note}"


def _user_level() -> int:
    """Return the `stacklevel` that makes the caller's warning point at the user's code."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith(("minigrad.", "numpy.")):
        frame, level = frame.f_back, level + 1
    return level
