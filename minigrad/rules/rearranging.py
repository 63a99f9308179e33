"""Functions that only move, repeat or drop entries, and fill any gaps with zeros.

One rule serves them all: run the function on the entries' numbers to see where each one went.
"""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minigrad.core.arrays import as_array, plain, unnest
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.indexing import scatter_add
from minigrad.rules.joining import concatenate
from minigrad.rules.layouts import laid_like


def rearrangement(function: Callable[..., Any]) -> Callable[..., Any]:
    def forward(x: Any, args: Any, options: Any) -> Any:
        return function(x, *args, **options)

    def rule(g: Any, out: Any, x: Any, args: Any, options: Any) -> Any:
        origins = forward(np.arange(1, x.size + 1).reshape(x.shape), args, options)  # 0 is a gap
        return scatter_add(g, places=[(origins,)], shape=(x.size + 1,))[1:].reshape(x.shape)

    primitive = Primitive(forward, rule, kind=Kind.VIEW, name=function.__name__.lstrip("_"))

    def rearrange(*args: Any, **options: Any) -> Any:
        x, *rest = args or [options.pop(next(iter(inspect.signature(function).parameters)))]
        rest, options = copy.deepcopy((plain(rest), {k: plain(v) for k, v in options.items()}))
        return primitive(x, args=rest, options=options)

    return rearrange


for _function in (
    *(np.flip, np.fliplr, np.flipud, np.rot90, np.roll, np.tile, np.repeat, np.resize, np.delete),
    *(np.diag, np.diagflat, np.diagonal, np.tril, np.triu),
    *(np.take_along_axis, sliding_window_view),
):
    implements(_function)(rearrangement(_function))

_padded = rearrangement(np.pad)


@implements(np.pad)
def pad(
    array: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = None,
    reflect_type: str = "even",
) -> Any:
    modes = "constant", "edge", "reflect", "symmetric", "wrap"
    if mode not in modes or reflect_type != "even":
        raise TypeError(f"np.pad has gradient rules for the modes {modes} only, reflecting evenly")
    if constant_values is None:
        return _padded(array, pad_width, mode)
    entries, (old, fill) = _numbered([array, constant_values], array.dtype)
    return entries[np.pad(old, pad_width, mode, constant_values=fill)]  # type: ignore[call-overload]


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    entries, (old, new) = _numbered([arr, values], as_array(arr).dtype)
    return entries[np.insert(old, obj, new, axis)]


@implements(np.block)
def block(arrays: Any) -> Any:
    entries, numbers = _numbered(unnest([arrays]))

    def renumber(x: Any) -> Any:
        return type(x)(map(renumber, x)) if isinstance(x, list | tuple) else next(numbers)

    return entries[np.block(renumber(arrays))]


def _numbered(arrays: Iterable[Any], dtype: Any = None) -> tuple[Any, Iterator[Any]]:
    """Put the entries of several arrays in a row. Return that, and their numbers in its place."""
    parts = [as_array(a) for a in arrays]
    pairs = zip(parts, accumulate((a.size for a in parts), initial=0), strict=False)
    numbers = (laid_like(np.arange(n, n + a.size).reshape(a.shape), a) for a, n in pairs)
    return concatenate(parts, None, dtype=dtype, casting="unsafe"), numbers
