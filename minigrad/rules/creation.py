"""New arrays: ones to assign into, and grids."""

from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import StandIn, implements
from minigrad.rules.layouts import blank, laid_out, steps_of
from minigrad.rules.shapes import astype, doubles, floats, identity, valued


def _filled_like(
    fill: Any, a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    """Return a boxed array, which can take boxed entries; a plain one if it is not for floats."""
    new = np.empty_like(blank(a.shape, a.dtype, steps_of(a)), dtype, order, shape=shape)
    if not new.shape:  # as a view, it is an array that `+=` writes into, and no number
        return _filled_like(fill, a, dtype, shape=1).reshape(())
    if new.dtype.kind in "fc" and isinstance(fill := as_array(fill), StandIn):
        spread = np.broadcast_to(astype(as_array(fill), new.dtype), new.shape)
        return a.apply(laid_out, (spread,), {"steps": steps_of(new)})
    new[...] = fill
    return a.apply(identity, (new,), {}) if new.dtype.kind in "fc" else new


implements(np.zeros_like, np.empty_like)(partial(_filled_like, 0))
implements(np.ones_like)(partial(_filled_like, 1))


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, *args: Any, **options: Any) -> Any:
    return _filled_like(fill_value, a, *args, **options)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    start, stop = (as_array(x) if isinstance(x, list | tuple) else x for x in (start, stop))
    span = floats(stop - start)
    fractions = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape(-1, *[1] * span.ndim)
    points = np.moveaxis(start + fractions * span, 0, axis)
    points = valued(points, np.linspace(plain(start), plain(stop), num, endpoint, axis=axis))
    if dtype is not None:
        points = (points if np.dtype(dtype).kind in "fc" else np.floor(points)).astype(dtype)
    step = span / (num - endpoint) if num > endpoint else np.nan
    return (points, step) if retstep else points


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, axis: int = 0) -> Any:
    value = np.geomspace(plain(start), plain(stop), num, endpoint, axis=axis)
    first, last = (np.log(doubles(x) / plain(x)) for x in (start, stop))  # 0, but with a slope
    return valued(value * np.exp(linspace(first, last, num, endpoint, axis=axis)), value)


@implements(np.meshgrid)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy"
) -> tuple[Any, ...]:
    grid = np.meshgrid(*(np.empty(np.size(x)) for x in xi), sparse=True, indexing=indexing)
    lines = tuple(as_array(x).reshape(line.shape) for x, line in zip(xi, grid, strict=True))
    lines = lines if sparse else np.broadcast_arrays(*lines)
    return tuple(x.copy() for x in lines) if copy else lines
