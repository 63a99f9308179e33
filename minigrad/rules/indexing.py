"""Reading parts of an array, and the adjoint: adding parts into an array."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.core.arrays import as_array, asanyarray, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Boxed, Params, Primitive, implements
from minigrad.rules.shapes import LONG

Index = tuple[Any, ...]
_FIXED = {int, type(None), type(...)}


def at_its_place(i: int, g: Any, out: Any, args: Sequence[Any], params: Params) -> Any:
    """The rule for any number of inputs, of which input `i` lands in `out[places[i]]`."""
    return getitem(g, index=params["places"][i])


def own_index(index: Any) -> Index:
    """Return `index` as a tuple that shares no mutable part with the caller's."""
    return tuple(map(_own_part, index)) if isinstance(index, tuple) else (_own_part(index),)


def _own_part(part: Any) -> Any:
    if type(part) in _FIXED:
        return part
    if isinstance(part, slice):
        bounds = part.start, part.stop, part.step
        if _FIXED.issuperset(map(type, bounds)):
            return part
        return slice(*(None if bound is None else operator.index(bound) for bound in bounds))
    if isinstance(part, Boxed) and as_array(part).dtype.kind == "f":
        raise IndexError("an index must hold integers or booleans, not a tensor of floats")
    if isinstance(part := plain(part), Boxed) and part.stays_boxed:
        return part
    own = asanyarray(part).copy("K")
    if own.size == 0 and own.dtype != bool:
        return own.astype(np.intp)
    return own if isinstance(part, np.ndarray) else own[()]  # even a 0-d array gives a copy


def is_basic(index: Index) -> bool:
    return all(type(x) in _FIXED or isinstance(x, slice | np.integer) for x in index)


def most_repeats(index: Index) -> int:
    """Return a bound on how often `index` names one entry."""
    arrays = [x for x in index if type(x) not in _FIXED and type(x) is not slice]
    return math.prod([x.size for x in arrays if x.dtype != bool]) if arrays else 1


@Primitive
def last_naming(shape: tuple[int, ...], index: Index) -> Any:
    """Number the entries that `index` names. Give each the last number that names its place."""
    places = np.empty(shape, np.intp)  # mostly untouched, so that only the index's size counts
    named = places[index]
    places[index] = np.arange(named.size).reshape(named.shape)
    return places[index]


def _picks_rows(x: Any, index: Index) -> bool:
    """Tell whether `index` is an array of row numbers, for an array with several axes."""
    if not index or type(index[0]) is not np.ndarray or type(x) is not np.ndarray:
        return False
    are_whole = all(type(part) is slice and part == slice(None) for part in index[1:])
    return (
        index[0].dtype == np.intp
        and index[0].ndim > 0
        and are_whole
        and x.ndim >= max(2, len(index))
    )


def _getitem(x: Any, index: Index) -> Any:
    is_quicker = _picks_rows(x, index) and x.flags.c_contiguous
    return x.take(index[0], 0) if is_quicker else x[index]


def _scatter_add(*pieces: Any, places: Sequence[Index], shape: tuple[int, ...]) -> Any:
    dtype, repeats = pieces[0].dtype, list(map(most_repeats, places))
    is_long = dtype.char in "fF" and sum(repeats) > LONG
    out = np.zeros(shape, np.promote_types(dtype, float) if is_long else dtype)
    for piece, place, most in zip(pieces, places, repeats, strict=True):
        if most > 64 and _picks_rows(out, place) and out.size:  # NumPy is quick only along one axis
            width = out.size // len(out)
            rows = place[0][..., None] * width
            entries = np.broadcast_to(piece, (*place[0].shape, *shape[1:])).astype(
                out.dtype, copy=False
            )
            np.add.at(out.reshape(-1), (rows + np.arange(width)).ravel(), entries.ravel())
        elif most > 1:  # `+=` would count a repeated index once
            np.add.at(out, place, piece.astype(out.dtype, copy=False))
        else:
            out[place] += piece
    return out.astype(dtype, copy=False)[()]


scatter_add = Primitive(_scatter_add, each=at_its_place, kind=Kind.SCATTER)
getitem = Primitive(
    lambda x, index: x[index],
    lambda g, out, x, index: scatter_add(g, places=[index], shape=x.shape),
    kind=Kind.VIEW,
    name="getitem",
    forward=_getitem,
)


def along(axis: int, part: Any) -> Index:
    """Return the index that applies `part` to one (non-negative) axis."""
    return (slice(None),) * axis + (part,)


def one_axis(a: Any, axis: int | None) -> tuple[Any, int]:
    """Return `a` and its non-negative axis. `axis=None` stands for the flattened array."""
    a = as_array(a)
    a = a.reshape(-1) if axis is None or not a.ndim else a
    return a, normalize_axis_index(axis or 0, a.ndim)


def within(n: int, indices: Any, mode: str) -> Any:
    """Return indices for an axis of length `n`, as `take` and `put` read them."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    indices = own_index([indices])[0][0].astype(np.intp, casting="same_kind")
    return indices % n if mode == "wrap" else indices.clip(0, n - 1) if mode == "clip" else indices


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a, axis = one_axis(a, axis)
    return a[along(axis, within(a.shape[axis], indices, mode))].copy()


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError(f"compress needs a row of conditions, not shape {np.shape(condition)}")
    return take(a, np.flatnonzero(condition), axis)
