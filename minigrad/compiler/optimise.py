"""Passes that make a program shorter. None changes a result by more than the sign of a zero."""

import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from minigrad.compiler.program import Formula, Member, Var, key, mapped
from minigrad.seeding import uniform

_COPIES = {np.array, np.asanyarray, np.copy, np.positive, np.broadcast_to, np.reshape}
_COPIES |= {Member(name) for name in ("astype", "view", "reshape", "ravel")}
_NEVER_SHARED = {uniform, Member("T", False)}  # the second costs nothing, and reads better in place
_NEUTRAL = {np.multiply: 1, np.divide: 1, np.power: 1, np.add: 0, np.subtract: 0}


def has_effect(op: Var) -> bool:
    return op.function is uniform or (
        type(op.function) is Formula and op.function.check is not None
    )


def live(ops: list[Var], outputs: list[Var]) -> list[Var]:
    """Drop what neither an output nor a check depends on."""
    needed, kept = set(outputs), []
    for op in reversed(ops):
        if op in needed or has_effect(op):
            kept.append(op)
            needed.update(op.operands())
    return kept[::-1]


def simplified(ops: list[Var]) -> tuple[list[Var], dict[Var, Var]]:
    """Drop steps that do nothing or repeat an earlier one. Also return what replaces them."""
    replaced: dict[Var, Var] = {}
    earlier: dict[Hashable, Var] = {}
    kept = []

    def current(x: Any) -> Any:
        return replaced.get(x, x) if type(x) is Var else x

    for op in ops:
        op.args, op.kwargs = mapped(current, op.args), op.kwargs and mapped(current, op.kwargs)
        _drop_broadcasts(op)
        same = _unchanged(op) or op
        if same is op and op.function not in _NEVER_SHARED:
            same = earlier.setdefault((op.function, op.kind, key(op.args), key(op.kwargs)), op)
        if same is op:
            kept.append(op)
        else:
            replaced[op], same.name = same, same.name or op.name
    return kept, replaced


def _unchanged(op: Var) -> Var | None:
    """Return the earlier variable that `op` merely hands on, if there is one."""
    function, (first, *rest) = op.function, op.args or [None]
    found = None
    is_copy = function in _COPIES or (
        function in (Member("copy"), operator.getitem) and rest in ([], [()])
    )
    if is_copy and not (function == Member("view") and rest):
        found = first
    elif function in _NEUTRAL and not op.kwargs:
        if _is_all(rest[0], _NEUTRAL[function]):
            found = first
        elif function in (np.add, np.multiply) and _is_all(first, _NEUTRAL[function]):
            found = rest[0]
    elif function in (Member("T", False), np.negative) and first.function == function:
        found = first.args[0]
    is_like = type(found) is Var and (found.kind, found.shape, found.dtype) == (
        op.kind,
        op.shape,
        op.dtype,
    )
    return found if is_like else None


def _is_all(x: Any, number: int) -> bool:
    x = x.value if type(x) is Var else x
    return x is not None and bool(np.all(x == number))


def _drop_broadcasts(op: Var) -> None:
    """A ufunc broadcasts by itself, as long as another operand has the full shape."""
    if (
        not op.shape
        or not isinstance(op.function, np.ufunc)
        or op.function.signature
        or len(op.args) != 2
    ):
        return
    for i, (x, other) in enumerate([op.args, op.args[::-1]]):
        if type(x) is type(other) is Var and x.shape and other.shape == op.shape:
            if x.function is np.broadcast_to:
                small = x.args[0]
            elif x.value is not None and x.value.size and _is_all(x, x.value.flat[0]):
                small = x.value.flat[0]
            else:
                continue
            op.args = (other, small) if i else (small, other)
            return


def with_array_scalars(ops: list[Var]) -> list[Var]:
    """Give ufuncs their single numbers as 0-d arrays, which they take in half the time."""
    made: dict[Hashable, Var] = {}
    result = []

    def as_array(x: Any, like: Var, op: Var) -> Any:
        is_number = (
            x.is_weak or x.dtype == like.dtype
            if type(x) is Var
            else type(x) in (int, float, like.dtype.type)
        )
        if not is_number or (op.function is np.subtract and x == 1):  # y * (1 - y) stays legible
            return x
        if (known := made.get(which := (key(x), like.dtype))) is None:
            known = made[which] = Var(np.zeros((), like.dtype), np.asarray, (x, like.dtype))
            known.phase = op.phase
            if type(x) is Var:
                result.append(known)
            else:
                with np.errstate(all="ignore"):
                    known.function, known.value = None, np.array(x, like.dtype)
        return known

    for op in ops:
        if (
            isinstance(op.function, np.ufunc)
            and op.function not in (np.power, np.ldexp)
            and len(op.args) == 2
        ):
            a, b = op.args
            is_array = [type(x) is Var and bool(x.shape) for x in op.args]
            if is_array == [True, False] and a.dtype.kind == "f":
                op.args = a, as_array(b, a, op)
            elif is_array == [False, True] and b.dtype.kind == "f":
                op.args = as_array(a, b, op), b
        result.append(op)
    return result
