"""Reading parts of an array, and putting an array together from parts."""

import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.rules.primitive import Boxed, Params, Primitive, Reach, as_array, implements

Index = tuple[Any, ...]


class Join(Primitive):
    """A primitive of any number of inputs, where input `i` lands in `out[places[i]]`."""

    def pull(self, i: int, g: Any, out: Any, args: Sequence[Any], params: Params) -> Any:
        return getitem(g, index=params["places"][i])


def own_index(index: Any) -> Index:
    """Return `index` as a tuple that shares no mutable part with the caller's."""
    return tuple(map(_own_part, index)) if isinstance(index, tuple) else (_own_part(index),)


def _own_part(part: Any) -> Any:
    if part is None or part is Ellipsis or type(part) is int:
        return part
    if isinstance(part, slice):
        bounds = part.start, part.stop, part.step
        return slice(*(None if bound is None else operator.index(bound) for bound in bounds))
    if isinstance(part, Boxed) and as_array(part).dtype.kind == "f":
        raise IndexError("an index must hold integers or booleans, not a tensor of floats")
    array = np.array(part)
    return array.astype(np.intp) if array.size == 0 and array.dtype != bool else array[()]


def _scatter_add(*pieces: Any, places: Sequence[Index], shape: tuple[int, ...]) -> Any:
    out = np.zeros(shape, pieces[0].dtype)
    for piece, place in zip(pieces, places, strict=True):
        if any(isinstance(part, np.ndarray) and part.dtype != bool for part in place):
            np.add.at(out, place, piece)  # `+=` would count a repeated index once
        else:
            out[place] += piece
    return out if shape else out[()]


scatter_add = Join("scatter_add", _scatter_add, reach=Reach.SELECT)
getitem = Primitive(
    "getitem",
    lambda x, index: x[index],
    lambda g, out, x, index: scatter_add(g, places=[index], shape=x.shape),
    reach=Reach.VIEW,
)
concatenated = Join(
    "concatenate", lambda *xs, axis, places: np.concatenate(xs, axis), reach=Reach.COPY
)
stacked = Join("stack", lambda *xs, axis, places: np.stack(xs, axis), reach=Reach.COPY)


def along(axis: int, part: Any) -> Index:
    """Return the index that applies `part` to one (non-negative) axis."""
    return (slice(None),) * axis + (part,)


@implements(np.concatenate)
def concatenate(arrays: Iterable[Any], axis: int | None = 0) -> Any:
    arrays = [as_array(a) for a in arrays]
    if axis is None:
        arrays, axis = [a.reshape(-1) for a in arrays], 0
    if len({a.ndim for a in arrays}) > 1 or arrays[0].ndim == 0:
        shapes = ", ".join(dict.fromkeys(str(a.shape) for a in arrays))
        raise ValueError(
            f"concatenate needs arrays with the same number of axes, at least one; got shapes "
            f"{shapes}. Use np.stack to join scalars."
        )
    axis = normalize_axis_index(axis, arrays[0].ndim, "concatenate")
    edges = accumulate((a.shape[axis] for a in arrays), initial=0)
    places = [along(axis, slice(*pair)) for pair in pairwise(edges)]
    return concatenated(*arrays, axis=axis, places=places)


@implements(np.stack)
def stack(arrays: Iterable[Any], axis: int = 0) -> Any:
    arrays = [as_array(a) for a in arrays]
    axis = normalize_axis_index(axis, arrays[0].ndim + 1, "stack")
    return stacked(*arrays, axis=axis, places=[along(axis, i) for i in range(len(arrays))])
