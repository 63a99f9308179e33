"""An array's operators, written in terms of primitives. All stand-ins have them."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.primitive import Boxed, Params, Primitive, StandIn
from minigrad.rules import arithmetic
from minigrad.rules.division import remainder
from minigrad.rules.elementary import absolute
from minigrad.rules.indexing import getitem, own_index
from minigrad.rules.products import matmul
from minigrad.rules.sparse import is_sparse, times_sparse
from minigrad.rules.special import array_namespace

T = TypeVar("T")
NO_PARAMS: Params = {}


class Method(Protocol):
    """A method whose result is of its owner's type."""

    def __get__(self, array: T, owner: Any = None) -> Callable[..., T]: ...


def binary(op: Primitive) -> tuple[Method, Method]:
    """Return an operator and its reflection."""
    return (
        lambda self, other: self.apply(op, (self, other), NO_PARAMS),
        lambda self, other: self.apply(op, (other, self), NO_PARAMS),
    )


def unary(op: Primitive) -> Method:
    return lambda self: self.apply(op, (self,), NO_PARAMS)


def flat(ufunc: np.ufunc, forward: Callable[..., Any]) -> tuple[Any, Any]:
    """Do as `binary` does for an op that has no slope."""
    op = Primitive(ufunc, forward=forward)
    return (
        lambda self, other: self.apply_flat(op, (self, other)),
        lambda self, other: self.apply_flat(op, (other, self)),
    )


class Operators(StandIn):
    __slots__ = ()
    __hash__ = object.__hash__
    __array_namespace__ = array_namespace

    def apply_flat(self, primitive: Primitive, args: Sequence[Any]) -> Any:
        return primitive(*plain(args))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        owner: Any = self
        for part in (index := own_index(index)):
            owner = part if isinstance(part, Boxed) else owner  # only a batch stays boxed
        result: Self = owner.apply(getitem, (self,), {"index": index})
        return result

    def __contains__(self, other: Any) -> bool:
        return bool(np.any(self == other))

    __add__, __radd__ = binary(arithmetic.add)
    __sub__, __rsub__ = binary(arithmetic.subtract)
    __mul__, __rmul__ = binary(arithmetic.multiply)
    __truediv__, __rtruediv__ = binary(arithmetic.divide)
    __pow__, __rpow__ = binary(arithmetic.power)
    __mod__, __rmod__ = binary(remainder)
    __neg__, __pos__ = unary(arithmetic.negative), unary(arithmetic.positive)
    __abs__ = unary(absolute)
    __floordiv__, __rfloordiv__ = flat(np.floor_divide, operator.floordiv)
    __eq__, __ne__ = flat(np.equal, operator.eq)[0], flat(np.not_equal, operator.ne)[0]
    __lt__, __gt__ = flat(np.less, operator.lt)[0], flat(np.greater, operator.gt)[0]
    __le__, __ge__ = flat(np.less_equal, operator.le)[0], flat(np.greater_equal, operator.ge)[0]

    def __matmul__(self, other: Any) -> Self:
        if is_sparse(other):
            return cast(Self, times_sparse(self, other, is_left=False))
        return self.apply(matmul, (self, other), NO_PARAMS)

    def __rmatmul__(self, other: Any) -> Self:
        if is_sparse(other):
            return cast(Self, times_sparse(self, other, is_left=True))
        return self.apply(matmul, (other, self), NO_PARAMS)

    def __divmod__(self, other: Any) -> tuple[Any, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Self]:
        return other // self, other % self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.__array_function__(function, (), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError
