"""Ops that change an array's shape or dtype and leave its entries alone."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.core.arrays import as_array, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import B, Boxed, Primitive, implements

LONG = 4096  # terms; added one by one in float32, more than these lose a fifth digit

# The sweep sums a share down to its input's shape and casts it, which is all that these four need.
identity = Primitive(lambda x: x, lambda g, out, x: g, kind=Kind.COPY, name="identity")
copied = Primitive(
    lambda x, order: x.copy(order), lambda g, out, x, order: g, kind=Kind.COPY, name="copy"
)
# NumPy's own result, with the derivative of ours, which differs from it only by rounding.
valued = Primitive(
    lambda x, value: value, lambda g, out, x, value: g, None, kind=Kind.MAP, name="rounded"
)
convert = Primitive(
    lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g, kind=Kind.COPY, name="astype"
)
broadcast = Primitive(np.broadcast_to, lambda g, out, x, shape: g, kind=Kind.VIEW)

reshaped = Primitive(
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    kind=Kind.VIEW,
    name="reshape",
)
# Unlike a reshape, it is a view only of contiguous memory.
raveled = Primitive(
    lambda x, order: x.ravel(order),
    lambda g, out, x, order: g.reshape(x.shape),
    kind=Kind.VIEW,
    name="ravel",
)
transposed = Primitive(
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(sorted(range(len(axes)), key=axes.__getitem__)),
    kind=Kind.VIEW,
    name="transpose",
)


def astype(x: B, dtype: Any, copy: bool = False) -> B:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc":
        raise TypeError(f"astype: minigrad works on numbers, not {dtype}")
    return convert(x, dtype=wide_enough(dtype)) if copy or x.dtype != dtype else x


implements(np.astype)(partial(astype, copy=True))


def floats(x: Any) -> Any:
    """Return `x` as an array of floats, real or complex. Integers become float64."""
    x = as_array(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def doubles(x: Any) -> Any:
    """Return `x` as an array of float64, or of complex128 if it is complex."""
    x = as_array(x)
    return astype(x, np.complex128 if x.dtype.kind == "c" else np.float64)


@implements(np.copy)
def copy(a: B, order: str = "K") -> B:
    if not a.shape and isinstance(a, Boxed) and getattr(a, "source", None):
        return reshaped(copied(reshaped(a, shape=1), order=order), shape=())  # stays an array
    return copied(a, order=order)


def wide_enough(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.char == "e":
        raise TypeError("float16 is too narrow for gradients, whose sums go wrong: use float32")
    return dtype


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    return broadcast(array, shape=shape)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    arrays = [as_array(a) for a in args]
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else broadcast(a, shape=shape) for a in arrays)


@implements(np.reshape)
def reshape(a: B, shape: Any, order: str = "C") -> B:
    if order == "F":
        return transpose(reshape(transpose(a), tuple(np.atleast_1d(shape)[::-1])))
    if order != "C":
        raise ValueError(f"reshape: order must be 'C' or 'F', not {order!r}")
    return reshaped(a, shape=plain(shape))


@implements(np.ravel)
def ravel(a: B, order: str = "C") -> B:
    if order == "K":  # a ufunc lays its result out in that order, also where `a` is broadcast
        if getattr(a, "stays_boxed", False):
            raise TypeError("a batch does not know how each sample would lie in memory")
        return ravel(transpose(a, np.argsort(np.isnan(plain(a)).strides, stable=True)[::-1]))
    if order not in ("C", "F"):
        raise ValueError(f"ravel: order must be 'C', 'F' or 'K', not {order!r}")
    return raveled(transpose(a) if order == "F" else a, order="C")


@implements(np.squeeze)
def squeeze(a: B, axis: Any = None) -> B:
    shape = np.squeeze(hollow(a), axis).shape
    return a if a.shape == shape else reshaped(a, shape=shape)


def hollow(a: Any) -> Any:
    """Return an array of the shape of `a` that takes no memory, to ask NumPy about shapes."""
    return np.broadcast_to(np.zeros((), a.dtype), a.shape)


@implements(np.transpose)
def transpose(a: B, axes: Any = None) -> B:
    axes = range(a.ndim)[::-1] if axes is None else axes
    return transposed(a, axes=normalize_axis_tuple(axes, a.ndim, "transpose"))


@implements(np.swapaxes)
def swapaxes(a: B, axis1: int, axis2: int) -> B:
    axes = list(range(a.ndim))
    i, j = (normalize_axis_index(axis, a.ndim, "swapaxes") for axis in (axis1, axis2))
    axes[i], axes[j] = j, i
    return transposed(a, axes=tuple(axes))


def unbroadcast(x: Any, shape: tuple[int, ...]) -> Any:
    """Sum `x` down to `shape`: an entry that broadcasting repeated gets the total of its copies."""
    if x.shape == shape:
        return x
    extra = x.ndim - len(shape)
    stretched = [extra + i for i, n in enumerate(shape) if n == 1]
    total = steady_sum(x, (*range(extra), *stretched))
    return total.reshape(shape) if stretched else total


def steady_sum(x: Any, axis: Any, keepdims: bool = False) -> Any:
    """Return a sum that does not drift. NumPy adds pairwise only along contiguous memory."""
    axes = range(x.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
    if x.size <= LONG or x.dtype.char not in "fF" or math.prod(x.shape[i] for i in axes) <= LONG:
        return x.sum(axis, keepdims=keepdims)
    return x.sum(axis, np.promote_types(x.dtype, float), keepdims=keepdims).astype(x.dtype)
