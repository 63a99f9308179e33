"""Functions that only move, repeat or drop one array's entries, and fill any gaps with zeros.

One rule serves them all: run the function on the entries' numbers to see where each one went.
"""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minigrad.core.arrays import as_array, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.indexing import scatter_add
from minigrad.rules.layouts import laid_like
from minigrad.rules.shapes import astype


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
    *(np.diag, np.diagflat, np.diagonal, np.linalg.diagonal, np.tril, np.triu),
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
    padded = _padded(array, pad_width, mode)
    if constant_values is None:
        return padded
    fill = astype(as_array(constant_values), array.dtype)
    numbers = np.arange(fill.size).reshape(fill.shape)
    which = np.pad(np.full(array.shape, -1), pad_width, mode, constant_values=numbers)  # type: ignore[call-overload]
    return laid_like(np.where(which < 0, padded, fill.reshape(-1)[which]), padded)
