"""The steps of a native program, in order. For each kernel it chooses the loops and the layout."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from minigrad.compiler.native.formulas import C_FUNCTIONS, COSTLY
from minigrad.compiler.native.kernels import Reduction
from minigrad.compiler.native.machine import REGISTER_BYTES
from minigrad.compiler.native.tiling import (
    CACHED,
    Axes,
    Call,
    call_for,
    entries,
    in_parts,
    merged_axes,
    offsets,
    tiles_for,
)
from minigrad.compiler.native.values import Buffer, Shape, Value, order_of, strides_for

# In cycles, roughly: to move one entry by itself, to add up a register's lanes, and for what later
# kernels will do with each register of a result.
_ALONE, _ACROSS, _LATER = 0.6, 6, 12
_CROWDED = 256  # entries; rows that lie a multiple of this apart compete for a cache's places
WORTH_SHARING = 40_000  # cycles
_NONE = Reduction()


class Pause(NamedTuple):
    """Returns to Python, which calls `work` with what each slot holds."""

    work: Any
    places: Sequence[Value] = ()


class Label(NamedTuple):
    number: int
    places: Sequence[Value] = ()


class Jump(NamedTuple):
    number: int
    places: Sequence[Value] = ()  # a condition, if there is one


Step = Call | Pause | Label | Jump


class Schedule:
    lower: Any

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.cycles = 0.0

    def empty(self, shape: Shape, dtype: Any, order: Sequence[int] | None = None) -> Value:
        strides = strides_for(shape, range(len(shape)) if order is None else order)
        buffer = Buffer(dtype, math.prod(shape))
        return Value(self.lower, "load", (), shape, dtype).but(buffer=buffer, steps=strides)

    def ready(self, x: Value) -> Value:
        """Work `x` out if need be. From now on it is a load, for all who hold it."""
        if not x.is_ready:
            x.become(self.compute(x))
        return x

    def copy(self, x: Value, order: Sequence[int] | None = None) -> Value:
        return self.compute(x, self.empty(x.shape, x.dtype, order))

    def laid(self, x: Value, order: Sequence[int]) -> Value:
        """Return `x` in memory, with its axes in this order."""
        is_so = x.is_ready and x.buffer and x.steps == strides_for(x.shape, order)
        return x if is_so else self.copy(x, order)

    def check(self, x: Value) -> None:
        """Work `x` out for the sake of its checks alone."""
        self.compute(x, stores=False)

    def compute(
        self, x: Value, target: Any = None, reduction: Reduction = _NONE, stores: bool = True
    ) -> Value:
        """Store `x`, or its reduction, in which the reduced axes keep the length 1."""
        tree = [*x.walk(), *(() if target is None else target.walk())]
        loads = [y for y in tree if y.op == "load"]
        lanes = min(REGISTER_BYTES // max(y.dtype.itemsize for y in x.walk(offsets=False)), 16)
        work = sum(20 if y.op in COSTLY else 1 for y in tree) / 3
        work += 30 * lanes * sum(y.op in C_FUNCTIONS for y in tree)  # which take one lane at a time
        last = max(
            (k for k, n in enumerate(x.shape) if n > 1 and k not in reduction.axes), default=0
        )

        def cost(axes: Axes) -> float:
            """Estimate the cycles, if these are the axes that lie along a register."""
            axis, size = axes[-1], math.prod(x.shape[k] for k in axes)
            is_repeated = target is not None and not target.steps[axis]
            if is_repeated or any(y.steps[axis] for load in loads for y in offsets(load)):
                return math.inf
            share = math.ceil(size / lanes) / size
            results = x.size // math.prod(x.shape[k] for k in reduction.axes)
            finish = _ACROSS if axis in reduction.axes else _LATER * share * (target is None)
            turned = [entries(y) for y in loads if y.steps[axis] not in (0, 1)]
            if reduction.axes and axis != last and axis not in reduction.axes:
                turned.append(results // 2)  # it is likely to meet arrays in NumPy's order
            alone = sum(n * (_ALONE if n < CACHED // 4 else 4 * _ALONE) for n in turned)
            return x.size * share * work + results * finish + alone

        loops = merged_axes(x.shape, loads, reduction.axes)
        vector = min((axes for axes in loops[::-1] if cost(axes) < math.inf), key=cost, default=())
        self.cycles += (cycles := 5 + (cost(vector) if vector else x.size * work))
        loops.sort(key=lambda axes: axes == vector)
        order = [k for k, n in enumerate(x.shape) if n == 1] + [k for axes in loops for k in axes]
        for y in loads if vector else ():
            if y.is_ready and entries(y) < x.size:
                self._lay_for_rereading(y, loops, order, reduction.axes)
        if stores and target is None:
            shape = tuple(1 if k in reduction.axes else n for k, n in enumerate(x.shape))
            target = self.empty(shape, x.dtype, order)
        tiles = tiles_for(x, loops, vector, lanes, reduction)
        call = call_for(x, target, reduction, tiles, vector, lanes)
        is_shared = cycles >= WORTH_SHARING and (target is None or not target.args)
        self.steps += in_parts(call, tiles) if is_shared else [call]
        return target  # type: ignore[no-any-return]

    def _lay_for_rereading(self, x: Value, loops: list[Axes], order: Any, reduced: Axes) -> None:
        """Copy a load once if its lanes lie apart, or its rows crowd each other out of a cache."""
        may_pad = all(len(axes) == 1 for axes in loops)  # merged axes must stay without gaps
        is_crowded = any(x.steps[k] and not x.steps[k] % _CROWDED for k in reduced)
        is_apart = x.steps[order[-1]] not in (0, 1)
        if is_apart or (may_pad and is_crowded and CACHED < entries(x) < x.size // 128):
            shape = [n if step else 1 for n, step in zip(x.shape, x.steps, strict=True)]
            once, order = x.but(shape=tuple(shape)), order if is_apart else order_of(x.steps)
            shape[order[-1]] += _CROWDED // 16 if may_pad and not shape[order[-1]] % _CROWDED else 0
            room = self.empty(tuple(shape), x.dtype, order).but(shape=once.shape)
            x.become(self.compute(once, room).spread(x.shape))
