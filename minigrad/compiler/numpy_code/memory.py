"""Which variables share memory, and which buffers can take a later result."""

import math
from collections.abc import Callable

import numpy as np

from minigrad.compiler.program import Program, Var
from minigrad.core.kinds import Kind
from minigrad.rules.aliasing import assigned

LARGE = 4096  # entries; below this, a new array costs next to nothing


def is_fresh(var: Var) -> bool:
    return var.primitive is not None and var.primitive.kind not in (Kind.VIEW, Kind.OPAQUE)


def _holds_memory(var: Var) -> bool:
    return var.type is np.ndarray or var.dtype is None


def owners(ops: list[Var]) -> Callable[[Var], set[Var]]:
    """Return a function that gives the variables whose memory a variable may lie in."""
    found: dict[Var, set[Var]] = {}

    def of(var: Var) -> set[Var]:
        return found.get(var) or {var}

    for op in ops:
        if _holds_memory(op) and not is_fresh(op):
            found[op] = {op}.union(*(of(x) for x in op.operands if _holds_memory(x)))
    return of


def can_overwrite(op: Var) -> bool:
    if op.primitive is assigned:
        return not op.params["route"] and bool(op.shape)
    is_entrywise = op.primitive.kind in (Kind.MAP, Kind.SELECT) and not op.params
    return is_entrywise and type(op.primitive.function) is np.ufunc and math.prod(op.shape) >= LARGE


def reusable(program: Program, time: dict[Var, int]) -> dict[Var, Var]:
    """Map steps to an operand that they may overwrite. `time` is when each one runs."""
    arrays = [op for op in program.ops if op.shape and can_overwrite(op)]
    of, last = owners(program.ops if arrays else []), dict[Var, int]()
    for op in program.ops if arrays else ():
        for owner in (owner for x in op.operands if _holds_memory(x) for owner in of(x)):
            last[owner] = max(last.get(owner, 0), time[op])
    last |= {owner: len(program.ops) for var in program.outputs for owner in of(var)}
    return {
        op: x
        for op in arrays
        for x in (op.args[:1] if op.primitive is assigned else op.args[::-1])
        if type(x) is Var and (x.shape, x.strides, x.dtype) == (op.shape, op.strides, op.dtype)
        if is_fresh(x) and last[x] == time[op]
    }
