"""Reading parts of an array, and the adjoint: adding parts into an array."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.rules.primitive import Boxed, Params, Primitive, Reach, as_array, implements, plain
from minigrad.rules.shapes import LONG, identity
from minigrad.tracing import array, atomic

Index = tuple[Any, ...]
_FIXED = {int, type(None), type(...)}


class Join(Primitive):
    """A primitive of any number of inputs, where input `i` lands in `out[places[i]]`."""

    def pull(self, i: int, g: Any, out: Any, args: Sequence[Any], params: Params) -> Any:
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
    part = array(plain(part))
    return part.astype(np.intp) if part.size == 0 and part.dtype != bool else part[()]


def _most_repeats(index: Index) -> int:
    """Return a bound on how often `index` names one entry."""
    if np.ndarray not in map(type, index):
        return 1
    return math.prod(x.size for x in index if type(x) is np.ndarray and x.dtype != bool)


@atomic
def _scatter_add(*pieces: Any, places: Sequence[Index], shape: tuple[int, ...]) -> Any:
    dtype, repeats = pieces[0].dtype, list(map(_most_repeats, places))
    out = np.zeros(shape, np.float64 if dtype == np.float32 and sum(repeats) > LONG else dtype)
    for piece, place, most in zip(pieces, places, repeats, strict=True):
        if most > 1:  # `+=` would count a repeated index once
            np.add.at(out, place, piece.astype(out.dtype, copy=False))
        else:
            out[place] += piece
    return out.astype(dtype, copy=False)[()]


scatter_add = Join("scatter_add", _scatter_add, reach=Reach.SELECT)
getitem = Primitive(
    "getitem",
    lambda x, index: x[index],
    lambda g, out, x, index: scatter_add(g, places=[index], shape=x.shape),
    reach=Reach.VIEW,
)


def along(axis: int, part: Any) -> Index:
    """Return the index that applies `part` to one (non-negative) axis."""
    return (slice(None),) * axis + (part,)


def one_axis(a: Any, axis: int | None) -> tuple[Any, int]:
    """Return `a` and its non-negative axis. `axis=None` stands for the flattened array."""
    a = as_array(a)
    a = a.reshape(-1) if axis is None or not a.ndim else a
    return a, normalize_axis_index(axis or 0, a.ndim)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    (a, axis), (indices,) = one_axis(a, axis), own_index([indices])
    indices, n = indices[0].astype(np.intp, casting="same_kind"), a.shape[axis]
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode != "raise":
        indices = indices % n if mode == "wrap" else np.clip(indices, 0, n - 1)
    return identity(a[along(axis, indices)])
