"""Averages and measures of spread."""

from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import implements
from minigrad.rules.complexes import real, side_by_side
from minigrad.rules.indexing import own_index, scatter_add
from minigrad.rules.norms import length, unit_of
from minigrad.rules.reductions import Axis, axes_of, count, unreduce
from minigrad.rules.shapes import astype, doubles, floats


def _spread(
    is_root: bool,
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: float | None = None,
) -> Any:
    a = floats(a if dtype is None else astype(a, dtype))
    # Measured from one of the entries, equal entries deviate by exactly 0, not by rounding errors.
    a = a - np.max(plain(a), axis, keepdims=True, where=where, initial=-np.inf)
    deviations = a - np.mean(a, axis, keepdims=True, where=where)
    deviations = deviations if where is True else np.where(where, deviations, 0)
    deviations = side_by_side(deviations, axis)
    n = count(a, axis)
    n = n if where is True else np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    freedom = np.maximum(n - (ddof if correction is None else correction), 0).astype(
        deviations.dtype
    )
    if is_root and count(a, axis) > 1:  # the norm comes last, so that its square is smooth at 0
        root = np.sqrt(freedom if where is True else unreduce(freedom, a, axis))
        return length(deviations / root, axis=axis, keepdims=keepdims)
    return np.sum(deviations**2, axis, keepdims=keepdims) / freedom


implements(np.var)(partial(_spread, False))
implements(np.std)(partial(_spread, True))


def _skipping_nan(function: Any, a: Any, *args: Any, where: Any = True, **options: Any) -> Any:
    return function(a, *args, where=where & ~np.isnan(a), **options)


def _running_past_nan(function: Any, neutral: int, a: Any, *args: Any, **options: Any) -> Any:
    return function(np.where(np.isnan(a), neutral, a), *args, **options)


def _extreme_skipping_nan(
    function: Any, worst: float, a: Any, axis: Axis = None, **options: Any
) -> Any:
    extreme = function(np.where(np.isnan(a), worst, a), axis, **options)
    if options.pop("initial", None) is not None:
        return extreme
    return np.where(np.all(np.isnan(a), axis, **options), np.nan, extreme)


for _name in "sum", "prod", "mean", "var", "std":
    implements(getattr(np, f"nan{_name}"))(partial(_skipping_nan, getattr(np, _name)))
implements(np.nancumsum)(partial(_running_past_nan, np.cumsum, 0))
implements(np.nancumprod)(partial(_running_past_nan, np.cumprod, 1))
implements(np.nanmax)(partial(_extreme_skipping_nan, np.max, -np.inf))
implements(np.nanmin)(partial(_extreme_skipping_nan, np.min, np.inf))


@implements(np.average)
def average(
    a: Any,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = floats(a)
    weights = np.ones_like(plain(a)) if weights is None else as_array(weights)
    if weights.shape != a.shape:
        axes = axes_of(a, axis)
        if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(
                f"average: weights of shape {weights.shape} fit neither the array's shape "
                f"{a.shape} nor axis={axis}"
            )
        others = tuple(i for i in range(a.ndim) if i not in axes)
        weights = unreduce(weights.transpose(np.argsort(axes)), a, others)
    total = np.sum(weights, axis, np.result_type(a, weights), keepdims=keepdims)
    result = np.sum(a * weights, axis, keepdims=keepdims) / total
    if returned and total.shape != result.shape:
        total = np.broadcast_to(total, result.shape).copy()
    return (result, total) if returned else result


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    counts = np.bincount(plain(x), minlength=minlength)
    if weights is None:
        return counts
    if np.shape(weights) != np.shape(x):
        raise ValueError(f"bincount needs weights of shape {np.shape(x)}, not {np.shape(weights)}")
    bins = own_index(as_array(x).astype(np.intp))
    return scatter_add(doubles(weights), places=[bins], shape=counts.shape)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    tables = [doubles(a) for a in (x, y) if a is not None]
    rows = np.vstack([a if rowvar else a.T for a in tables])
    c = np.atleast_2d(np.cov(rows / unit_of(abs(plain(rows)), 1, 2)))
    spread = np.sqrt(real(np.diag(c)))
    return np.squeeze(c / spread[:, None] / spread)[()]
