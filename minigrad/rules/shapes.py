"""Ops that change an array's shape or dtype and leave its entries alone."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.rules.primitive import B, Primitive, Reach, implements

# The sweep sums a share down to its input's shape and casts it, which is all that these three need.
identity = Primitive("identity", lambda x: x, lambda g, out, x: g, reach=Reach.COPY)
cast = Primitive(
    "astype", lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g, reach=Reach.COPY
)
broadcast = Primitive("broadcast_to", np.broadcast_to, lambda g, out, x, shape: g, reach=Reach.VIEW)

reshaped = Primitive(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    reach=Reach.VIEW,
)
transposed = Primitive(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(sorted(range(len(axes)), key=axes.__getitem__)),
    reach=Reach.VIEW,
)


@implements(np.astype)
def astype(x: B, dtype: Any, copy: bool = False) -> B:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise TypeError(f"astype: minigrad works on real numbers, not {dtype}")
    return cast(x, dtype=wide_enough(dtype)) if copy or x.dtype != dtype else x


def wide_enough(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype == np.float16:
        raise TypeError("float16 is too narrow for gradients, whose sums go wrong: use float32")
    return dtype


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    return broadcast(array, shape=shape)


@implements(np.reshape)
def reshape(a: B, shape: Any, order: str = "C") -> B:
    if order == "F":
        return transpose(reshape(transpose(a), tuple(np.atleast_1d(shape)[::-1])))
    if order != "C":
        raise ValueError(f"reshape: order must be 'C' or 'F', not {order!r}")
    return reshaped(a, shape=shape)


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
    total = x.sum((*range(extra), *stretched))
    return total.reshape(shape) if stretched else total
