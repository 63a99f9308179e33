"""What a derivative of a derivative must know about cusps and ties.

At a cusp the first derivative is a convention, and the second does not exist. But the square of
such an op is often smooth, and then takes a rule of its own, which does not pass the cusp.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.rules.activations import relu
from minigrad.rules.arithmetic import power
from minigrad.rules.elementary import absolute, arctan2, fabs, hypot
from minigrad.rules.norms import length, p_norm
from minigrad.rules.ordering import in_order
from minigrad.rules.primitive import Boxed, Params, Primitive, Reach, plain
from minigrad.rules.reductions import largest, smallest, unreduce
from minigrad.rules.selection import copysign, fmax, fmin, maximum, minimum
from minigrad.tracing import surely_all


def _ties(out: Any, x: Any, axis: int) -> Any:
    rows = np.swapaxes(out, axis, -1)
    is_tie = np.diff(rows, prepend=np.nan, append=np.nan) == 0
    return np.swapaxes(is_tie[..., :-1] | is_tie[..., 1:], axis, -1)


def _p_norm_cusps(out: Any, x: Any, axis: Any, keepdims: bool, p: float) -> Any:
    return (out == 0) | ((p < 2) & np.any(x == 0, axis, keepdims=keepdims))


# For each op, the entries of its output at which it has no second derivative.
CUSPS: dict[Primitive, Callable[..., Any]] = {
    **dict.fromkeys([absolute, fabs, copysign, hypot, length], lambda out, *_, **__: out == 0),
    arctan2: lambda out, y, x: (y == 0) & (x == 0),
    in_order: _ties,
    p_norm: _p_norm_cusps,
    power: lambda out, a, b: (a == 0) & (b <= 1),
}


def _steady(op: Primitive) -> Primitive:
    """Return an op that is 1, and whose slope is NaN at the cusps of `op`."""
    return Primitive(
        op.name,
        lambda out, is_cusp: np.ones_like(out),
        lambda g, one, out, is_cusp: g * np.where(is_cusp, np.nan, 0).astype(g.dtype),
        reach=Reach.ENTRYWISE,
    )


_STEADY = {op: _steady(op) for op in CUSPS}


def spoil_at_cusps(op: Primitive, g: Any, out: Any, args: Sequence[Any], params: Params) -> Any:
    """Return `g`, which then has the derivative NaN wherever `op` has no second one."""
    if op not in CUSPS or (op is power and not all(isinstance(x, Boxed) for x in args)):
        return g
    is_cusp = CUSPS[op](plain(out), *plain(args), **params)
    return g if surely_all(~is_cusp) else g * _STEADY[op](out, is_cusp=is_cusp)


# For each op, the rule of out²/2. An op that picks an entry passes on that entry's square.
HALF_SQUARES: dict[Primitive, Callable[..., Any]] = {
    **dict.fromkeys([absolute, fabs, hypot], lambda i, g, out, args, params: g * args[i]),
    length: lambda i, g, out, args, params: unreduce(g, args[0], params["axis"]) * args[0],
    **{
        op: lambda i, g, out, args, params, op=op: op.pull(i, g, out, args, params) * args[i]
        for op in (relu, maximum, minimum, fmax, fmin, largest, smallest, in_order)
    },
}


def power_share(
    op: Primitive, exponent: Any, i: int, g: Any, out: Any, args: Sequence[Any], params: Params
) -> Any:
    """Return input `i`'s share of the gradient `g` at `op(*args) ** exponent`, from 2 upwards."""
    slope = 2 if exponent == 2 else exponent * out ** (exponent - 2)
    return HALF_SQUARES[op](i, g * slope, out, args, params)
