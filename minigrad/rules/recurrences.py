"""Derivatives of running products, of any order, on plain arrays and along the first axis.

Nothing here divides, so zeros are no special case. A partial product may leave the range of floats
though the derivative does not: then each number is held as a mantissa and an exponent.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from minigrad.rules.complexes import scaled


def _pairs(x: Any, exponent: Any = 0) -> Any:
    pairs = np.empty(x.shape, [("mantissa", x.dtype), ("exponent", np.int64)])
    own = np.frexp(abs(x))[1]
    pairs["mantissa"] = scaled(x, -own)
    pairs["exponent"] = np.where(x == 0, np.int64(-(2**50)), own + exponent)
    return pairs


def _floats(pairs: Any, unit: Any = 0) -> Any:
    shift = np.clip(pairs["exponent"] - unit, -9999, 9999)
    return scaled(pairs["mantissa"], shift.astype(np.int32))


def _times(a: Any, b: Any) -> Any:
    if not a.dtype.names:
        return a * b
    return _pairs(a["mantissa"] * b["mantissa"], a["exponent"] + b["exponent"])


def _plus(a: Any, b: Any) -> Any:
    if not a.dtype.names:
        return a + b
    unit = np.maximum(a["exponent"], b["exponent"])
    return _pairs(_floats(a, unit) + _floats(b, unit), unit)


def _delayed(x: Any, first: float) -> Any:
    start = np.full(x[:1].shape, float(first))
    return np.concatenate([_pairs(start) if x.dtype.names else start, x[:-1]])


def _running(x: Any, terms: Any = None) -> Any:
    """Return y[t] = x[t]·y[t−1] + terms[t], or without `terms` the running product."""
    if terms is None and not x.dtype.names:
        return np.cumprod(x, 0)

    def step(y: Any, places: slice) -> Any:
        y = _times(x[places], y)
        return y if terms is None else _plus(y, terms[places])

    y = (x if terms is None else terms).copy()
    if len(y) > 1:  # two steps at a time give the odd places, and one step more the even ones
        evens, odds = slice(0, -1, 2), slice(1, None, 2)
        both = None if terms is None else step(terms[evens], odds)
        y[odds] = _running(_times(x[odds], x[evens]), both)
        y[2::2] = step(y[1:-1:2], slice(2, None, 2))
    return y


def _along_subsets(first: Any, x: Any, directions: Sequence[Any], start: int) -> list[Any]:
    """Differentiate the recurrence `first` along each subset of `directions`, numbered by bits."""
    found = [first]
    for subset in range(1, 2 ** len(directions)):
        terms = [
            _times(v, _delayed(found[subset - 2**k], start if subset == 2**k else 0))
            for k, v in enumerate(directions)
            if subset & 2**k
        ]
        found.append(_running(x, reduce(_plus, terms)))
    return found


def slopes(x: Any, *directions: Any) -> Any:
    """Return the running product of `x`, differentiated once along each direction."""
    return _along_subsets(_running(x), x, directions, 1)[-1]


def gradient(g: Any, x: Any, *directions: Any) -> Any:
    """Return the gradient for `x` of sum(g · slopes). A `g` of one entry is for the last alone."""
    before = _along_subsets(_running(x), x, directions, 1)
    x, backwards = _delayed(x[::-1], 1), [_delayed(v[::-1], 0) for v in directions]
    first = _running(x, g[::-1]) if len(g) == len(x) else _times(g, _running(x))
    after = _along_subsets(first, x, backwards, 0)[::-1]
    parts = [_times(_delayed(y, k == 0), after[k][::-1]) for k, y in enumerate(before)]
    return reduce(_plus, parts)


def in_range(function: Callable[..., Any], *arrays: Any) -> Any:
    """Call `slopes` or `gradient` so that only its result can underflow or overflow."""
    dtype = np.result_type(*arrays, np.float64)
    arrays = tuple(x.astype(dtype, copy=False) for x in arrays)
    try:
        with np.errstate(over="raise", under="raise"):
            return function(*arrays)
    except FloatingPointError:
        with np.errstate(under="ignore"):
            return _floats(function(*map(_pairs, arrays)))
