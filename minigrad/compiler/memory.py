"""Which variables share memory, and which buffers can take a later result."""

import math
from collections.abc import Callable
from types import FunctionType

import numpy as np

from minigrad.compiler.program import Formula, Member, Var

_ALLOCATING = {
    np.where,
    np.dot,
    np.concatenate,
    np.stack,
    np.array,
    *map(Member, ["dot", "copy", "take", "sum"]),
}
LARGE = 4096  # entries; below this, a new array costs next to nothing


def is_fresh(var: Var) -> bool:
    """Tell whether a variable surely has memory of its own."""
    function = var.function
    if type(function) is Formula or function is None:
        return False
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    is_atomic = type(function) is FunctionType and function.__module__.startswith("minigrad.")
    return is_ufunc or is_atomic or function in _ALLOCATING


def owners(ops: list[Var]) -> Callable[[Var], set[Var]]:
    """Return a function that gives the variables whose memory a variable may lie in."""
    found: dict[Var, set[Var]] = {}

    def of(var: Var) -> set[Var]:
        return found.get(var) or {var}

    for op in ops:
        if (op.shape or op.dtype is None) and not is_fresh(op):
            found[op] = set().union(*(of(x) for x in op.operands() if x.shape or x.dtype is None))
    return of


def is_large(var: Var) -> bool:
    return math.prod(var.shape) >= LARGE


def reusable(ops: list[Var], outputs: list[Var], time: dict[Var, int]) -> dict[Var, Var]:
    """Map entrywise steps to an operand that they may overwrite. `time` is when each one runs."""
    of, last = owners(ops), dict[Var, int]()
    for op in ops:
        for owner in (
            owner for x in op.operands() if x.shape or x.dtype is None for owner in of(x)
        ):
            last[owner] = max(last.get(owner, 0), time[op])
    last |= {owner: len(ops) for var in outputs for owner in of(var)}
    return {
        op: x
        for op in ops
        if isinstance(op.function, np.ufunc)
        and not op.function.signature
        and not op.kwargs
        and is_large(op)
        for x in op.operands()[::-1]
        if (x.shape, x.dtype) == (op.shape, op.dtype) and is_fresh(x) and last[x] == time[op]
    }
