"""The functions that NumPy never hands over, and whose own source does not serve for tensors."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, kinds_in
from minigrad.engine.running import is_transforming
from minigrad.numpy.buffers import has_tensors, unwrapped
from minigrad.numpy.calls import Swapped
from minigrad.rules.aliasing import Mutable


def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    x = as_array(unwrapped(object))
    x = x if dtype is None else x.astype(dtype, copy=False)
    if order in ("C", "F") and x.ndim:  # a view if it is in that order already
        x = x.ravel(order).reshape(x.shape, order=order)
    if x.ndim == 0 and (copy or x.is_number()):  # only as a view is it an array, and no number
        x = x.reshape(1).copy().reshape(())
    elif copy and not isinstance(object, list | tuple):
        x = x.copy("K")
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def _asarray(a: Any, dtype: Any = None, order: Any = None, copy: Any = None, ndmin: int = 0) -> Any:
    return _array(a, dtype, order=order, copy=copy, ndmin=ndmin)


def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    needs = {name[0].upper() for name in requirements or ()}
    is_copied = "O" in needs and getattr(a, "source", None)  # it must own its memory
    return _asarray(a, dtype, min(needs & {"C", "F"}, default="K"), bool(is_copied))


array = Swapped(np.array, _array)


def _gathered(results: Sequence[Any], shape: tuple[int, ...], dtype: Any = None) -> Any:
    """Join a function's results. As in NumPy, the first one decides the dtype."""
    first = as_array(results[0])
    return array(results, dtype or first.dtype.char).reshape(shape + first.shape)


def _along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **options: Any) -> Any:
    rows = np.moveaxis(arr := as_array(arr), axis, -1)
    parts = [func1d(rows[i], *args, **options) for i in np.ndindex(rows.shape[:-1])]
    if not parts:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    whole, axis, last = _gathered(parts, rows.shape[:-1]), axis % arr.ndim, arr.ndim - 1
    return whole.transpose(*range(axis), *range(last, whole.ndim), *range(axis, last))


class vectorize(np.vectorize):
    __doc__ = np.vectorize.__doc__

    def __call__(self, *args: Any, **options: Any) -> Any:
        given: dict[Any, Any] = dict(enumerate(args)) | options
        is_for_tensors = is_transforming() or has_tensors(kinds_in([*given.values()]))
        if (
            not is_for_tensors
            or self.signature
            or "O" in str(self.otypes)
            or not callable(self.pyfunc)
        ):
            return super().__call__(*args, **options)
        looped = {k: as_array(unwrapped(x)) for k, x in given.items() if k not in self.excluded}
        shape = np.broadcast_shapes(*(x.shape for x in looped.values()))
        if 0 in shape or not looped:
            return super().__call__(*args, **options)
        columns = [np.broadcast_to(x, shape).ravel() for x in looped.values()]
        results = []
        for row in zip(*(x.tolist() if type(x) is np.ndarray else x for x in columns), strict=True):
            now = given | dict(zip(looped, row, strict=True))
            results.append(self.pyfunc(*[now.pop(i) for i in range(len(args))], **now))
        outs = [*zip(*results, strict=True)] if isinstance(results[0], tuple) else [results]
        types = self.otypes or [None] * len(outs)
        joined = [_gathered(x, shape, dtype) for x, dtype in zip(outs, types, strict=True)]
        return tuple(joined) if len(joined) > 1 else joined[0]


FORMS: dict[Any, Any] = {
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.ascontiguousarray: partial(_asarray, order="C", ndmin=1),
    np.asfortranarray: partial(_asarray, order="F", ndmin=1),
    np.require: _require,
    np.copy: lambda a, order="K", subok=False: _array(a, order=order),
    np.apply_along_axis: _along_axis,
    np.isscalar: lambda x: isinstance(x, Mutable) and x.is_number(),
}
