"""Which buffers can take a later result."""

import math

import numpy as np

from minigrad.compiler.program import Var, owners
from minigrad.core.kinds import Kind
from minigrad.rules.aliasing import assigned

LARGE = 4096  # entries; below this, a new array costs next to nothing


def can_overwrite(op: Var) -> bool:
    if op.primitive is assigned:
        return not op.params["route"] and bool(op.shape)
    if op.primitive.function is np.sign:  # NumPy's is ten times slower in place
        return False
    is_large = math.prod(op.shape) >= LARGE and type(op.primitive.function) is np.ufunc
    return is_large and op.primitive.kind in (Kind.MAP, Kind.SELECT) and not op.params


def reusable(ops: list[Var], time: dict[Var, int], last: dict[Var, int]) -> dict[Var, Var]:
    """Map steps to an operand that they may overwrite, given when each runs and is last used."""
    arrays = [op for op in ops if op.shape and can_overwrite(op)]
    if not arrays:
        return {}
    of = owners(ops)
    end = {owner: last[x] for x in sorted(last, key=last.__getitem__) for owner in of(x)}
    return {
        op: x
        for op in arrays
        for x in (op.args[:1] if op.primitive is assigned else op.args[::-1])
        if type(x) is Var and (x.shape, x.strides, x.dtype) == (op.shape, op.strides, op.dtype)
        if x.is_fresh and end[x] == time[op]
    }
