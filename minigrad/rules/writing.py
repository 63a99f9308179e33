"""NumPy's functions that write into their first argument."""

from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import implements
from minigrad.rules.aliasing import Mutable
from minigrad.rules.indexing import last_naming, most_repeats, own_index, scatter_add, within


def _target(a: Any, value: Any) -> tuple[Any, Any]:
    """On its way into a plain array, a tracked tensor refuses."""
    return a, as_array(value) if isinstance(a, Mutable) else np.asarray(value)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dst, src = _target(dst, src)
    if not np.can_cast(src.dtype, dst.dtype, casting):
        raise TypeError(f"copyto cannot write {src.dtype} into {dst.dtype} as {casting!r}")
    dst[...] = src if where is True else np.where(where, src, dst)


@implements(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    copyto(a, np.resize(as_array(values), a.shape), where=as_array(mask).reshape(a.shape))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    put(arr, np.flatnonzero(as_array(mask).reshape(arr.shape)), vals)


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    a, v = _target(a, v)
    a.flat[within(a.size, ind, mode)] = v


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        return put(arr, indices, np.broadcast_to(as_array(values), indices.shape))
    arr, values = _target(arr, values)
    index = list(np.indices(arr.shape, sparse=True))
    index[axis] = plain(indices)
    arr[tuple(index)] = values


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> None:
    (a, b), index = _target(a, b), own_index(indices)
    old = a[index]
    b = np.broadcast_to(b, old.shape)
    if most_repeats(index) > 1:  # each write to an entry carries the total for it
        last = last_naming(a.shape, index=index)
        b = b.astype(np.result_type(a.dtype, b.dtype), copy=False)
        b = scatter_add(b, places=[(last,)], shape=(b.size,))[last]
    a[index] = ufunc(old, b)


implements(np.add.at)(partial(_at, np.add))
implements(np.subtract.at)(partial(_at, np.subtract))
