"""The steps of a native program, in order. For each kernel it chooses the loops and the layout."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from minigrad.compiler.native.formulas import COSTLY
from minigrad.compiler.native.kernels import Kernel, Node, Reduction
from minigrad.compiler.native.machine import REGISTER_BYTES, REGISTERS
from minigrad.compiler.native.values import Buffer, Shape, Value, order_of, strides_for

# In cycles, roughly: to move one entry by itself, to add up a register's lanes, and for what later
# kernels will do with each register of a result.
_ALONE, _ACROSS, _LATER = 0.6, 6, 12
_CACHED = 2**16 + 1  # entries that the second cache of any processor holds
_NONE = Reduction()
Axes = tuple[int, ...]


class Call(NamedTuple):
    kernel: Kernel | str  # or the text of a function
    places: Sequence[Value]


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

        last = max(
            (k for k, n in enumerate(x.shape) if n > 1 and k not in reduction.axes), default=0
        )

        def cost(axes: Axes) -> float:
            """Estimate the cycles, if these are the axes that lie along a register."""
            axis, size = axes[-1], math.prod(x.shape[k] for k in axes)
            is_repeated = target is not None and not target.steps[axis]
            if is_repeated or any(y.steps[axis] for load in loads for y in _offsets(load)):
                return math.inf
            share = math.ceil(size / lanes) / size
            results = x.size // math.prod(x.shape[k] for k in reduction.axes)
            finish = _ACROSS if axis in reduction.axes else _LATER * share * (target is None)
            turned = [_entries(y) for y in loads if y.steps[axis] not in (0, 1)]
            if reduction.axes and axis != last and axis not in reduction.axes:
                turned.append(results // 2)  # it is likely to meet arrays in NumPy's order
            alone = sum(n * (_ALONE if n < _CACHED // 4 else 4 * _ALONE) for n in turned)
            return x.size * share * work + results * finish + alone

        loops = _merged_axes(x.shape, loads, reduction.axes)
        vector = min((axes for axes in loops[::-1] if cost(axes) < math.inf), key=cost, default=())
        self.cycles += 5 + (cost(vector) if vector else x.size * work)
        loops.sort(key=lambda axes: axes == vector)
        order = [k for k, n in enumerate(x.shape) if n == 1] + [k for axes in loops for k in axes]
        for y in loads if vector else ():
            if y.steps[vector[-1]] not in (0, 1) and _entries(y) < x.size and y.is_ready:
                # Its entries lie apart and are read again and again, so they are turned once.
                shape = tuple(n if step else 1 for n, step in zip(y.shape, y.steps, strict=True))
                y.become(self.copy(y.but(shape=shape), order).spread(y.shape))
        if stores and target is None:
            shape = tuple(1 if k in reduction.axes else n for k, n in enumerate(x.shape))
            target = self.empty(shape, x.dtype, order)
        tiles = _tiles(x, loops, vector, lanes, reduction)
        self.steps.append(_call(x, target, reduction, tiles, vector, lanes))
        return target  # type: ignore[no-any-return]


def _tiles(
    x: Value, loops: list[Axes], vector: Axes, lanes: int, reduction: Reduction
) -> dict[Axes, int]:
    """Return how many entries one pass of each loop takes, outermost first.

    A reduction keeps many totals at a time, which share their loads and do not wait for each other.
    """
    sizes = {axes: math.prod(x.shape[k] for k in axes) for axes in loops}
    tiles = {axes: lanes if axes == vector else 1 for axes in loops}
    kept, loads = (
        [a for a in loops if a[0] not in reduction.axes],
        [y for y in x.walk() if y.buffer],
    )
    if not vector or kept == loops or x.weight >= 8:
        return tiles

    def shared(axes: Axes) -> tuple[int, int]:
        """Count the entries that are read again at each place along these axes."""
        return sum(
            _entries(y) for y in loads if y.steps[vector[-1]] and not y.steps[axes[-1]]
        ), sizes[axes]

    rows = sorted((axes for axes in kept if axes != vector), key=shared)
    if vector in kept or not rows:
        tiles[vector] *= 2 if sizes[vector] >= 2 * lanes else 1
    rows = rows[-2 if vector not in kept and rows and shared(rows[0])[0] else -1 :]
    most = min(REGISTERS // 2 * lanes // tiles[vector], 8) if len(rows) < 2 else REGISTERS // 16 + 2
    for axes in rows:
        tiles[axes] = tiles.pop(axes) * math.ceil(sizes[axes] / math.ceil(sizes[axes] / most))
    if (
        rows
        and vector in kept
        and shared(rows[0])[0] < min(sizes[rows[0]] * sizes[vector], _CACHED)
    ):
        tiles[vector] = tiles.pop(vector)  # the results then go out in order
    return tiles


def _call(
    x: Value, target: Any, reduction: Reduction, tiles: dict[Axes, int], vector: Axes, lanes: int
) -> Call:
    """Part the kernel, which may serve again, from the places in memory that it gets."""
    places: dict[tuple[Buffer, int], Value] = {}

    def node(y: Value) -> Node:
        detail = y.number.tobytes() if y.op == "number" else None
        if y.op == "load":
            places.setdefault(place := (y.buffer, y.offset), y)
            detail = [*places].index(place), tuple(y.steps[axes[-1]] for axes in tiles)
        return Node(y.op, y.dtype, tuple(map(node, y.args)), detail)

    kernel = Kernel(
        tuple(math.prod(x.shape[k] for k in axes) for axes in tiles),
        tuple(tiles.values()),
        [*tiles].index(vector) if vector else None,
        lanes,
        reduction._replace(
            axes=tuple(k for k, axes in enumerate(tiles) if axes[0] in reduction.axes)
        ),
        node(x),
        None if target is None else node(target),
    )
    return Call(kernel, [*places.values()])


def _entries(load: Value) -> int:
    return math.prod(n for n, stride in zip(load.shape, load.steps, strict=True) if stride)


def _offsets(load: Value) -> list[Value]:
    return [y for offset in load.args for y in offset.walk() if y.op == "load"]


def _merged_axes(shape: Shape, loads: Sequence[Value], reduced: Axes) -> list[Axes]:
    """Group the axes that every load walks through as one, outermost first."""
    largest = max(reversed(loads), key=_entries, default=None)
    groups: list[Axes] = []
    for axis in range(len(shape)) if largest is None else order_of(largest.steps):
        if shape[axis] > 1:
            outer = groups[-1][-1] if groups else axis
            follows = all(y.steps[outer] == y.steps[axis] * shape[axis] for y in loads)
            is_joined = groups and follows and (outer in reduced) == (axis in reduced)
            groups.append((*groups.pop(), axis) if is_joined else (axis,))
    return groups
