"""The tensor: the user's handle on a node of the graph."""

import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self, cast

import numpy as np

from minigrad.engine.assignment import Patchwork, note_view, refresh_views
from minigrad.engine.conversions import Conversions
from minigrad.engine.dispatch import dispatch
from minigrad.engine.graph import LITERAL, Constant, Node, maker_of, tick
from minigrad.engine.leaf import PASSES, Leaf
from minigrad.engine.nans import warn
from minigrad.engine.recording import Recording, is_recording, open_pauses
from minigrad.engine.running import differentiating
from minigrad.engine.sweep import sweep
from minigrad.engine.values import Value, enter, seal
from minigrad.migration.formats import opened, stamped
from minigrad.rules.indexing import getitem, own_index
from minigrad.rules.primitive import Params, Primitive, Reach, as_array, plain
from minigrad.rules.shapes import convert, identity, wide_enough
from minigrad.tracing import NUMBERS, array, current_trace

_NO_PARAMS: Params = {}
_accumulating = threading.Lock()


class Tensor(Conversions):
    """An array that records what is computed from it, so that `backward` can find gradients.

    >>> w = Tensor([1.0, 2.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> w.grad
    array([2., 4.])
    """

    __slots__ = ("__weakref__", "_source", "_views")

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: Any = None
    ) -> None:
        self.node = Leaf(enter(data, dtype), tracked=False)
        self.requires_grad = requires_grad
        self.name = name

    # Recording. An op's result is a plain Tensor, also when the operands are Parameters.

    def _apply(self, primitive: Primitive, args: Sequence[Any], params: Params) -> "Tensor":
        parents, values, tracked = [], [], False
        for arg in args:
            if isinstance(arg, Tensor):
                node = arg.node
                values.append(node.value if node.loan is None else node.current())
                if node.tracked:
                    tracked = True
                elif type(node) is not Constant:
                    node = Constant(node.value, leaf=node)  # stays so if the leaf is unfrozen
                parents.append(node)
            else:
                values.append(arg if type(arg) in NUMBERS else enter(arg))
                parents.append(LITERAL)
        try:
            value = primitive.forward(*values, **params) if params else primitive.forward(*values)
        except (IndexError, ValueError, TypeError) as error:
            raise primitive.blame(error, values) from error
        value = seal(value)
        if tracked and (not open_pauses() or is_recording()) and value.dtype.kind == "f":
            result = handle(Node(primitive, tuple(parents), tuple(values), params, value))
        else:
            result = handle(Constant(value, maker_of(primitive, parents)))
        if params and primitive.reach is Reach.VIEW and _shares_memory(value, values[0]):
            note_view(result, args[0], primitive, params)
        return result

    def _binary(self, primitive: Primitive, left: Any, right: Any) -> Any:
        """Do as `_apply` does, in a fraction of the time, for tracked tensors and numbers."""
        if type(left) in NUMBERS:
            a, x = LITERAL, left
        elif isinstance(left, Tensor) and (a := left.node).tracked and a.loan is None:
            x = a.value
        else:
            return self._apply(primitive, (left, right), _NO_PARAMS)
        if type(right) in NUMBERS:
            b, y = LITERAL, right
        elif isinstance(right, Tensor) and (b := right.node).tracked and b.loan is None:
            y = b.value
        else:
            return self._apply(primitive, (left, right), _NO_PARAMS)
        try:
            value = seal(primitive.forward(x, y))
        except ValueError as error:
            raise primitive.blame(error, (x, y)) from error
        if open_pauses() and not is_recording():
            return handle(Constant(value, primitive))
        return handle(Node(primitive, (a, b), (x, y), _NO_PARAMS, value))

    def backward(self, seed: Any = None) -> None:
        """Add the gradient of this tensor to the `.grad` of each tensor that it came from.

        An array needs a `seed` of its own shape; the gradient is then that of `sum(seed * self)`.
        """
        self._backward(seed, warn)

    def _backward(self, seed: Any, report: Callable[[str], None]) -> None:
        root = self.node
        if not root.tracked:
            raise RuntimeError(
                "backward() has nothing to differentiate: this tensor was computed under no_grad, "
                "or from no tensor with requires_grad=True"
            )
        if differentiating(root) or (seed is not None and _is_differentiated(seed)):
            raise TypeError(
                "backward() leaves plain numbers in .grad, which would lose the derivative that a "
                "transform is taking: use mg.grad here too, or .detach() the transform's argument"
            )
        if seed is not None:
            seed = self._like_self(plain(seed), "the seed")
        elif root.value.size == 1:
            seed = np.ones_like(root.value) if root.value.ndim else root.value.dtype.type(1)
        else:
            raise ValueError(
                f"backward() needs a single number, but this tensor has shape {self.shape}: "
                "reduce it with .sum() or .mean(), or pass a seed of that shape"
            )
        grads = sweep(root, seed, None, None, report)
        with _accumulating:
            for node, grad in grads.items():
                node.receive(grad)
            PASSES.latest = tick()

    # Gradients.

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this tensor. Assign to it to freeze or unfreeze a leaf."""
        return self.node.tracked

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        if not isinstance(tracked, bool | np.bool_):
            raise TypeError(f"requires_grad must be True or False, not {tracked!r}")
        if tracked != self.node.tracked:
            leaf = self._leaf("change requires_grad of")
            if wide_enough(leaf.current().dtype).kind != "f":
                leaf.assign(seal(leaf.value.astype(np.float64)))
            leaf.tracked, leaf.trainable = bool(tracked), True

    @property
    def grad(self) -> Any:
        """The gradient that `backward` has left here, as a NumPy value, or None before that."""
        node = self.node
        if node.parents and self.shape and not node.retains:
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
            self.node.set_grad(None if grad is None else self._like_self(grad, "the gradient"))

    def retain_grad(self) -> Self:
        """Keep this intermediate array's gradient in later backward passes. Returns the tensor."""
        if not self.node.tracked:
            raise RuntimeError("retain_grad(): no gradient flows to this tensor")
        self.node.retains = True
        return self

    def detach(self) -> "Tensor":
        """Return a tensor of the same value that no gradient flows through."""
        return handle(Leaf(self._plain(), tracked=False))

    # Values.

    @property
    def data(self) -> Any:
        """The value, as NumPy. A leaf's may be written to; a computed tensor's is read-only."""
        node = self.node
        if isinstance(node, Leaf):
            return node.lend()
        return node.value.view() if self.shape else node.value

    @data.setter
    def data(self, data: Any) -> None:
        if _is_differentiated(data):
            raise TypeError(
                "assigning to .data would lose the derivative that a transform is taking: compute "
                "with the new value itself, or assign its .data if no derivative should flow"
            )
        value = self._like_self(plain(data), "the new value")
        self._leaf("assign to the data of").assign(value)

    shape = cast(tuple[int, ...], property(operator.attrgetter("node.shape")))
    dtype = cast(np.dtype[Any], property(operator.attrgetter("node.dtype")))

    def _plain(self) -> Value:
        return self.node.current()

    def _leaf(self, action: str) -> Leaf:
        node = self.node
        if node.parents:
            raise RuntimeError(
                f"cannot {action} a tensor that {node.primitive.name} computed inside a graph: "
                "only a leaf can change. Use .detach() for a tensor outside the graph."
            )
        if not isinstance(node, Leaf):
            node = self.node = Leaf(node.value, False, node.name)
        return node

    def _like_self(self, data: Any, what: str) -> Value:
        value = enter(data)
        if value.shape != self.shape:
            raise ValueError(f"{what} has shape {value.shape}, but the tensor has {self.shape}")
        if not np.can_cast(value.dtype, self.dtype, "same_kind"):
            raise TypeError(f"{what} is {value.dtype}, but the tensor holds {self.dtype}")
        return seal(value.astype(self.dtype, copy=False))

    # Names.

    @property
    def name(self) -> str | None:
        return self.node.name

    @name.setter
    def name(self, name: str | None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"a name must be text, not {name!r}")
        self.node.name = name

    def named(self, name: str) -> Self:
        """Name this tensor, for pictures and messages, and return it."""
        self.name = name
        return self

    # Assignment.

    def __getitem__(self, index: Any) -> "Tensor":
        params, node = {"index": own_index(index)}, self.node
        if type(node) is Patchwork and node.is_open and (found := node.read(params["index"])):
            part, is_view = found
            if is_view:
                note_view(part, self, getitem, params)
            return cast(Tensor, part)
        return self._apply(getitem, (self,), params)

    def __setitem__(self, index: Any, value: Any) -> None:
        if hasattr(self, "_source"):
            raise RuntimeError(
                "this tensor is a slice or reshape of another, which would not get the write. "
                "Index once, as in t[0, 1] = v for t[0][1] = v, or assign into a .copy()."
            )
        index, value = own_index(index), as_array(value)
        if self._is_weight():
            _refuse_while_recording("`p[i] = x`", "p.data[i] = x", "p = p.copy()")
        elif self.dtype.kind != "f" and is_tracked(value):
            raise TypeError(f"a tensor of {self.dtype} cannot hold tracked numbers: make it float")
        is_plain = isinstance(self.node, Leaf) and not is_tracked(value) and not current_trace()
        if is_plain or self._is_weight():
            data = self.data if self.shape else np.array(self.data)
            data[index] = enter(plain(value))
            if not self.shape:
                self.data = data
        else:
            piece = self._apply(convert, (value,), {"dtype": self.dtype})
            if not (isinstance(patchwork := self.node, Patchwork) and patchwork.is_open):
                with Recording(True):
                    patchwork = Patchwork(identity(self), self.name)
            patchwork.write(index, piece)
            self.node = patchwork
        refresh_views(self)

    def _is_weight(self) -> bool:
        return isinstance(self.node, Leaf) and self.node.trainable

    def _update(self, operation: Callable[[Self, Any], Self], symbol: str, other: Any) -> Self:
        if not self._is_weight():
            return operation(self, other)
        _refuse_while_recording(f"`{symbol}=`", f"p.data {symbol}= x", f"p = p {symbol} x")
        self.data = operation(self, other)
        return self

    def __iadd__(self, other: Any) -> Self:
        return self._update(operator.add, "+", other)

    def __isub__(self, other: Any) -> Self:
        return self._update(operator.sub, "-", other)

    def __imul__(self, other: Any) -> Self:
        return self._update(operator.mul, "*", other)

    def __itruediv__(self, other: Any) -> Self:
        return self._update(operator.truediv, "/", other)

    def __ipow__(self, other: Any) -> Self:
        return self._update(operator.pow, "**", other)

    def __imod__(self, other: Any) -> Self:
        return self._update(operator.mod, "%", other)

    def __imatmul__(self, other: Any) -> Self:
        return self._update(operator.matmul, "@", other)

    # NumPy and pickle.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if method == "at" and ufunc is not np.add and isinstance(args[0], Tensor):
            raise TypeError(f"np.{ufunc.__name__}.at cannot write into a tensor")
        return dispatch(function, args, kwargs, is_tracked)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, args, kwargs, is_tracked)

    def __getstate__(self) -> dict[str, Any]:
        if self.node.parents:
            raise TypeError(
                "a tensor inside a graph cannot be copied or pickled: use .detach() or .data"
            )
        attributes = getattr(self, "__dict__", None)  # of a subclass
        return stamped(self._leaf("copy").stored() | {"attributes": attributes})

    def __setstate__(self, state: Any) -> None:
        self.node = leaf = object.__new__(Leaf)
        leaf.restore(state := opened(type(self), state))
        if attributes := state.get("attributes"):
            vars(self).update(attributes)


