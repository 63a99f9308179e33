"""Sums, means and extremes along axes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.core.arrays import as_array
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.layouts import ordered_like
from minigrad.rules.shapes import astype, floats

Axis = int | tuple[int, ...] | None


def axes_of(x: Any, axis: Axis) -> tuple[int, ...]:
    """Return the axes of `x` that `axis` stands for, counted from 0."""
    return (
        tuple(range(x.ndim)) if axis is None or not x.ndim else normalize_axis_tuple(axis, x.ndim)
    )


def unreduce(reduced: Any, x: Any, axis: Axis) -> Any:
    """Give a reduction of `x` the lost axes back, so that it broadcasts against `x`."""
    if axis is None:
        return reduced
    axes = axes_of(x, axis)
    return reduced.reshape([1 if i in axes else n for i, n in enumerate(x.shape)])


def with_dims(reduced: Any, x: Any, axis: Axis) -> Any:
    """Return a reduction of `x` in the shape that `keepdims=True` gives."""
    return unreduce(reduced, x, axes_of(x, axis))


def lined_up(x: Any, axis: Axis) -> Any:
    """Return `x` with the axes to reduce merged into one, which comes last."""
    axes = axes_of(x, axis)
    others = [i for i in range(x.ndim) if i not in axes]
    return x.transpose((*others, *axes)).reshape([*(x.shape[i] for i in others), count(x, axis)])


def count(x: Any, axis: Axis) -> int:
    """Return how many entries of `x` go into each entry of a reduction."""
    return math.prod(x.shape[i] for i in axes_of(x, axis))


def _spread(g: Any, out: Any, x: Any, axis: Axis, keepdims: bool) -> Any:
    if issubclass(type(g), np.generic) and x.size < 4096:  # quicker than broadcasting
        return np.array(g).repeat(x.size).reshape(x.shape)
    return np.broadcast_to(unreduce(g, x, axis), x.shape)


def _spread_evenly(g: Any, out: Any, x: Any, axis: Axis, keepdims: bool) -> Any:
    return _spread(g / count(x, axis), out, x, axis, keepdims)


def _share_among_ties(g: Any, out: Any, x: Any, axis: Axis, keepdims: bool) -> Any:
    winners = ((x == unreduce(out, x, axis)) | np.isnan(x)).astype(x.dtype)  # a NaN always wins
    return winners * (unreduce(g, x, axis) / winners.sum(axis, keepdims=True))


summed = Primitive(np.add.reduce, _spread, kind=Kind.REDUCE, name="sum")
averaged = Primitive(np.mean, _spread_evenly, kind=Kind.REDUCE)
largest = Primitive(np.maximum.reduce, _share_among_ties, kind=Kind.REDUCE, name="max")
smallest = Primitive(np.minimum.reduce, _share_among_ties, kind=Kind.REDUCE, name="min")


def reduce(
    op: Callable[..., Any],
    neutral: float | None,
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """Apply a reduction with NumPy's options. `neutral` is an entry that changes no result."""
    a = a if dtype is None else astype(a, dtype)
    if where is not True:
        if neutral is None and initial is None:
            raise ValueError("a maximum or minimum with where= needs initial=")
        a = np.where(np.broadcast_to(where, a.shape), a, initial if neutral is None else neutral)
    if initial is None:
        return op(a, axis=axis, keepdims=keepdims)
    rows = lined_up(a, axis)
    first = np.broadcast_to(astype(as_array(initial), a.dtype), (*rows.shape[:-1], 1))
    result = op(np.concatenate([first, rows], -1), axis=-1, keepdims=False)
    result = ordered_like(with_dims(result, a, axis), a)
    return result if keepdims else result.squeeze(axes_of(a, axis))[()]


sum_ = implements(np.sum)(partial(reduce, summed, 0))
max_ = implements(np.max, np.amax)(partial(reduce, largest, None))
min_ = implements(np.min, np.amin)(partial(reduce, smallest, None))


@implements(np.mean)
def mean(
    a: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    if where is True:
        return reduce(averaged, 0, a, axis, dtype, keepdims=keepdims)
    total = floats(sum_(a, axis, dtype, keepdims=keepdims, where=where))
    return total / np.sum(np.broadcast_to(where, a.shape), axis, total.dtype, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims)
