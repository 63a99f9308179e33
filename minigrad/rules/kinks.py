"""What a derivative of a derivative must know about cusps and ties.

At a cusp the first derivative is a convention, and the second does not exist. But the square of
such an op is often smooth, and then takes a rule of its own, which does not pass the cusp.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Params, Primitive
from minigrad.rules.activations import relu
from minigrad.rules.arithmetic import power
from minigrad.rules.complexes import COMPLEX, conj, direction
from minigrad.rules.elementary import absolute, arctan2, fabs, hypot
from minigrad.rules.norms import length, p_norm
from minigrad.rules.ordering import in_order
from minigrad.rules.reductions import largest, smallest, unreduce
from minigrad.rules.selection import copysign, fmax, fmin, maximum, minimum


def _winners_tie(out: Any, x: Any, axis: Any, keepdims: bool) -> Any:
    return (x == unreduce(out, x, axis)).sum(axis) > 1


# For each op that picks among entries, where it finds them equal.
TIES: dict[Primitive, Callable[..., Any]] = {
    **dict.fromkeys([maximum, minimum, fmax, fmin], lambda out, a, b: a == b),
    **dict.fromkeys([largest, smallest], _winners_tie),
    relu: lambda out, x: x == 0,
    in_order: lambda out, x, axis: np.diff(out, axis=axis) == 0,
}


def _p_norm_cusps(out: Any, x: Any, axis: Any, keepdims: bool, p: float) -> Any:
    return (out == 0) | ((p < 2) & np.any(x == 0, axis, keepdims=keepdims))


# For each op, the entries of its output at which it has no second derivative.
CUSPS: dict[Primitive, Callable[..., Any]] = {
    **dict.fromkeys([absolute, fabs, copysign, hypot, length], lambda out, *_, **__: out == 0),
    arctan2: lambda out, y, x: (y == 0) & (x == 0),
    p_norm: _p_norm_cusps,
    power: lambda out, a, b: (a == 0) & (b.real <= 1),
    direction: lambda out, z: z == 0,
}

# For each of those, an op that is 1, and whose slope is NaN at the cusps.
STEADY = {
    op: Primitive(
        lambda out, is_cusp: np.ones_like(out),
        lambda g, one, out, is_cusp: g * np.where(is_cusp, np.nan, 0).astype(g.dtype),
        kind=Kind.MAP,
        name=op.name,
    )
    for op in CUSPS
}
COMPLEX.update(STEADY.values())

# For each op, the rule of out²/2.
HALF_SQUARES: dict[Primitive, Callable[..., Any]] = {
    **dict.fromkeys([absolute, fabs, hypot], lambda i, g, args, params: g * conj(args[i])),
    length: lambda i, g, args, params: unreduce(g, args[0], params["axis"]) * args[0],
}


def power_share(
    op: Primitive, exponent: Any, i: int, g: Any, out: Any, args: Sequence[Any], params: Params
) -> Any:
    """Return input `i`'s share of the gradient `g` at `op(*args) ** exponent`, from 2 upwards."""
    slope = 2 if exponent == 2 else exponent * op(*args, **params) ** (exponent - 2)
    return HALF_SQUARES[op](i, g * slope, args, params)
