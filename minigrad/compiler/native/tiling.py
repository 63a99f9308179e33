"""The loops of one kernel: which axes go together, how they are tiled, and how cores share them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from minigrad.compiler.native.kernels import Kernel, Node, Reduction
from minigrad.compiler.native.machine import REGISTERS
from minigrad.compiler.native.values import Buffer, Shape, Value, order_of

Axes = tuple[int, ...]
CACHED = 2**16 + 1  # entries that the second cache of any processor holds
_PARTS = 16


class Call(NamedTuple):
    kernel: Kernel | str  # or the text of a function
    places: Sequence[Value]
    parts: int = 1  # calls, for any core to take
    steps: Sequence[int] = ()  # for each place, the entries from one part to the next


def in_parts(call: Call, tiles: dict[Axes, int]) -> list[Call]:
    """Split a call along its first loop that is no reduction and is long enough."""
    kernel: Any = call.kernel
    kept = (k for k in range(len(tiles)) if k not in kernel.reduction.axes)
    passes = {k: kernel.sizes[k] // kernel.tiles[k] for k in kept}
    axis = max(passes, key=lambda k: min(passes[k], _PARTS // 2), default=None)
    if axis is None or passes[axis] < 2:
        return [call]
    size = max(passes[axis] // _PARTS, 1) * kernel.tiles[axis]
    parts, rest = divmod(kernel.sizes[axis], size)
    steps = [x.steps[[*tiles][axis][-1]] * size for x in call.places]

    def sized(n: int) -> Any:
        return kernel._replace(sizes=(*kernel.sizes[:axis], n, *kernel.sizes[axis + 1 :]))

    last = [
        x.but(offset=x.offset + parts * step) for x, step in zip(call.places, steps, strict=True)
    ]
    return [Call(sized(size), call.places, parts, steps), *[Call(sized(rest), last)] * bool(rest)]


def tiles_for(
    x: Value, loops: list[Axes], vector: Axes, lanes: int, reduction: Reduction
) -> dict[Axes, int]:
    """Return how many entries one pass of each loop takes, outermost first.

    A reduction keeps many totals at a time, which share their loads and do not wait for each other.
    """
    sizes = {axes: math.prod(x.shape[k] for k in axes) for axes in loops}
    tiles = {axes: lanes if axes == vector else 1 for axes in loops}
    kept = [axes for axes in loops if axes[0] not in reduction.axes]
    loads = [y for y in x.walk() if y.buffer and vector and y.steps[vector[-1]]]
    if kept == loops and x.size > CACHED // 4 and any(y.steps[vector[-1]] > 1 for y in loads):
        return {axes: tiles[axes] for axes in (*loops[:-2], *loops[:-3:-1])}  # reads rows whole
    if not vector or kept == loops or x.weight >= 8:
        return tiles

    def shared(axes: Axes) -> tuple[int, int]:
        """Count the entries that are read again at each place along these axes."""
        return sum(entries(y) for y in loads if not y.steps[axes[-1]]), sizes[axes]

    rows = sorted((axes for axes in kept if axes != vector), key=shared)
    if vector in kept or not rows:
        tiles[vector] *= 2 if sizes[vector] >= 2 * lanes else 1
    rows = rows[-2 if vector not in kept and rows[1:] and shared(rows[-2])[0] else -1 :]
    most = min(REGISTERS // 2 * lanes // tiles[vector], 8) if len(rows) < 2 else REGISTERS // 16 + 2
    for axes in rows:
        tiles[axes] = tiles.pop(axes) * math.ceil(sizes[axes] / math.ceil(sizes[axes] / most))
    if rows and vector in kept and shared(rows[0])[0] < min(sizes[rows[0]] * sizes[vector], CACHED):
        tiles[vector] = tiles.pop(vector)  # the results then go out in order
    return tiles


def call_for(
    x: Value, target: Any, reduction: Reduction, tiles: dict[Axes, int], vector: Axes, lanes: int
) -> Call:
    """Part the kernel, which may serve again, from the places in memory that it gets."""
    places: dict[tuple[Buffer, int, Shape], Value] = {}

    def node(y: Value) -> Node:
        detail = y.number.tobytes() if y.op == "number" else None
        if y.op == "load":
            places.setdefault(place := (y.buffer, y.offset, y.steps), y.but())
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


def entries(load: Value) -> int:
    return math.prod(n for n, stride in zip(load.shape, load.steps, strict=True) if stride)


def offsets(load: Value) -> list[Value]:
    return [y for offset in load.args for y in offset.walk() if y.op == "load"]


def merged_axes(shape: Shape, loads: Sequence[Value], reduced: Axes) -> list[Axes]:
    """Group the axes that every load walks through as one, outermost first."""
    largest = max(reversed(loads), key=entries, default=None)
    groups: list[Axes] = []
    for axis in range(len(shape)) if largest is None else order_of(largest.steps):
        if shape[axis] > 1:
            outer = groups[-1][-1] if groups else axis
            follows = all(y.steps[outer] == y.steps[axis] * shape[axis] for y in loads)
            is_joined = groups and follows and (outer in reduced) == (axis in reduced)
            groups.append((*groups.pop(), axis) if is_joined else (axis,))
    return groups
