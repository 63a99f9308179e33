"""New arrays: ones to assign into, and grids."""

from functools import partial
from typing import Any

import numpy as np

from minigrad.rules.primitive import Boxed, as_array, implements
from minigrad.rules.shapes import astype, floats, hollow, identity


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Any:
    """Return a boxed array, which can take boxed entries; a plain one if it is not for floats."""
    dtype = np.dtype(a.dtype if dtype is None else dtype)
    shape = a.shape if shape is None else shape
    if dtype.kind != "f":
        return np.full_like(hollow(a), fill_value, dtype, shape=shape)
    fill = astype(as_array(fill_value), dtype)
    if isinstance(fill, Boxed):
        return identity(np.broadcast_to(as_array(fill), shape))
    return a._apply(identity, (np.full(shape, fill),), {})


def _filled_like(
    fill_value: int, a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Any:
    return full_like(a, fill_value, dtype, shape=shape)


implements(np.zeros_like, np.empty_like)(partial(_filled_like, 0))
implements(np.ones_like)(partial(_filled_like, 1))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim < 2:
        raise ValueError(f"fill_diagonal needs at least two axes, not shape {a.shape}")
    n = min(a.shape)
    a[(np.arange(n),) * a.ndim] = np.resize(as_array(val), n)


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
    points = np.moveaxis(np.where(fractions == 1, stop, start + fractions * span), 0, axis)
    if dtype is not None:
        points = (points if np.dtype(dtype).kind == "f" else np.floor(points)).astype(dtype)
    step = span / (num - endpoint) if num > endpoint else np.nan
    return (identity(points), step) if retstep else identity(points)


@implements(np.meshgrid)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy"
) -> tuple[Any, ...]:
    lines = [as_array(x).reshape(-1) for x in xi]
    places = np.meshgrid(*(np.arange(x.size) for x in lines), sparse=sparse, indexing=indexing)
    return tuple(x[place] for x, place in zip(lines, places, strict=True))
