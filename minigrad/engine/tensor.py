"""The tensor: the user's handle on a node of the graph.

Its bases bring the operators, the array methods, and writes. Only writes need `source`, `views`
and the lines about a VIEW, which make `t[0] = x` show in the views of `t`, as it does in NumPy.
"""

import threading
from collections.abc import Sequence
from typing import Any, Never

import numpy as np
from numpy import float64

from minigrad.alerts import warn
from minigrad.core.arrays import array, as_array, holds_boxed, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Boxed, Params, Primitive
from minigrad.core.shared import shared
from minigrad.engine.dispatch import blame, dispatch
from minigrad.engine.graph import LITERAL, Constant, Node
from minigrad.engine.leaf import Leaf
from minigrad.engine.nans import Report
from minigrad.engine.readings import unrecorded
from minigrad.engine.recording import is_recording, open_pauses
from minigrad.engine.running import refuse_if_differentiated
from minigrad.engine.sweep import sweep
from minigrad.engine.updates import Updates
from minigrad.engine.values import enter, operand, require_real, seal
from minigrad.habits import unexpected
from minigrad.rules.complexes import flows_through

_NUMBERS = {float, int, bool}  # stay as they are, so that float32 stays float32
_VIEW, _new, _fill = Kind.VIEW, object.__new__, Node.__init__
_accumulating = threading.Lock()


class Tensor(Updates):
    """An array that records what is computed from it, so that `backward` can find gradients.

    >>> w = Tensor([1.0, 2.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> w.grad
    array([2., 4.])
    """

    __slots__ = ()

    def __init__(
        self,
        data: Any,
        requires_grad: bool = False,
        name: str | None = None,
        dtype: Any = None,
        **others: Never,
    ) -> None:
        if others:
            raise unexpected("Tensor", others)
        self.node, self.source, self.views = Leaf(enter(data, dtype), tracked=False), None, None
        self.requires_grad = requires_grad
        self.name = name

    def apply(self, primitive: Primitive, args: Sequence[Any], params: Params) -> "Tensor":
        """Compute a primitive on the values of `args`, and record that in a new node."""
        result = _new(Tensor)
        result.source = result.views = None
        if params and primitive.kind is _VIEW and self.lends_pieces(result, primitive, params):
            return result
        parents, values, tracked = [], [], False
        for arg in args:
            if isinstance(arg, Tensor):
                node = arg.node
                values.append(node.value if node.loan is None else node.current())
                if node.tracked:
                    tracked = True
                elif not isinstance(node, Constant):
                    node = Constant(node.value, leaf=node)  # even if the leaf is tracked later
                parents.append(node)
            elif (is_number := arg.__class__ in _NUMBERS) or not isinstance(arg, Boxed):
                if not is_number and holds_boxed(arg):  # as in `t * [a, b]`
                    return primitive(*(as_array(x) if x is arg else x for x in args), **params)  # type: ignore[no-any-return]
                values.append(arg if is_number else operand(arg, args))
                parents.append(LITERAL)
            else:  # a batch of `vmap`, which comes back here with all its samples
                return arg.apply(primitive, args, params)  # type: ignore[return-value]
        args = tuple(values)
        try:
            value = primitive.evaluate(args, params)
        except (IndexError, ValueError, TypeError) as error:
            raise blame(primitive, error, args) from error
        is_view = params and primitive.kind is _VIEW and self.is_shared(value, primitive, params)
        if type(value) is not float64:  # such a scalar is a float, and read-only, already
            value = seal(value)
            tracked = tracked and (value.dtype.kind == "f" or flows_through(primitive, value))
        if tracked and (not open_pauses() or is_recording()):
            node = result.node = _new(Node)  # `Node(...)` takes half as long again
            _fill(node, primitive, tuple(parents), args, params, value)
        else:
            result.node = unrecorded(primitive, parents, args, params, value)
        if is_view:
            result.become_view(self, primitive, params)
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, args, kwargs, is_tracked)

    def backward(self, seed: Any = None, **others: Never) -> None:
        """Add the gradient of this tensor to the `.grad` of each tensor that it came from.

        An array needs a `seed` of its own shape; the gradient is then that of `sum(seed * self)`.
        """
        if others:
            raise unexpected("backward", others)
        backward(self, seed, warn)

    @property
    def grad(self) -> Any:
        """The gradient that `backward` has left here, as a NumPy value, or None before that."""
        node = self.node
        if self.shape and not node.retains and node.parents:
            raise RuntimeError(
                "the gradient of an intermediate array is not kept: "
                "call .retain_grad() on it before backward()"
            )
        if isinstance(node.grad, np.ndarray) and not node.grad_is_private:
            node.grad, node.grad_is_private = array(node.grad), True
        return node.grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is None or grad is not self.node.grad:  # `t.grad *= 2` has already done its work
            self.node.set_grad(None if grad is None else self.conformed(grad, "the gradient"))

    def detach(self) -> "Tensor":
        """Return a tensor of the same value that no gradient flows through."""
        return handle(Leaf(self.plain(), tracked=False))


def backward(tensor: Tensor, seed: Any, report: Report) -> None:
    """Do `tensor.backward(seed)`, and `report` a gradient that is not finite."""
    root = tensor.node
    if not root.tracked:
        raise RuntimeError(
            "backward() has nothing to differentiate: this tensor was computed under no_grad, "
            "or from no tensor with requires_grad=True"
        )
    refuse_if_differentiated((tensor, seed), "backward()", "use mg.grad here too")
    require_real(root.value)
    if seed is not None:
        seed = tensor.conformed(plain(seed), "the seed")
    elif root.value.size == 1:
        seed = np.ones_like(root.value) if root.value.ndim else root.value.dtype.type(1)
    else:
        raise ValueError(
            f"backward() needs a single number, but this tensor has shape {tensor.shape}: "
            "reduce it with .sum() or .mean(), or pass a seed of that shape"
        )
    grads = sweep(root, seed, None, None, report)
    with _accumulating:
        for node, grad in grads.items():
            node.receive(grad)
        shared().passes += 1  # see `Leaf.has_grad_to_apply`


def handle(node: Node) -> Tensor:
    """Return a tensor for an existing node."""
    tensor = _new(Tensor)
    tensor.node, tensor.source, tensor.views = node, None, None
    return tensor


def is_tracked(x: Any) -> bool:
    """Tell whether an op on `x` would be recorded now."""
    return isinstance(x, Tensor) and x.node.tracked and is_recording()
