"""Sorting, and the statistics that are read off a sorted array."""

from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.indexing import one_axis, scatter_add
from minigrad.rules.layouts import in_c_order, ordered_like
from minigrad.rules.reductions import Axis, axes_of, lined_up, with_dims
from minigrad.rules.shapes import floats


def _unsort(g: Any, out: Any, x: Any, axis: int) -> Any:
    """Send each gradient back to where its entry came from. Equal entries share theirs evenly."""
    g, out, x = (np.swapaxes(a, axis, -1) for a in (g, plain(out), plain(x)))
    is_new = (out != np.roll(out, 1, -1)) | (np.arange(x.shape[-1]) == 0)
    runs = np.cumsum(is_new).reshape(x.shape) - 1
    mine = np.take_along_axis(runs, np.argsort(np.argsort(x)), -1)
    totals = scatter_add(g, places=[(runs,)], shape=(x.size,))
    lengths = np.bincount(runs.ravel(), minlength=x.size).astype(x.dtype)
    return np.swapaxes(totals[mine] / lengths[mine], axis, -1)


in_order = Primitive(np.sort, _unsort, kind=Kind.REDUCE)


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = one_axis(a, axis)
    return in_order(a, axis=axis)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = "introselect") -> Any:
    """Sort, and then move each entry to where NumPy leaves it."""
    a, axis = one_axis(a, axis)
    ranks = np.argsort(np.argsort(np.partition(plain(a), plain(kth), axis, kind), axis), axis)
    return ordered_like(np.take_along_axis(sort(a, axis), ranks, axis), a)


def _sorted_rows(a: Any, axis: Axis) -> Any:
    """Line the entries up in order. One NaN, which comes last, stands in for its whole row."""
    rows = sort(lined_up(floats(a), axis))
    return np.where(np.isnan(rows[..., -1:]), rows[..., -1:], rows)


@implements(np.median)
def median(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    rows = _sorted_rows(a, axis)
    n = rows.shape[-1]
    result = rows[..., (n - 1) // 2 : n // 2 + 1].mean(-1)
    return with_dims(result, a, axis) if keepdims else result


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    rows = sort(lined_up(floats(a), axis))
    last = np.sum(~np.isnan(rows), -1, keepdims=True) - 1
    result = rows.mean(-1, where=abs(2 * np.arange(rows.shape[-1]) - last) <= 1)
    return with_dims(result, a, axis) if keepdims else result


def _quantile(
    function: Any,
    a: Any,
    q: Any,
    axis: Axis = None,
    *,
    method: Any = "linear",
    keepdims: bool = False,
) -> Any:
    a, q = as_array(a), np.asarray(q)
    rows = np.moveaxis(_sorted_rows(a, axis), -1, 0)
    place = function(np.arange(len(rows), dtype=float), q, method=method)
    low, high = rows[np.floor(place).astype(int)], rows[np.ceil(place).astype(int)]
    fraction = np.reshape(place % 1, q.shape + (1,) * (rows.ndim - 1)).astype(rows.dtype)
    result = in_c_order(low + fraction * (high - low))
    kept = [1 if i in axes_of(a, axis) else n for i, n in enumerate(a.shape)]
    return result.reshape([*q.shape, *kept]) if keepdims else result


implements(np.quantile)(partial(_quantile, np.quantile))
implements(np.percentile)(partial(_quantile, np.percentile))
