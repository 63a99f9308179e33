"""Entries that are gathered by their value, by a bin or by a range of places."""

from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import implements
from minigrad.rules.indexing import own_index, scatter_add
from minigrad.rules.shapes import astype, floats, valued


def _totals(x: Any, groups: Any, count: int) -> Any:
    """Add up the rows of `x` by their groups."""
    return scatter_add(x, places=[own_index(groups)], shape=(count, *x.shape[1:]))


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """As in `sort`, equal entries share their gradient evenly."""
    values, first, groups, counts = np.unique(plain(ar), True, True, True, axis)
    if values.dtype.kind in "fc":
        rows = ar.ravel() if axis is None else np.moveaxis(ar, axis, 0)
        means = (_totals(rows, groups.ravel(), len(counts)).T / counts.astype(ar.dtype)).T
        values = valued(np.moveaxis(means, 0, axis or 0), values)
    asked = (first, return_index), (groups, return_inverse), (counts, return_counts)
    extras = [x for x, is_asked in asked if is_asked]
    return (values, *extras) if extras else values


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    """The counts are flat in `a`. The edges move with its extremes, unless they are given."""
    a = as_array(a)
    counts, edges = np.histogram(plain(a), plain(bins), plain(range), weights=plain(weights))
    if weights is not None:
        places = np.searchsorted(edges, plain(a), "right") - (plain(a) == edges[-1])
        totals = _totals(as_array(weights).ravel(), places.ravel(), len(edges) + 1)
        counts = valued(totals[1:-1], counts)  # the first and the last lie outside
    if np.ndim(bins):
        edges = as_array(bins)
    elif range is not None or a.size:
        low, high = (a.min(), a.max()) if range is None else range
        edges = valued(astype(np.linspace(low, high, len(counts) + 1), edges.dtype), edges)
    return (counts / floats(np.diff(edges)) / counts.sum() if density else counts), edges


@implements(np.add.reduceat)
def add_reduceat(array: Any, indices: Any, axis: int = 0) -> Any:
    value = np.add.reduceat(plain(array), plain(indices), axis)
    if value.dtype.kind not in "fc":
        return value
    rows, starts = np.moveaxis(as_array(array), axis, 0), as_array(plain(indices)).astype(np.intp)
    lengths = np.maximum(np.diff(starts, append=len(rows)), 1)
    groups = np.repeat(np.arange(len(starts)), lengths)
    places = np.arange(len(groups)) + (starts + lengths - np.cumsum(lengths))[groups]
    return valued(np.moveaxis(_totals(rows[places], groups, len(starts)), 0, axis), value)
