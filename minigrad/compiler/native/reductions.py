"""Sums, extremes and matrix products, each of which is one kernel."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minigrad.compiler.native.formulas import COSTLY, FORMULAS, Watched
from minigrad.compiler.native.kernels import Reduction
from minigrad.compiler.native.lowering import Lowering, lowers
from minigrad.compiler.native.machine import REGISTER_BYTES
from minigrad.compiler.native.registers import FLOAT
from minigrad.compiler.native.schedule import Pause
from minigrad.compiler.native.tiling import call_for
from minigrad.compiler.native.values import Unsupported, Value, view_of
from minigrad.rules.indexing import along, one_axis
from minigrad.rules.norms import length
from minigrad.rules.reductions import axes_of
from minigrad.rules.shapes import LONG, floats

# A product goes to BLAS if it takes more multiplications than this, and has no shorter side.
LARGE_PRODUCT, SHORT_SIDE = 2**30 if REGISTER_BYTES == 64 else 2**24, 16
_BLOCK = 1024  # terms


def _reduce(
    reducer: Any, to: Lowering, x: Any, axis: Any = None, dtype: Any = None, **options: Any
) -> Any:
    dtype = reducer.reduce(np.zeros(1, (x := to.value(x)).dtype), dtype=dtype).dtype
    axes, start, keeps_axes = axes_of(x, axis), reducer.identity, options.pop("keepdims", False)
    options = {key: x for key, x in options.items() if key != "where" or x is not True}
    if start is None:
        top = math.inf if dtype.kind == "f" else np.iinfo(dtype).max
        start = -top - 1 if reducer is np.maximum else top
        if (bound := options.pop("initial", start)) != start:
            x = reducer(x, dtype.type(bound))
    if options.pop("initial", start) != start or options or reducer not in FORMULAS[dtype.kind]:
        raise Unsupported
    if any(y.op in COSTLY or type(y.op) is Watched for y in x.walk()):  # it may be used again
        to.ready(x)
    is_long = reducer is np.add and dtype.kind == "f" and math.prod(x.shape[k] for k in axes) > LONG
    x = to.cast(to.cast(x, dtype), FLOAT if is_long else dtype)
    result = to.cast(to.compute(x, None, Reduction(axes, reducer, start)), dtype)
    return result if keeps_axes else result.viewed(lambda y: y.squeeze(axes))


def _along_the_first(reducer: Any, to: Lowering, x: Any, axis: Any = 0, **options: Any) -> Any:
    return _reduce(reducer, to, x, axis, **options)


_REDUCERS = np.add, np.maximum, np.minimum, np.logical_or, np.logical_and
for _function, _reducer in zip((np.sum, np.max, np.min, np.any, np.all), _REDUCERS, strict=True):
    lowers(_function)(partial(_reduce, _reducer))
    lowers(_reducer.reduce)(partial(_along_the_first, _reducer))


@lowers(np.mean)
def _mean(to: Lowering, x: Value, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(floats(x), axis, keepdims=keepdims)
    return total / (x.size // total.size)


@lowers(np.cumsum)
def _running_sum(to: Lowering, x: Any, axis: Any = None, dtype: Any = None) -> Value:
    """Each total is read back for the next one, so the loops must be plain, and go in order."""
    x, axis = one_axis(to.value(x), axis)
    out = to.copy(to.cast(x, np.zeros(1, x.dtype).cumsum(dtype=dtype).dtype))
    if x.shape[axis] > 1:
        earlier, later = (out[along(axis, part)] for part in (slice(-1), slice(1, None)))
        vector, lanes = (x.ndim - 1,) * (axis < x.ndim - 1), REGISTER_BYTES // 8
        tiles: Any = {(k,): lanes if (k,) == vector else 1 for k in range(x.ndim)}
        total = to.map(np.add, earlier, later)
        to.steps.append(call_for(total, later, Reduction(), tiles, vector, lanes))
        to.cycles += x.size
    return out


@lowers(length)
def _length(to: Lowering, x: Any, axis: Any, keepdims: bool) -> Any:
    """The squares of the entries might be out of range, but not those of their shares."""
    largest = np.max(abs(to.ready(x)), axis, keepdims=True)
    unit = to.ready(np.maximum(largest, np.finfo(x.dtype).tiny))
    total = np.sum(np.square(x / unit), axis, keepdims=keepdims)
    result = to.ready(np.sqrt(total) * unit.reshape(total.shape))
    to.check(to.node("finite", x.dtype, result * result))  # NumPy's own norm would overflow
    return result


@lowers(np.matmul)
def _matmul(to: Lowering, a: Any, b: Any) -> Value:
    a, b = to.value(a), to.value(b)
    if (dtype := np.result_type(a.dtype, b.dtype)).kind != "f":
        raise Unsupported
    left, right = (to.ready(to.cast(x, dtype)) for x in (a, b))
    left = left.viewed(np.atleast_2d)
    right = right.viewed(lambda x: x if b.ndim > 1 else x[:, None])
    sides = *left.shape[-2:], right.shape[-1]
    is_large = math.prod(sides) > LARGE_PRODUCT and min(sides) > SHORT_SIDE
    if is_large and left.buffer and right.buffer:
        stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        places = left, right, (out := to.empty((*stack, *sides[::2]), dtype))
        to.steps.append(Pause(partial(_with_blas, places), places))
        to.cycles += out.size * sides[1] / 16
    else:
        rows = left.viewed(lambda x: x[..., None, :])
        terms = to.node(np.multiply, dtype, rows, right.viewed(lambda x: x.mT[..., None, :, :]))
        out = _sum_in_blocks(to, terms)
    return out.viewed(lambda x: x.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)))


@lowers(np.convolve)
def _convolve(to: Lowering, a: Any, v: Any, mode: str = "full") -> Any:
    short, long = sorted(map(to.value, (a, v)), key=len)
    if mode not in ("full", "valid") or short.dtype.kind != "f":
        raise Unsupported
    if mode == "full" and len(short) > 1:
        to.check(to.node("finite", short.dtype, to.ready(short)))  # it will meet these zeros
        long = np.concatenate([gap := np.zeros(len(short) - 1, long.dtype), long, gap])
    return to.view(long, lambda x: sliding_window_view(x, len(short))) @ short[::-1]


def _sum_in_blocks(to: Lowering, terms: Value) -> Any:
    """Sum the last axis. A block stays in the cache, and is short enough for float32."""
    *kept, size = terms.shape
    if size <= LONG:
        return _reduce(np.add, to, terms, -1)
    count, rest = divmod(size, _BLOCK)
    blocks = terms.viewed(lambda x: x[..., rest:].reshape(*kept, count, _BLOCK))
    total = _reduce(np.add, to, _reduce(np.add, to, blocks, -1), -1)
    return total + _reduce(np.add, to, terms.viewed(lambda x: x[..., :rest]), -1) if rest else total


def _with_blas(places: Sequence[Value], table: list[Any]) -> None:
    np.matmul(*(view_of(x, table) for x in places))