def _is_differentiated(x: Any) -> bool:
    return isinstance(x, Tensor) and differentiating(x.node) is not None


def _shares_memory(value: Value, base: Value) -> bool:
    return isinstance(value, np.ndarray) and np.may_share_memory(value, base)


def _refuse_while_recording(change: str, update: str, fresh: str) -> None:
    if is_recording():
        raise RuntimeError(
            f"{change} would change a trainable tensor while recording. To update it, use "
            f"`with mg.no_grad():` or `{update}`; for a new one, `{fresh}`."
        )


def handle(node: Node) -> Tensor:
    """Return a tensor for an existing node."""
    tensor = object.__new__(Tensor)
    tensor.node = node
    return tensor


def is_tracked(x: Any) -> bool:
    """Tell whether an op on `x` would be recorded now."""
    return isinstance(x, Tensor) and x.node.tracked and is_recording()


def scalar(value: Any, name: str | None = None) -> Tensor:
    """Return a float64 number that requires a gradient.

    >>> x = scalar(2.0, "x")
    >>> (x * x * x).backward()
    >>> print(x.grad)
    12.0
    """
    tensor = Tensor(value, requires_grad=True, name=name, dtype=np.float64)
    if tensor.shape:
        raise ValueError(
            f"scalar() takes one number, not shape {tensor.shape}: "
            "use Tensor(data, requires_grad=True)"
        )
    return tensor
