"""Draws from a NumPy generator through its C interface, so that they are NumPy's own numbers."""

from typing import Any

import numpy as np

from minigrad.compiler.native.lowering import Lowering
from minigrad.compiler.native.registers import FLOAT, INT
from minigrad.compiler.native.tiling import Call
from minigrad.compiler.native.values import Unsupported, Value
from minigrad.compiler.program import Var

# A bitgen_t holds its state, and then the functions next_uint64, next_uint32 and next_double.
_START = """define internal i64 @NAME(ptr %p0, ptr %p1) #0 {{
start:
  %generator = load ptr, ptr %p0, align 1
  %state = load ptr, ptr %generator
  %entry = getelementptr ptr, ptr %generator, i64 {function}
  %draw = load ptr, ptr %entry
  br label %next
next:
"""
_FILL = """  %i = phi i64 [0, %start], [%later, %next]
  %number = call {type} %draw(ptr %state)
  %place = getelementptr {type}, ptr %p1, i64 %i
  store {type} %number, ptr %place
  %later = add i64 %i, 1
  %more = icmp ult i64 %later, {size}
  br i1 %more, label %next, label %done
done:
  ret i64 0
}}"""
# From the last entry down, each changes places with one up to itself. A larger draw is dropped.
_SHUFFLE = """  %i = phi i32 [{last}, %start], [%earlier, %next]
  %zeros = call i32 @llvm.ctlz(i32 %i, i1 true)
  %mask = lshr i32 -1, %zeros
  %bits = call i32 %draw(ptr %state)
  %drawn = and i32 %bits, %mask
  %counts = icmp ule i32 %drawn, %i
  %j = select i1 %counts, i32 %drawn, i32 %i
  %here = getelementptr i64, ptr %p1, i32 %i
  %there = getelementptr i64, ptr %p1, i32 %j
  %a = load i64, ptr %here
  %b = load i64, ptr %there
  store i64 %b, ptr %here
  store i64 %a, ptr %there
  %step = zext i1 %counts to i32
  %earlier = sub i32 %i, %step
  %more = icmp ne i32 %earlier, 0
  br i1 %more, label %next, label %done
done:
  ret i64 0
}}"""


def draw(to: Lowering, address: Value, op: Var) -> Any:
    """Lower `random`, and `permutation` of a count."""
    method, size = op.primitive.name, int(np.prod(op.shape))
    if len(op.operands) > 1 or not size:
        raise Unsupported
    to.cycles += 10 * size
    if method == "permutation" and type(op.args[1]) is int and 1 < size < 2**31:
        out = to.copy(to.value(np.arange(size, dtype=INT)))
        text = (_START + _SHUFFLE).format(function=2, last=size - 1)
    elif method == "random" and op.dtype == FLOAT:
        out = to.empty(op.shape, FLOAT)
        text = (_START + _FILL).format(function=3, type="double", size=size)
    elif method == "random":
        out = to.empty(op.shape, np.dtype(np.int32))
        text = (_START + _FILL).format(function=2, type="i32", size=size)
    else:
        raise Unsupported
    to.steps.append(Call(text, [address, out]))
    return out if out.dtype == op.dtype else to.node("fraction", op.dtype, out)
