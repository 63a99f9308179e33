"""Norms of vectors and matrices. At zero they have no slope, and take 0."""

from typing import Any

import numpy as np

from minigrad.core.arrays import plain, surely_all
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.complexes import is_complex, side_by_side
from minigrad.rules.reductions import Axis, axes_of, unreduce, with_dims
from minigrad.rules.selection import is_normal, ratio
from minigrad.rules.shapes import floats, steady_sum
from minigrad.rules.spectral import svdvals


def unit_of(x: Any, axis: Axis, p: float) -> Any:
    """Return the magnitude that rules a p-norm. In that unit, no power of `x` overflows."""
    extreme: Any = np.max if p > 0 else np.min
    unit = extreme(abs(x), axis, keepdims=True, initial=0 if p > 0 else np.inf)
    if p == 2:  # a power of two divides exactly
        return np.ldexp(x.dtype.type(0.5), np.frexp(unit)[1])
    return np.where((unit == 0) | ~np.isfinite(unit), 1, unit)


def _p_norm(x: Any, axis: Axis, keepdims: bool, p: float = 2) -> Any:
    unit = unit_of(x, axis, p)
    with np.errstate(divide="ignore", over="ignore"):  # such terms are ∞, or 0 under a negative p
        powers = (x / unit) ** 2 if p == 2 else abs(x / unit) ** p
    total = steady_sum(powers, axis, keepdims)
    return (np.sqrt(total) if p == 2 else total ** (1 / p)) * unit.reshape(total.shape)


def _p_norm_rule(g: Any, out: Any, x: Any, axis: Axis, keepdims: bool, p: float = 2) -> Any:
    given = x
    if p > 2:  # from the powers, since they would amplify the rounding of `out`
        x = x / unit_of(plain(x), axis, p)
        powers = x ** (p - 1) if p % 2 == 0 else np.sign(x) * abs(x) ** (p - 1)
        total = steady_sum(powers * x, axis, keepdims=True)
        return unreduce(g, x, axis) * ratio(powers, total ** (1 - 1 / p))
    if not surely_all(is_normal(out)):  # it is out of range, but its slope need not be
        x = x / unit_of(plain(x), axis, p)
        out = vector_norm(x, axis=axis, keepdims=True, ord=p)
    slope = ratio(x, unreduce(out, x, axis))
    if p < 2:
        is_flat = (given == 0) | (unreduce(out, x, axis) == 0)
        size = abs(np.where(is_flat, 1, slope))
        size = np.where(size < np.finfo(x.dtype).tiny, 0, size)  # a root would show its lost digits
        slope = np.where(is_flat, 0, np.sign(given) * size ** (p - 1))
    return unreduce(g, x, axis) * slope


length: Primitive = Primitive(_p_norm, _p_norm_rule, kind=Kind.MIX, name="norm")
p_norm: Primitive = Primitive(_p_norm, _p_norm_rule, kind=Kind.MIX, name="norm")


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = floats(x)
    if isinstance(ord, str):
        raise ValueError(f"norm: {ord!r} is no order for vectors")
    if ord == 2:
        return length(side_by_side(x, axis), axis=axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis, np.finfo(x.dtype).dtype, keepdims=keepdims)
    if ord in (1, np.inf, -np.inf):
        total: Any = np.sum if ord == 1 else np.max if ord > 0 else np.min
        return total(abs(x), axis, keepdims=keepdims)
    return p_norm(abs(x) if is_complex(x) else x, axis=axis, keepdims=keepdims, p=float(ord))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    x, axes = floats(x), axes_of(x, axis)
    if (ord is None and axis is None) or len(axes) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2 or ord not in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError(f"norm: {ord!r} is no order for {len(axes)} axes")
    if ord in (None, "fro"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    m = np.moveaxis(x, axes, (-2, -1))
    sizes = svdvals(m) if ord in ("nuc", 2, -2) else abs(m).sum(-2 if abs(ord) == 1 else -1)
    result = sizes.sum(-1) if ord == "nuc" else sizes.max(-1) if ord > 0 else sizes.min(-1)
    return with_dims(result, x, axes) if keepdims else result


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    if p not in (None, 2, -2):
        return norm(x, p, (-2, -1)) * norm(np.linalg.inv(x), p, (-2, -1))
    s = svdvals(x)
    return s.min(-1) / s.max(-1) if p == -2 else s.max(-1) / s.min(-1)
