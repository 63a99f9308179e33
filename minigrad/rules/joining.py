"""The stack and split families."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.core.arrays import as_array
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.indexing import along, at_its_place
from minigrad.rules.shapes import astype


def _joined(join: Any) -> Primitive:
    def forward(*parts: Any, axis: int, places: Any) -> Any:
        return join(parts, axis)

    return Primitive(forward, each=at_its_place, kind=Kind.COPY, name=join.__name__)


concatenated, stacked = _joined(np.concatenate), _joined(np.stack)


def _is_number(x: Any) -> bool:
    return x.__class__ in (int, float, complex)


def _parts(arrays: Iterable[Any], dtype: Any, casting: Any) -> list[Any]:
    parts = [as_array(a) for a in arrays]
    if dtype is not None or casting in ("no", "equiv"):  # NumPy checks the casts
        np.concatenate([np.empty(0, a.dtype) for a in parts], dtype=dtype, casting=casting)
    return parts if dtype is None else [astype(a, dtype) for a in parts]


@implements(np.concatenate)
def concatenate(
    arrays: Iterable[Any], axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if axis is None and dtype is None:  # Python's numbers take the type of the arrays
        arrays = list(arrays)
        common = np.result_type(*(a if _is_number(a) else as_array(a).dtype for a in arrays))
        arrays = [astype(as_array(a), common) if _is_number(a) else a for a in arrays]
    arrays = _parts(arrays, dtype, casting)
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
def stack(arrays: Iterable[Any], axis: int = 0, *, dtype: Any = None) -> Any:
    arrays = _parts(arrays, dtype, "same_kind")
    axis = normalize_axis_index(axis, arrays[0].ndim + 1, "stack")
    return stacked(*arrays, axis=axis, places=[along(axis, i) for i in range(len(arrays))])


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([as_array(arr), as_array(values)], axis)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    axis = normalize_axis_index(axis, ary.ndim, "split")
    parts = np.array_split(np.arange(ary.shape[axis]), indices_or_sections)
    return [ary[along(axis, slice(p[0], p[-1] + 1) if p.size else slice(0))] for p in parts]
