"""NumPy's functions that write into their first argument."""

from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.aliasing import Mutable
from minigrad.rules.indexing import Index, getitem, last_naming, own_index, within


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


def _added_at(x: Any, b: Any, index: Index) -> Any:
    np.add.at(x := np.array(x), index, b)
    return x


added_at = Primitive(
    _added_at,
    lambda g, out, x, b, index: g,
    lambda g, out, x, b, index: getitem(g, index=index),
    kind=Kind.SCATTER,
)


@implements(np.add.at)
def add_at(a: Any, indices: Any, b: Any) -> None:
    (a, b), index = _target(a, b), own_index(indices)
    if not np.can_cast(b.dtype, a.dtype, "same_kind"):
        raise TypeError(f"np.add.at cannot write {b.dtype} into {a.dtype}")
    # Only the named entries are computed. The last write to each carries its total.
    old, last = a[index], last_naming(a.shape, index)
    b = np.broadcast_to(b, old.shape)  # NumPy's `at` can get that wrong for one axis
    a[index] = added_at(old.reshape(-1), b, index=(last,)).reshape(old.shape)


implements(np.subtract.at)(lambda a, indices, b: add_at(a, indices, -as_array(b)))

WRITERS = {
    *(np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal),
    *(np.add.at, np.subtract.at),
}
