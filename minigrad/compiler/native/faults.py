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
_ADDING = Kind.SCATTER, Kind.MATRIX, Kind.OPAQUE
_MOVES = shapes.transposed, shapes.reshaped, shapes.copied, shapes.broadcast
# An ∞ or NaN among this many operands shows in the result.
_PASSING: dict[Any, int | None] = {
    **dict.fromkeys([np.add, np.subtract, np.multiply, *_SUMS]),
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
        sums = (op for op in ops if op.primitive.function in _SUMS or op.primitive.kind in _ADDING)
        return {op for op in sums if op.can_fail}
    seen, checked = set[Var](), set[Var]()
    for op in reversed(ops):
        if op.primitive in (loops.begin, loops.end):
            seen.clear()
        elif op.can_fail or op in seen:
            is_index_only = op.primitive.kind in (Kind.VIEW, Kind.COPY)  # a cast checks itself
            if op not in seen and not is_index_only:
                checked.add(op)
            if op in seen or op in checked:
                seen.update(x for x in _shown_by(op) if type(x) is Var)
    return checked


def _shown_by(op: Var) -> Any:
    """Return the arguments in which an ∞ or NaN would not get past the check of the result."""
    function = op.primitive.function
    if op.primitive is all_finite:
        return op.args
    is_partial = 0 in op.shape or op.params.get("where", True) is not True
    if is_partial or op.dtype not in (np.float32, np.float64):
        return ()
    is_whole_power = function is np.power and type(op.args[1]) is int and op.args[1] > 0
    return op.args[: _PASSING.get(function, is_whole_power)]
