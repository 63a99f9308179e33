"""An array's operators and methods, written in terms of primitives."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Self, cast

import numpy as np

from minigrad.rules import (
    activations,
    arithmetic,
    elementary,
    products,
    reductions,
    selection,
    shapes,
)
from minigrad.rules.arithmetic import add, divide, multiply, power, subtract
from minigrad.rules.indexing import getitem, own_index
from minigrad.rules.primitive import Boxed, Primitive
from minigrad.rules.products import matmul
from minigrad.rules.reductions import Axis


class Operators(Boxed):
    """Makes a boxed value look like an ndarray, given its `_apply`, `_plain`, shape and dtype."""

    __slots__ = ()
    __hash__ = object.__hash__
    __pandas_priority__ = 5000  # above DataFrame's, so that `series * t` comes here

    def _plain(self) -> Any:
        """Return the value, for results that have no slope, such as comparisons."""
        raise NotImplementedError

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

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return self._plain().argmax(axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return self._plain().argmin(axis, keepdims=keepdims)

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Any:
        return self._plain().any(axis, keepdims=keepdims)

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Any:
        return self._plain().all(axis, keepdims=keepdims)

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

    def sum(self, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Self:
        return reductions.sum_(self, axis, dtype, keepdims=keepdims)

    def mean(self, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Self:
        return reductions.mean(self, axis, dtype, keepdims=keepdims)

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Self:
        return reductions.max_(self, axis, keepdims=keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Self:
        return reductions.min_(self, axis, keepdims=keepdims)

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        return shapes.astype(self, dtype, copy)

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Self:
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        return shapes.swapaxes(self, axis1, axis2)

    def dot(self, other: Any) -> Self:
        return cast(Self, products.dot(self, other))

    @property
    def T(self) -> Self:
        return shapes.transpose(self)

    @property
    def mT(self) -> Self:
        return shapes.swapaxes(self, -1, -2)


def plain(x: Any) -> Any:
    """Return `x` with every boxed value in it, also in lists and tuples, replaced by its value."""
    if isinstance(x, Operators):
        return x._plain()
    if isinstance(x, tuple | list | deque):
        return (tuple if isinstance(x, tuple) else list)(map(plain, x))
    return x
