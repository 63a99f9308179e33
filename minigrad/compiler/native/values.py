"""A stand-in for an array that is not worked out until something needs it in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.core.primitive import Params, Primitive
from minigrad.rules.methods import Methods

Shape = tuple[int, ...]


class Unsupported(Exception):
    """NumPy has to do this."""


def is_supported(dtype: Any) -> bool:
    return dtype is not None and dtype.isnative and (dtype.kind in "bi" or dtype.char in "fd")


@dataclass(eq=False)
class Buffer:
    """Memory without gaps: an array of its own, if it has a `slot`, or else a part of the arena."""

    dtype: np.dtype[Any]
    size: int
    slot: int | None = None
    start: int | None = None  # in the arena, in bytes
    is_pinned: bool = False  # it shares its place with no other
    copy_of: "Buffer | None" = None  # whose place it takes if that is not read again

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


def strides_for(shape: Shape, order: Sequence[int]) -> Shape:
    """Return the strides, in entries, of an array whose axes lie in `order`, outermost first."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step * (shape[axis] > 1), step * shape[axis]
    return tuple(strides)


def order_of(strides: Sequence[int]) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]) or -math.inf)


class Value(Methods):
    """`op` is as in a kernel's `Node`. Every value of a tree has the shape of its root."""

    shape: Shape = ()
    dtype: Any = None
    buffer: Any = None  # these three are for a load
    offset, steps = 0, Shape()
    is_weak = False  # a Python number takes the dtype of what it meets

    def __init__(
        self, lower: Any, op: Any, args: Sequence["Value"], shape: Shape, dtype: Any
    ) -> None:
        self.lower, self.op, self.args, self.shape, self.dtype = lower, op, args, shape, dtype
        self.weight: int = 1 + sum(x.weight for x in args)
        self.number: Any = None

    def but(self, **changes: Any) -> "Value":
        vars(other := object.__new__(Value)).update(vars(self), **changes)
        return other

    def become(self, other: "Value") -> None:
        """Take another form of the same entries, for all who hold this value."""
        self.__dict__ = vars(other) | {"is_weak": self.is_weak}

    @property
    def strides(self) -> Shape:
        """To rules that mind the layout, every value lies in C order."""
        return tuple(n * self.dtype.itemsize for n in strides_for(self.shape, range(self.ndim)))

    @property
    def is_ready(self) -> bool:
        """Whether reading it takes no arithmetic."""
        return not self.args

    def walk(self, offsets: bool = True) -> Iterator["Value"]:
        yield self
        for x in self.args if offsets or self.op != "load" else ():
            yield from x.walk(offsets)

    def viewed(self, view: Callable[[Any], Any]) -> "Value":
        """Return what NumPy's `view` makes of this value, or raise Unsupported if that copies."""
        args = [x.viewed(view) for x in self.args]
        if self.op != "load" and args:
            return self.but(args=args, shape=args[0].shape)
        memory = np.empty(self.buffer.size if self.buffer else 1, np.int8)
        strides = self.steps if self.buffer else (0,) * self.ndim
        result = view(np.ndarray(self.shape, np.int8, memory, self.offset, strides))
        if type(result) is not np.ndarray or not np.may_share_memory(result, memory):
            raise Unsupported
        offset = result.__array_interface__["data"][0] - memory.__array_interface__["data"][0]
        strides = tuple(
            step * (n > 1) for step, n in zip(result.strides, result.shape, strict=True)
        )
        return self.but(args=args, shape=result.shape, offset=offset, steps=strides)

    def spread(self, shape: Shape) -> "Value":
        """Broadcast it."""
        if shape == self.shape:
            return self
        strides = (0,) * (len(shape) - self.ndim) + self.steps if self.buffer else ()
        return self.but(args=[x.spread(shape) for x in self.args], shape=shape, steps=strides)

    def plain(self) -> "Value":
        return self

    def apply(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        return self.lower(primitive, args, params)

    def apply_flat(self, primitive: Primitive, args: Sequence[Any]) -> Any:
        return self.lower(primitive, args, {})

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.lower(function, args, kwargs)

    def __and__(self, other: Any) -> Any:
        return np.bitwise_and(self, other)

    def __or__(self, other: Any) -> Any:
        return np.bitwise_or(self, other)

    def __invert__(self) -> Any:
        return np.invert(self)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise Unsupported

    __bool__ = __deepcopy__ = __array__


def view_of(x: Value, table: list[Any]) -> np.ndarray:
    """Return a load as an array, given what each slot holds. The first holds the arena."""
    memory = table[x.buffer.slot or 0]
    size, start = x.dtype.itemsize, x.buffer.start or 0
    strides = [stride * size for stride in x.steps]
    return np.ndarray(x.shape, x.dtype, memory.ravel("K"), start + x.offset * size, strides)
