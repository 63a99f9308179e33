"""Handling what may be an array, a stand-in for one, or a list of either."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Boxed, Primitive, StandIn

_SEQUENCES = tuple, list, deque

# NumPy never hands these two over to a stand-in.
array = Primitive(np.array, kind=Kind.COPY)
asanyarray = Primitive(np.asanyarray, kind=Kind.COPY)


def as_array(x: Any) -> Any:
    """Return `x` with an array's attributes: boxed if any part of it was, otherwise an ndarray."""
    if type(x) is np.ndarray or isinstance(x, Boxed):
        return x
    if isinstance(x, _SEQUENCES) and any(isinstance(item, Boxed) for item in unnest(x)):
        return np.stack([as_array(item) for item in x])
    return asanyarray(x)  # a mask stays, to be refused


def plain(x: Any) -> Any:
    """Return `x` with every boxed value in it, also in lists and tuples, replaced by its value."""
    if type(x) is np.ndarray:
        return x
    if isinstance(x, Boxed):
        return x.plain()
    if isinstance(x, _SEQUENCES):
        return (tuple if isinstance(x, tuple) else list)(map(plain, x))
    return x


def unnest(items: Iterable[Any]) -> Iterator[Any]:
    """Yield what `items` holds, looking inside lists and tuples."""
    for item in items:
        yield from unnest(item) if isinstance(item, _SEQUENCES) else (item,)


def surely_all(mask: Any) -> bool:
    """Tell whether all of `mask` is true, for a shortcut. A stand-in's entries may be unknown."""
    return not isinstance(mask, StandIn) and bool(mask.all() if mask.shape else mask)
