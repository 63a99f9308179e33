"""What a derivation needs to know, and a gradient does not: how a reader would say a node came."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from minigrad.core.primitive import Params, Primitive
from minigrad.engine.graph import Constant, Node
from minigrad.engine.recording import open_pauses
from minigrad.engine.values import Value
from minigrad.engine.walks import maker_of

T = TypeVar("T")
# A constant remembers so little of its past, or a loop would never free its earlier values.
DEEPEST, LARGEST = 4, 4096


def unrecorded(
    primitive: Primitive, parents: Sequence[Node], args: Sequence[Value], params: Params, value: Any
) -> Constant:
    """Return the node of a result that no gradient flows to. `1 - y` still knows that it is so."""
    node = Constant(value, maker_of(primitive, parents))
    if len(parents) < 4 and value.size <= LARGEST and not open_pauses():
        depth = 1 + max(getattr(parent, "depth", DEEPEST) for parent in parents)
        if depth <= DEEPEST and all(getattr(arg, "size", 1) <= LARGEST for arg in args):
            node.reading, node.depth = Node(primitive, parents, args, params, value), depth
    return node


@cache
def caption(name: str) -> Primitive:
    """Return an op that only has a name."""
    return Primitive(lambda first, *_, **__: first, name=name, fused=True)


def read_as(out: T, name: str, *inputs: Any, **options: Any) -> T:
    """Say that `out`, however it was computed, is the function `name` of `inputs`."""
    result: Any = out
    if getattr(out, "requires_grad", False) and not result.stays_boxed:
        result.node.reading = result.apply(caption(name), inputs, options).node
    return out
