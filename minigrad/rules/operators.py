"""An array's operators and methods, written in terms of primitives."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from minigrad.rules import activations, arithmetic, elementary, reductions, selection, shapes
from minigrad.rules.arithmetic import add, divide, multiply, power, remainder, subtract
from minigrad.rules.indexing import getitem, own_index
from minigrad.rules.primitive import Boxed, Primitive, plain
from minigrad.rules.products import matmul
from minigrad.rules.reductions import Axis

T = TypeVar("T", bound=Boxed)


def _flat_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the method that is NumPy's `function` with the array as its first argument."""

    def method(self: Any, *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    method.__name__, method.__doc__ = function.__name__, f"Do as `np.{function.__name__}` does."
    return method


class _Method(Protocol):
    def __get__(self, array: T, owner: Any = None) -> Callable[..., T]: ...


def _method(function: Callable[..., Any]) -> _Method:
    """Do the same for a function whose result is boxed."""
    return _flat_method(function)


class Operators(Boxed):
    """Makes a boxed value look like an ndarray, given its `_apply`, `_plain`, shape and dtype."""

    __slots__ = ()
    __hash__ = object.__hash__
    __pandas_priority__ = 5000  # above DataFrame's, so that `series * t` comes here

    def _binary(self, primitive: Primitive, left: Any, right: Any) -> Self:
        return self._apply(primitive, (left, right), {})

    @property
    def size(self) -> int:
        return reductions.count(self, None)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        return getitem(self, index=own_index(index))

    def __add__(self, other: Any) -> Self:
        return self._binary(add, self, other)

    def __radd__(self, other: Any) -> Self:
        return self._binary(add, other, self)

    def __sub__(self, other: Any) -> Self:
        return self._binary(subtract, self, other)

    def __rsub__(self, other: Any) -> Self:
        return self._binary(subtract, other, self)

    def __mul__(self, other: Any) -> Self:
        return self._binary(multiply, self, other)

    def __rmul__(self, other: Any) -> Self:
        return self._binary(multiply, other, self)

    def __truediv__(self, other: Any) -> Self:
        return self._binary(divide, self, other)

    def __rtruediv__(self, other: Any) -> Self:
        return self._binary(divide, other, self)

    def __pow__(self, other: Any) -> Self:
        return self._binary(power, self, other)

    def __rpow__(self, other: Any) -> Self:
        return self._binary(power, other, self)

    def __mod__(self, other: Any) -> Self:
        return self._binary(remainder, self, other)

    def __rmod__(self, other: Any) -> Self:
        return self._binary(remainder, other, self)

    def __floordiv__(self, other: Any) -> Any:
        return self._plain() // plain(other)

    def __rfloordiv__(self, other: Any) -> Any:
        return plain(other) // self._plain()

    def __divmod__(self, other: Any) -> tuple[Any, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Self]:
        return other // self, other % self

    def __matmul__(self, other: Any) -> Self:
        return self._apply(matmul, (self, other), {})

    def __rmatmul__(self, other: Any) -> Self:
        return self._apply(matmul, (other, self), {})

    def __neg__(self) -> Self:
        return arithmetic.negative(self)

    def __pos__(self) -> Self:
        return arithmetic.positive(self)

    def __abs__(self) -> Self:
        return elementary.absolute(self)

    def __bool__(self) -> bool:
        return bool(self._plain())

    def __contains__(self, other: Any) -> bool:
        return bool(np.any(self == other))

    def __eq__(self, other: object) -> Any:
        return self._plain() == plain(other)

    def __ne__(self, other: object) -> Any:
        return self._plain() != plain(other)

    def __lt__(self, other: Any) -> Any:
        return self._plain() < plain(other)

    def __le__(self, other: Any) -> Any:
        return self._plain() <= plain(other)

    def __gt__(self, other: Any) -> Any:
        return self._plain() > plain(other)

    def __ge__(self, other: Any) -> Any:
        return self._plain() >= plain(other)

    argmax, argmin = _flat_method(np.argmax), _flat_method(np.argmin)
    argsort, nonzero = _flat_method(np.argsort), _flat_method(np.nonzero)
    any, all, round = _flat_method(np.any), _flat_method(np.all), _flat_method(np.round)

    def exp(self) -> Self:
        return elementary.exp(self)

    def log(self) -> Self:
        return elementary.log(self)

    def sqrt(self) -> Self:
        return elementary.sqrt(self)

    def abs(self) -> Self:
        return elementary.absolute(self)

    def sin(self) -> Self:
        return elementary.sin(self)

    def cos(self) -> Self:
        return elementary.cos(self)

    def tanh(self) -> Self:
        return elementary.tanh(self)

    def sigmoid(self) -> Self:
        return activations.sigmoid(self)

    def relu(self) -> Self:
        return activations.relu(self)

    def softplus(self) -> Self:
        return activations.softplus(self)

    def maximum(self, other: Any) -> Self:
        return selection.maximum(self, other)

    def minimum(self, other: Any) -> Self:
        return selection.minimum(self, other)

    def softmax(self, axis: Axis = -1) -> Self:
        return activations.softmax(self, axis)

    def log_softmax(self, axis: Axis = -1) -> Self:
        return activations.log_softmax(self, axis)

    def logsumexp(self, axis: Axis = None, keepdims: bool = False) -> Self:
        return activations.logsumexp(self, axis, keepdims)

    sum = _method(np.sum)
    prod = _method(np.prod)
    mean = _method(np.mean)
    var = _method(np.var)
    std = _method(np.std)
    max = _method(np.max)
    min = _method(np.min)
    cumsum = _method(np.cumsum)
    cumprod = _method(np.cumprod)
    trace = _method(np.trace)
    dot = _method(np.dot)
    clip = _method(selection.clip)
    copy = _method(np.copy)
    conj = _method(np.conj)
    ravel = _method(np.ravel)
    squeeze = _method(np.squeeze)
    swapaxes = _method(np.swapaxes)
    diagonal = _method(np.diagonal)
    repeat = _method(np.repeat)
    take = _method(np.take)

    def flatten(self, order: str = "C") -> Self:
        return shapes.identity(shapes.ravel(self, order))

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        return shapes.astype(self, dtype, copy)

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Self:
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def real(self) -> Self:
        return self

    @property
    def T(self) -> Self:
        return shapes.transpose(self)

    @property
    def mT(self) -> Self:
        return shapes.swapaxes(self, -1, -2)
