"""Handling what may be an array, a stand-in for one, or a list of either."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Boxed, Primitive, StandIn

_SEQUENCES = tuple, list, deque
_COMMON = {float, int, np.float64, np.ndarray}

# NumPy never hands these two over to a stand-in.
array = Primitive(np.array, kind=Kind.COPY)
asanyarray = Primitive(np.asanyarray, kind=Kind.COPY)


def as_array(x: Any) -> Any:
    """Return `x` with an array's attributes: boxed if any part of it was, otherwise an ndarray."""
    if type(x) is np.ndarray or isinstance(x, Boxed):
        return x
    if holds_boxed(x):
        return np.stack([as_array(item) for item in x])
    return asanyarray(x)  # a mask stays, to be refused


def holds_boxed(x: Any) -> bool:
    """Tell whether `x` is a list with a boxed value in it, at any depth."""
    return isinstance(x, _SEQUENCES) and any(issubclass(kind, Boxed) for kind in kinds_in(x))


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


def kinds_in(items: Sequence[Any]) -> set[type]:
    """Return the types of `items` and of all in their lists, about as fast as NumPy reads those."""
    found = kinds = set(map(type, items))
    for _ in range(64):  # NumPy's most axes; a list may hold itself
        if kinds <= _COMMON or not any(issubclass(x, _SEQUENCES) for x in kinds):
            break
        lists = items if kinds == {list} else [x for x in items if isinstance(x, _SEQUENCES)]
        items = [*chain.from_iterable(lists)]
        found = found | (kinds := set(map(type, items)))
    return found


def surely_all(mask: Any) -> bool:
    """Tell whether all of `mask` is true, for a shortcut. A stand-in's entries may be unknown."""
    return not isinstance(mask, StandIn) and bool(mask.all() if mask.shape else mask)
