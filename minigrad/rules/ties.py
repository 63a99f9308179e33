"""What equal and nearly equal eigenvalues or singular values do to derivatives.

The values lie sorted in a row. NumPy finds them in float64, also for a float32 matrix.
"""

from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.rules.complexes import COMPLEX, imag_part, is_complex

MATRIX = -2, -1  # the axes of one in a stack
EPS = float(np.finfo(np.float64).eps)
ROUNDING = 8 * EPS  # of a decomposition, relative to the largest value. It hardly grows with n


def tolerance(dtype: Any) -> float:
    """Return the share of a gradient that may be lost without a word."""
    return 3e-3 if np.finfo(dtype).bits == 32 else 1e-7


def lasting(growth: Any, dtype: Any) -> Any:
    """Return how many orders of a derivative are sound, if rounding grows so much in each."""
    orders = np.log(tolerance(dtype) / np.finfo(dtype).eps) / np.log(np.maximum(growth, 2))
    return np.nan_to_num(orders)


def top(x: Any, axis: Any = -1) -> Any:
    return abs(x).max(axis, keepdims=True, initial=0)


def is_nil(gaps: Any, values: Any) -> Any:
    return abs(plain(gaps)) <= ROUNDING * top(plain(values))


def inverse(gaps: Any, values: Any) -> Any:
    """Return 1 / gaps, and 0 at a tie."""
    return 1 / np.where(is_nil(gaps, values), np.inf, gaps)


@Primitive
def tied(values: Any) -> Any:
    """Mark the values that equal a neighbour, but for rounding."""
    gaps, is_tie = abs(values[..., 1:] - values[..., :-1]), np.zeros(values.shape, bool)
    is_tie[..., 1:] = is_nil(gaps, values) | (gaps <= np.spacing(abs(values[..., 1:])))
    is_tie[..., :-1] |= is_tie[..., 1:]
    return is_tie


@Primitive
def _shares(values: Any) -> Any:
    # Any other split is a slope too, so in doubt values stay apart: small ones may be exact.
    runs = np.zeros(values.shape, int)
    runs[..., 1:] = abs(values[..., 1:] - values[..., :-1]) > ROUNDING * abs(values[..., 1:])
    runs = runs.cumsum(-1)
    ties = runs[..., None] == runs[..., None, :]
    return ties / ties.sum(-1, keepdims=True)


# A copy, in which equal values share their gradients evenly.
shared = Primitive(
    lambda values: values,
    lambda g, out, values: (g[..., None, :] @ _shares(plain(values)))[..., 0, :],
    kind=Kind.REDUCE,
    name="ties",
)


def guard(name: str) -> Primitive:
    """Return an op that copies `x` with only as many derivatives as `orders` says. Then: NaN.

    A rule cannot tell an unused vector from one whose gradient happens to be 0, as in
    `v * log(w) @ v.T` at the identity. This op is entrywise, so the masked sweep can.
    """
    op: Primitive = Primitive(
        lambda x, orders: np.where(orders < 0, np.nan, x),
        lambda g, out, x, orders: limited(op, g, x, orders),
        None,
        kind=Kind.MAP,
        name=name,
    )
    COMPLEX.add(op)
    return op


def limited(guard: Primitive, share: Any, x: Any, orders: Any) -> Any:
    """Return `share`, which is a first derivative for `x`, good for that many orders."""
    return share * (1 + guard(0 * x, orders - 1))


@Primitive
@np.errstate(all="ignore")
def sound_orders(core: Any, values: Any, g: Any, sides: Any, dtype: Any) -> Any:
    """Return for each matrix how many orders of its derivative survive the division by gaps.

    `g` is the gradient at the vectors. `core` is the share in their basis: on the diagonal the
    values' own part, elsewhere a difference of parts of `g`, over a gap. A matrix that is not
    square has further singular values of 0, and `sides` are the same two things for those gaps.
    """
    n = values.shape[-1]
    eye, limit = np.eye(n, dtype=bool), tolerance(dtype) / np.finfo(dtype).eps
    most, own, sizes = top(values), abs(core.diagonal(0, -2, -1))[..., None, :], top(g, -2)
    outer_sizes, outer_turns = (0, 0) if sides is None else (top(x, -2) for x in sides)
    gaps = np.where(eye, np.inf if sides is None else values, abs(values - values.mT))
    turns = np.where(eye, outer_turns, abs(core))
    used_gaps = np.where(np.where(eye, outer_sizes, sizes + sizes.mT) != 0, gaps, np.inf)
    nearest = used_gaps.min(MATRIX, keepdims=True, initial=np.inf)
    unit = top(turns + own, MATRIX) + np.finfo(np.float64).tiny

    def length(x: Any) -> Any:
        return np.sqrt(((x / unit) ** 2).sum(MATRIX, keepdims=True))

    whole = np.maximum(length(turns + own * eye), 1)
    sizes = sizes + abs(values) * own  # `g` may hold functions of the values, which were rounded
    noise = length(np.where(eye, outer_sizes, sizes + sizes.mT) / used_gaps)
    noise /= max(n, 1) ** 0.2  # the largest of many entries overstates the typical one
    # A share that is all rounding may just be 0, as at a minimum. Only close values make it a
    # fault: close beside the largest, or beside 1, the scale on which functions like exp change.
    closeness = 4 * np.maximum(most, 1) / nearest
    orders = np.maximum(lasting(np.fmin(noise / length(turns), closeness), dtype), 1)
    # The next derivative of a vector divides by the gaps between the unused ones too.
    is_crowded = (gaps * n * limit <= 8 * most).any(MATRIX, keepdims=True) & (nearest < np.inf)
    orders = np.where(is_crowded, np.minimum(orders, 1), orders)
    # Where the difference does not cancel, the error of the gap itself counts.
    blur = length(np.where(turns > 100 * top(own), turns, 0) * (EPS * most / used_gaps))
    is_lost = (np.fmin(noise / whole, closeness) > limit) | (blur > tolerance(dtype) * whole)
    return np.where(is_lost | is_nil(nearest, values), 0, orders)


@partial(Primitive, kind=Kind.CHECK)
def _unless_turned(turns: Any, sizes: Any, name: str, dtype: Any) -> bool:
    if (abs(turns) > tolerance(dtype) * top(sizes, MATRIX)).any():
        raise ValueError(
            f"the result depends on the phase of a complex vector from {name}, which is arbitrary: "
            "use the vector v as in abs(v), v / v[0] or v.conj() @ a @ v"
        )
    return True


def require_free_phases(name: str, overlaps: Any, g: Any, values: Any, dtype: Any) -> None:
    """`overlaps` has g·v for each vector on its diagonal. `g` has the values' in its first row."""
    if is_complex(overlaps):
        turns = imag_part(plain(overlaps)) * np.eye(overlaps.shape[-1])
        sizes = top(plain(g)[..., 1:, :], -2) + abs(plain(g)[..., :1, :] * plain(values))
        _unless_turned(turns, sizes, name, dtype)
