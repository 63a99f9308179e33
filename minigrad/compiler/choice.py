"""Whether native code repays its making. It goes by counts, so a seed gives one run on any day."""

import math
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from minigrad.compiler.program import Program, Var
from minigrad.core.kinds import Kind

# In microseconds, as measured.
START_UP = 50_000
_TO_COMPILE, _TO_TRANSLATE = 1500, 150  # an op on arrays that is like no earlier one, and any op
_SAVED = {True: 0.5, False: 0.04}  # on arrays, and on single numbers
_SAVED_PER_ENTRY, _CALL = 4e-4, 1.5


@cache
def has_llvm() -> bool:
    return find_spec("llvmlite") is not None


def native() -> Any:
    """Load the back end, which takes a while, and fails without llvmlite."""
    return import_module("minigrad.compiler.native.back_end")


def calls_to_repay(program: Program) -> int:
    """Return after how many calls NumPy has lost the time that compiling takes, or else −1."""
    kernels = {(op.primitive, op.shape) for op in program.ops if op.shape}
    cost = START_UP + _TO_COMPILE * len(kernels) + _TO_TRANSLATE * len(program.ops)
    entries = sum(math.prod(op.shape) for op in program.ops if op.primitive.kind is not Kind.VIEW)
    entries -= 2 * sum(math.prod(x.shape) for x in program.inputs if _must_be_copied(x))
    saved = sum(_SAVED[bool(op.shape)] for op in program.ops) + _SAVED_PER_ENTRY * entries - _CALL
    return math.ceil(cost / saved) if saved > 0 and has_llvm() else -1


def _must_be_copied(x: Var) -> bool:
    """Native code reads only arrays whose entries follow each other in memory."""
    reach = sum((n - 1) * stride for n, stride in zip(x.shape, x.strides, strict=True))
    return bool(x.shape) and reach != (math.prod(x.shape) - 1) * x.dtype.itemsize
