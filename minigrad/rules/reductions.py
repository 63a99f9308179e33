"""Sums, means and extremes along axes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.rules.primitive import B, Primitive, Reach, implements
from minigrad.rules.selection import chosen
from minigrad.rules.shapes import astype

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


def count(x: Any, axis: Axis) -> int:
    """Return how many entries of `x` go into each entry of a reduction."""
    return math.prod(x.shape[i] for i in axes_of(x, axis))


def _spread(g: Any, out: Any, x: Any, axis: Axis, keepdims: bool) -> Any:
    return np.broadcast_to(unreduce(g, x, axis), x.shape)


def _spread_evenly(g: Any, out: Any, x: Any, axis: Axis, keepdims: bool) -> Any:
    return _spread(g / count(x, axis), out, x, axis, keepdims)


def _share_among_ties(g: Any, out: Any, x: Any, axis: Axis, keepdims: bool) -> Any:
    winners = chosen(x, unreduce(out, x, axis))
    return np.where(winners, unreduce(g, x, axis) / np.sum(winners, axis, keepdims=True), 0)


summed = Primitive("sum", np.add.reduce, _spread, reach=Reach.SELECT)
averaged = Primitive("mean", np.mean, _spread_evenly, reach=Reach.SELECT)
largest = Primitive("max", np.maximum.reduce, _share_among_ties, reach=Reach.SELECT)
smallest = Primitive("min", np.minimum.reduce, _share_among_ties, reach=Reach.SELECT)


@implements(np.sum)
def sum_(a: B, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> B:
    return summed(a if dtype is None else astype(a, dtype), axis=axis, keepdims=keepdims)


@implements(np.mean)
def mean(a: B, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> B:
    return averaged(a if dtype is None else astype(a, dtype), axis=axis, keepdims=keepdims)


@implements(np.max, np.amax)
def max_(a: B, axis: Axis = None, *, keepdims: bool = False) -> B:
    return largest(a, axis=axis, keepdims=keepdims)


@implements(np.min, np.amin)
def min_(a: B, axis: Axis = None, *, keepdims: bool = False) -> B:
    return smallest(a, axis=axis, keepdims=keepdims)
