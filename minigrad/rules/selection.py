"""Ops that pick one of their inputs, entry by entry."""

from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain, surely_all
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.complexes import COMPLEX
from minigrad.rules.layouts import in_c_order


def _chosen(x: Any, out: Any) -> Any:
    """Mark the entries of `x` that a maximum or minimum passed on as `out`, NaN included."""
    return (x == out) | ((x != x) & (out != out))


def _share(g: Any, out: Any, mine: Any, other: Any) -> Any:
    return np.where(_chosen(mine, out), np.where(_chosen(other, out), g / 2, g), 0)


_EXTREMUM = (lambda g, out, a, b: _share(g, out, a, b), lambda g, out, a, b: _share(g, out, b, a))
maximum = Primitive(np.maximum, *_EXTREMUM, kind=Kind.SELECT)
minimum = Primitive(np.minimum, *_EXTREMUM, kind=Kind.SELECT)
fmax = Primitive(np.fmax, *_EXTREMUM, kind=Kind.SELECT)
fmin = Primitive(np.fmin, *_EXTREMUM, kind=Kind.SELECT)


def _flat(g: Any, *_: Any) -> Any:
    return np.where(False, g, 0)


copysign = Primitive(np.copysign, lambda g, out, a, b: g * np.sign(a) * np.sign(out), _flat)
nextafter = Primitive(np.nextafter, lambda g, out, a, b: g, _flat, kind=Kind.SELECT)
heaviside = Primitive(
    np.heaviside, _flat, lambda g, out, x, at_0: np.where(x == 0, g, 0), kind=Kind.SELECT
)

select = Primitive(
    np.where,
    None,
    lambda g, out, condition, a, b: np.where(condition, g, 0),
    lambda g, out, condition, a, b: np.where(condition, 0, g),
    kind=Kind.SELECT,
)
COMPLEX |= {select, maximum, minimum, fmax, fmin}


@implements(np.where)
def where(condition: Any, *branches: Any) -> Any:
    condition = as_array(condition) != 0
    branches = tuple(as_array(x) if isinstance(x, list | tuple) else x for x in branches)
    return select(condition, *branches) if branches else np.nonzero(condition)


@implements(np.select)
def select_first(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return in_c_order(default)


@implements(np.choose)
def choose(a: Any, choices: Any, *, mode: Any = "raise") -> Any:
    picks = np.choose(plain(a), range(len(choices)), mode=mode)
    return select_first([picks == k for k in range(len(choices))], choices)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None:
        return np.positive(a) if high is None else minimum(a, high)
    clipped = maximum(a, low) if high is None else minimum(maximum(a, low), high)
    if high is None or surely_all(np.not_equal(low, high)):
        return clipped
    return where(np.equal(low, high) & np.equal(a, high), high, clipped)  # flat on both sides


def ratio(top: Any, bottom: Any) -> Any:
    """Return top / bottom, and 0 where `bottom` is 0: the slope that a cone gets at its tip."""
    return np.where(bottom == 0, 0, top / np.where(bottom == 0, 1, bottom))


def is_normal(x: Any) -> Any:
    """Mark the entries that have all their digits: not 0, subnormal, infinite or NaN."""
    size, limits = abs(plain(x)), np.finfo(x.dtype)
    return (size >= limits.tiny) & (size <= limits.max)
