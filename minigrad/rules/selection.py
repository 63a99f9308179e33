"""Ops that pick one of their inputs, entry by entry."""

from typing import Any

import numpy as np

from minigrad.rules.primitive import Primitive, Reach, as_array, implements, ufunc


def chosen(x: Any, out: Any) -> Any:
    """Mark the entries of `x` that a maximum or minimum passed on as `out`, NaN included."""
    return (x == out) | ((x != x) & (out != out))


def _share(g: Any, out: Any, mine: Any, other: Any) -> Any:
    return np.where(chosen(mine, out), np.where(chosen(other, out), g / 2, g), 0)


_EXTREMUM = (lambda g, out, a, b: _share(g, out, a, b), lambda g, out, a, b: _share(g, out, b, a))
maximum = ufunc(np.maximum, *_EXTREMUM, reach=Reach.SELECT)
minimum = ufunc(np.minimum, *_EXTREMUM, reach=Reach.SELECT)

select = Primitive(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: np.where(condition, g, 0),
    lambda g, out, condition, a, b: np.where(condition, 0, g),
    reach=Reach.SELECT,
)


@implements(np.where)
def where(condition: Any, *branches: Any) -> Any:
    condition = as_array(condition) != 0
    return select(condition, *branches) if branches else np.nonzero(condition)
