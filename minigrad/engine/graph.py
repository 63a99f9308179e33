"""The record of a computation. Nodes point only to their parents, so a graph frees itself."""

from collections.abc import Sequence
from itertools import count
from operator import attrgetter
from typing import Any

from minigrad.core.primitive import Params, Primitive
from minigrad.engine.collector import NODES, Allowance
from minigrad.engine.values import Value

tick = count().__next__


class Node:
    """One application of a primitive: `value = primitive(*args, **params)`.

    `parents[i]` is where `args[i]` came from. `order` grows with time, so a node always comes
    after its parents. Except in a `Leaf`, only `name`, `grad` and `retains` ever change.
    """

    __slots__ = (
        *("primitive", "parents", "args", "params", "value", "order"),
        *("name", "retains", "grad", "grad_is_private", "reading", "_allowance"),
    )

    reading: "Node"  # if it is set, how a derivation says that the value came
    tracked = True  # whether gradients flow here
    loan: Any = None  # in a leaf, the copy that `.data` lent out, which the user may write to
    shape: Any = property(attrgetter("value.shape"))
    dtype: Any = property(attrgetter("value.dtype"))

    def __init__(
        self,
        primitive: Primitive,
        parents: Sequence["Node"],
        args: Sequence[Value],
        params: Params,
        value: Value,
    ) -> None:
        self.primitive = primitive
        self.parents = parents
        self.args = args
        self.params = params
        self.value = value
        self.order = order = tick()
        if not order % NODES:  # only for speed: keeps Python's cycle collector off large graphs
            self._allowance = Allowance()
        self.name: str | None = None
        self.grad: Any = None
        self.retains = False

    def current(self) -> Value:
        """Return the value that an op would use now."""
        return self.value

    def set_grad(self, grad: Value | None) -> None:
        # It may share memory with other gradients. A user who reads it gets a private copy.
        self.grad, self.grad_is_private = grad, False

    def receive(self, grad: Value) -> None:
        """Add one backward pass's gradient."""
        self.grad, self.grad_is_private = grad if self.grad is None else self.grad + grad, False


class Constant(Node):
    """A value that no gradient flows to: an unrecorded result, or an untracked leaf's value."""

    __slots__ = ("depth", "leaf")

    tracked = False
    parents = ()

    def __init__(self, value: Value, maker: Any = None, leaf: Node | None = None) -> None:
        self.value = value
        self.primitive = maker  # the op that computed the entries, if one did
        self.leaf, self.depth = leaf, 0
        self.name = self.grad = None


# The parent of every argument that was a plain number or array.
LITERAL: Node = Constant(None)


def name_of(node: Node) -> str | None:
    """Return the name that the user gave to a node's tensor."""
    return (node.leaf or node).name if isinstance(node, Constant) else node.name
