"""Norms of vectors and matrices. At zero they have no slope, and take 0."""

from typing import Any

import numpy as np

from minigrad.rules.primitive import Primitive, Reach, implements, plain
from minigrad.rules.reductions import Axis, axes_of, unreduce, with_dims
from minigrad.rules.selection import ratio
from minigrad.rules.shapes import floats
from minigrad.rules.spectral import svdvals
from minigrad.tracing import atomic


def _unit(x: Any, axis: Axis) -> Any:
    """Return a power of two near the largest entry. In that unit, no power of `x` overflows."""
    largest = np.max(abs(x), axis, keepdims=True, initial=0)
    return np.ldexp(x.dtype.type(0.5), np.frexp(largest)[1])


@atomic
def _length(x: Any, axis: Axis, keepdims: bool) -> Any:
    unit = _unit(x, axis)
    root = np.sqrt(np.sum((x / unit) ** 2, axis, keepdims=keepdims))
    return root * unit.reshape(root.shape)


length = Primitive(
    "norm",
    _length,
    lambda g, out, x, axis, keepdims: unreduce(g, x, axis) * ratio(x, unreduce(out, x, axis)),
    reach=Reach.MIX,
)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = floats(x)
    if isinstance(ord, str):
        raise ValueError(f"norm: {ord!r} is no order for vectors")
    if ord == 2:
        return length(x, axis=axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis, x.dtype, keepdims=keepdims)
    if ord in (1, np.inf, -np.inf):
        total: Any = np.sum if ord == 1 else np.max if ord > 0 else np.min
        return total(abs(x), axis, keepdims=keepdims)
    unit = _unit(plain(x), axis)
    powers = np.sum(abs(x / unit) ** ord, axis, keepdims=keepdims)
    root = np.where(powers == 0, 0, np.where(powers == 0, 1, powers) ** (1 / ord))
    return root * unit.reshape(root.shape)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    x, axes = floats(x), axes_of(x, axis)
    if (ord is None and axis is None) or len(axes) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2 or ord not in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError(f"norm: {ord!r} is no order for {len(axes)} axes")
    if ord in (None, "fro"):
        return length(x, axis=axes, keepdims=keepdims)
    m = np.moveaxis(x, axes, (-2, -1))
    sizes = svdvals(m) if ord in ("nuc", 2, -2) else abs(m).sum(-2 if abs(ord) == 1 else -1)
    result = sizes.sum(-1) if ord == "nuc" else sizes.max(-1) if ord > 0 else sizes.min(-1)
    return with_dims(result, x, axes) if keepdims else result


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
