"""Handing one op back to NumPy, between two stretches of native code."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.errors import RunEagerly
from minigrad.compiler.native.values import Value, view_of
from minigrad.compiler.program import Var, mapped
from minigrad.core.kinds import Kind


class Held(NamedTuple):
    """An object that only Python reads."""

    slot: int


class ByNumpy:
    """Computes `op` from the `places` of its operands, and puts the result at `target`."""

    def __init__(self, op: Var, places: dict[Var, Any], target: Any) -> None:
        # As they are now, since NumPy's back end goes on to change a program's ops.
        self._op, self._types = copy(op), {var: var.type for var in places}
        self._places, self._target = places, target

    def __call__(self, table: list[Any]) -> None:
        op, target = self._op, self._target

        def real(var: Any) -> Any:
            if type(var) is not Var:
                return var
            if type(x := self._places[var]) is Held:
                return table[x.slot]
            if self._types[var] is not np.ndarray:
                return self._types[var](view_of(x, table)[()])
            may_be_kept = op.has_effects or type(target) is Held
            return view_of(x, table).copy("K") if may_be_kept else view_of(x, table)

        result = op.primitive.forward(*mapped(real, op.args), **mapped(real, op.params))
        if op.primitive.kind is Kind.CHECK and not result:
            raise RunEagerly
        if type(target) is Held:
            table[target.slot] = result
        elif (type(result), np.shape(result), np.result_type(result)) != (
            op.type,
            op.shape,
            op.dtype,
        ):
            raise RunEagerly
        elif op.shape:
            is_borrowed = np.may_share_memory(result, table[0])  # the arena is used again
            table[target.buffer.slot] = in_order(
                result.copy("K") if is_borrowed else result, target
            )
        else:
            view_of(target, table)[()] = result


def in_order(array: np.ndarray, like: Value) -> np.ndarray:
    """Return `array`, or a copy if its entries do not lie as those of `like` do."""
    sides = zip(array.strides, like.steps, strict=True)
    if all(stride == step * array.itemsize or not step for stride, step in sides):
        return array
    (ordered := blank(like))[...] = array
    return ordered


def blank(like: Value) -> np.ndarray:
    strides = [step * like.dtype.itemsize for step in like.steps]
    return np.ndarray(like.shape, like.dtype, strides=strides)
