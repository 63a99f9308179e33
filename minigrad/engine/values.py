"""How data enters a graph: as a read-only copy, so that no later write can change a gradient."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy import ndarray

from minigrad.core.arrays import array
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Boxed, Primitive

# A read-only ndarray, or a NumPy scalar in place of a 0-d array.
Value = Any

_REAL = int, float, np.bool_, np.integer, np.floating
_TWO_PARTS = (
    "an input must be real, but this is complex: pass its two parts, z.real and z.imag, "
    "and compute with x + 1j * y"
)
_LARGE = 4096  # entries; below this, looking for an earlier copy costs more than it saves
_copies: WeakValueDictionary[int, Value] = WeakValueDictionary()


def seal(value: Any) -> Value:
    """Make a value of an array or NumPy scalar that nobody else can write to."""
    if isinstance(value, ndarray):
        if not value.ndim:
            return value[()]
        value.setflags(False)  # type: ignore[call-arg]  # a third of the time of write=False
    elif isinstance(value, Boxed):
        raise TypeError("a tensor cannot hold a batch of vmap")
    return value


def enter(data: Any, dtype: Any = None, may_be_complex: bool = False) -> Value:
    """Return a private copy of a user's numbers, or raise an error that says what they are."""
    if type(data) is ndarray:
        if dtype is None and data.dtype.kind in ("biufc" if may_be_complex else "biuf"):
            return seal(data.copy("K")) if data.size < _LARGE else _enter_once(data)
    elif isinstance(data, ndarray) and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask: pass array.filled(...) instead")
    elif isinstance(data, np.matrix) or hasattr(data, "toarray"):
        raise TypeError(
            f"`*` means something else for a {type(data).__name__}: "
            "write `@`, or pass np.asarray(matrix), or matrix.toarray() if it is sparse"
        )
    copy = array(data)
    copy = copy if may_be_complex and copy.dtype.kind == "c" else _real(copy)
    return seal(copy if dtype is None else _real(copy.astype(dtype, copy=False)))


def operand(x: Any, args: Sequence[Any]) -> Value:
    """Enter one of an op's `args`. Python's `1j` takes the precision of the others."""
    if x.__class__ is not complex:
        return enter(x, None, True)
    # It cannot stay as it is: with a float64, which is a float too, Python would do the sum itself.
    dtype = np.result_type(1j, *(y.dtype for y in args if hasattr(y, "dtype")))
    return array([x], dtype)[0]


def require_real(result: Any) -> None:
    if isinstance(result, complex) or (hasattr(result, "dtype") and result.dtype.kind == "c"):
        raise TypeError(
            "a result must be real to be differentiated, but this is complex: take its .real or "
            "abs(), or both parts with np.stack([z.real, z.imag])"
        )


def _enter_once(data: ndarray) -> Value:
    """Copy a large array, unless a live graph holds an equal copy: a loop may use it often."""
    if _copies.get(id(owner := data if data.base is None else data.base)) is owner:
        return data  # it is such a copy, or a view of one, as when a rule runs on tensors
    copy = _copies.get(id(data))
    if copy is None or not identical(copy, data):
        copy = _copies[id(data)] = seal(data.copy("K"))
        _copies[id(copy)] = copy
    return copy


def _real(data: ndarray) -> ndarray:
    kind = data.dtype.kind
    if kind in "biuf":
        return data
    if kind == "c":
        raise TypeError(_TWO_PARTS)
    odd = [x for x in islice(data.flat, None if kind == "O" else 1) if not isinstance(x, _REAL)]
    if kind == "O" and not odd:  # such as a table with columns of booleans and of floats
        return data.astype(np.float64)
    what = {"U": "text", "S": "text", "T": "text"}.get(kind, str(data.dtype))
    example = f", such as {np.asarray(odd[0]).tolist()!r:.60}" if odd else ""
    raise TypeError(f"minigrad works on numbers, but got {what} data{example}")


@partial(Primitive, kind=Kind.REDUCE)
def identical(a: ndarray, b: ndarray) -> bool:
    """Compare two arrays bit by bit, so that NaN equals NaN and 0.0 differs from -0.0."""
    if a.shape != b.shape or a.dtype != b.dtype or a.flat[:8].tobytes() != b.flat[:8].tobytes():
        return False
    bits = f"u{a.itemsize}" if a.itemsize <= 8 else f"V{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())
