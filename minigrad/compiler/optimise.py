"""Ways to make a program shorter. None changes a result, a warning or an error."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from minigrad.compiler.program import Program, Var, key
from minigrad.core.arrays import array
from minigrad.core.kinds import Kind
from minigrad.rules import arithmetic, shapes
from minigrad.rules.indexing import getitem

_SAME_IF_ALIKE = {array, shapes.convert, shapes.broadcast, shapes.reshaped, shapes.raveled}
_NEUTRAL = {
    arithmetic.multiply: 1,
    arithmetic.divide: 1,
    arithmetic.power: 1,
    arithmetic.subtract: 0,
}


def live(program: Program) -> Program:
    """Drop what can neither reach an output, nor have an effect, nor fail."""
    needed, kept = set(program.outputs), []
    for op in reversed(program.ops):
        if op in needed or op.can_fail or op.has_effects:
            kept.append(op)
            needed.update(op.operands)
    return program._replace(inputs=[x for x in program.inputs if x in needed], ops=kept[::-1])


def simplified(op: Var, earlier: dict[Hashable, Var]) -> Var:
    """Return `op`, or an earlier variable if it only hands that on or repeats it."""
    if op.shape:
        _drop_broadcast(op)
    if same := _unchanged(op):
        return same
    # A transpose costs nothing, and reads better in place.
    if op.has_effects or op.primitive is shapes.transposed:
        return op
    same = earlier.setdefault((op.primitive, *map(key, op.args), *map(key, op.params.items())), op)
    same.can_fail |= op.can_fail
    return same


def _unchanged(op: Var) -> Var | None:
    primitive, first, found = op.primitive, op.operands[0] if op.operands else op, None
    if primitive in _NEUTRAL:
        a, b = op.args
        is_swapped = primitive is arithmetic.multiply and _is_all(a, 1)
        found = a if _is_all(b, _NEUTRAL[primitive]) else b if is_swapped else None
    elif primitive in _SAME_IF_ALIKE or (primitive is shapes.copied and op.params["order"] == "K"):
        found = op.args[0]
    elif primitive is getitem and len(op.operands) == 1 and op.args[0] is first:
        index = op.params["index"]
        if all(x is ... for x in index):  # as of a number that has been made an array
            found = (
                first.args[0] if first.primitive is array and op.type is not np.ndarray else first
            )
    elif first.primitive is primitive and (
        primitive is arithmetic.negative
        or (primitive is shapes.transposed and op.params == first.params == {"axes": (1, 0)})
    ):
        found = first.args[0]
    is_alike = type(found) is Var and found.type is op.type and found.dtype == op.dtype
    return found if is_alike and (found.shape, found.strides) == (op.shape, op.strides) else None  # type: ignore[union-attr]


def _is_all(x: Any, number: Any) -> bool:
    if type(x) is Var or type(x) in (list, tuple):
        return False
    is_equal = x == number
    return bool(is_equal.all() if type(x) is np.ndarray else is_equal) and (
        number != 0 or (np.isrealobj(x) and bool(np.all(np.signbit(x) == np.signbit(number))))
    )


def _drop_broadcast(op: Var) -> None:
    """A MAP broadcasts by itself, as long as another operand has the full shape."""
    if op.primitive.kind is not Kind.MAP or len(op.args) != 2 or op.has_effects:
        return
    for i, (x, other) in enumerate([op.args, op.args[::-1]]):
        if type(other) is Var and (other.shape, other.strides) == (op.shape, op.strides):
            if type(x) is Var and x.primitive is shapes.broadcast:
                small = x.args[0]
            elif type(x) is np.ndarray and x.size and _is_all(x, x.flat[0]):
                small = x.flat[0]
            else:
                continue
            return op.take((other, small) if i else (small, other), op.params)
