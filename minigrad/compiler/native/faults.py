"""Where native code must look for the overflows and invalid values that NumPy would report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.compiler import loops
from minigrad.compiler.program import Var
from minigrad.core.kinds import Kind
from minigrad.engine.nans import all_finite
from minigrad.rules import shapes

_SUMS = np.matmul, np.add.reduce, np.mean
_MOVES = shapes.transposed, shapes.reshaped, shapes.copied, shapes.broadcast
# An ∞ or NaN among this many operands shows in the result.
_PASSING: dict[Any, int | None] = {
    **dict.fromkeys([np.add, np.subtract, np.multiply, all_finite.function, *_SUMS]),
    **dict.fromkeys([np.divide, np.negative, np.sqrt, np.square, np.log], 1),
    **{op.function: 1 for op in _MOVES},
}


def has_infinity(ops: Sequence[Var], arguments: Sequence[Any]) -> bool:
    """Then ∞ may be meant, as in a mask, and each op must ask whether it has made a new one."""
    numbers = [x for op in ops for x in op.args if isinstance(x, float | np.floating)]
    given = *arguments, *(x for op in ops for x in op.args), np.array(numbers, float)
    return any(np.isinf(x).any() for x in given if type(x) is np.ndarray)


def must_be_finite(ops: Sequence[Var], holds_infinity: bool) -> set[Var]:
    """Return the ops whose result is checked, since a fault would not show in a later one."""
    if holds_infinity:
        return {op for op in ops if op.can_fail and op.primitive.function in _SUMS}
    seen, checked = set[Var](), set[Var]()
    for op in reversed(ops):
        if op.primitive in (loops.begin, loops.end):
            seen.clear()
        elif op.can_fail or op in seen:
            function = op.primitive.function
            is_whole_power = function is np.power and type(op.args[1]) is int and op.args[1] > 0
            is_index_only = op.primitive.kind in (Kind.VIEW, Kind.COPY)  # a cast checks itself
            checked |= set() if op in seen or is_index_only else {op}
            seen.update(
                x for x in op.args[: _PASSING.get(function, is_whole_power)] if type(x) is Var
            )
    return checked
