"""A kernel is one nest of loops: it works out an expression, perhaps reduces it, and stores it."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.native.formulas import FORMULAS
from minigrad.compiler.native.registers import Code, Register, joined


class Node(NamedTuple):
    """A function of other nodes, or else a "cast", a "number", or a "load" from memory.

    A load's `detail` is its pointer's number and its strides. If it has an arg, that is an offset.
    """

    op: Any
    dtype: np.dtype[Any]
    args: tuple["Node", ...] = ()
    detail: Any = None


class Reduction(NamedTuple):
    axes: tuple[int, ...] = ()
    function: Any = None
    start: Any = None  # its neutral element


class Kernel(NamedTuple):
    sizes: tuple[int, ...]
    tiles: tuple[int, ...]  # for each axis, how many entries one pass of its loop takes
    vector: int | None  # the axis whose tile lies along registers. Any other is written out
    lanes: int  # in a register
    reduction: Reduction
    expression: Node
    target: Node | None


class _Stretch(NamedTuple):
    """A loop over an axis, in `times` tiles."""

    axis: int
    first: int
    times: int
    tile: int


Place = dict[int, tuple[Register | None, int]]  # for each axis, a loop's position and a constant


class _Writer:
    def __init__(self, code: Code, kernel: Kernel, pointers: Sequence[str]) -> None:
        self._code, self._kernel, self._pointers = code, kernel, pointers

    def nest(self, axes: Sequence[int], at: Place, tiles: dict[int | None, int]) -> list[Register]:
        """Write the loops over the axes that stay."""
        for node in filter(None, (self._kernel.expression, self._kernel.target)):
            for offset in node.args if node.op == "load" and axes else ():
                if not _varies(offset, axes):  # it is then known inside the loops
                    self._evaluate(offset, at, 1)
        for stretch in self._stretches(axes[0]) if axes else ():
            inner = tiles | {stretch.axis: stretch.tile}
            self._loop(stretch, at, [], lambda at, _, inner=inner: self.nest(axes[1:], at, inner))
        if not axes:
            self._tile(at, tiles)
        return []

    def _stretches(self, axis: int) -> Iterator[_Stretch]:
        """Yield whole tiles, and then the rest. LLVM does badly with a register and a bit."""
        kernel, first = self._kernel, 0
        size, tile = kernel.sizes[axis], kernel.tiles[axis]
        for width in tile, kernel.lanes if axis == kernel.vector else tile, None:
            width = width or size - first
            if width and (times := (size - first) // width):
                yield _Stretch(axis, first, times, width)
                first += times * width

    def _loop(
        self, stretch: _Stretch, at: Place, state: list[Register], body: Callable[..., Any]
    ) -> list[Register]:
        def one_pass(counter: Register | None, state: list[Register]) -> Any:
            position = counter and counter * stretch.tile
            return body(at | {stretch.axis: (position, stretch.first)}, state)

        return self._code.fold(stretch.times, state, one_pass)

    def _tile(self, at: Place, tiles: dict[int | None, int]) -> None:
        kernel, rows, width = self._kernel, [at], tiles.get(self._kernel.vector, 1)
        for axis, (position, first) in at.items():
            if axis != kernel.vector:
                rows = [x | {axis: (position, first + k)} for x in rows for k in range(tiles[axis])]
        loops = [
            next(self._stretches(axis)) for axis in kernel.reduction.axes if axis != kernel.vector
        ]
        if kernel.vector not in kernel.reduction.axes:
            results = self._totals(loops, rows, width)
        else:
            parts = [
                list(map(self._across_lanes, self._totals([*loops, stretch], rows, stretch.tile)))
                for stretch in self._stretches(kernel.vector)
            ]
            results = [reduce(self._combined, totals) for totals in zip(*parts, strict=True)]
        for row, result in zip(rows, results, strict=True) if kernel.target else ():
            self._store(row, result)

    def _totals(self, loops: list[_Stretch], rows: list[Place], width: int) -> list[Register]:
        kernel, expression = self._kernel, self._kernel.expression
        if not kernel.reduction.axes:
            return [self._evaluate(expression, row, width) for row in rows]

        def added(total: Register, at: Place) -> Register:
            if (
                kernel.reduction.function is np.add
                and expression.op is np.multiply
                and total.dtype.kind == "f"
            ):
                a, b = (self._evaluate(x, at, width) for x in expression.args)
                return a.call("fmuladd", b, total)
            return self._combined(total, self._evaluate(expression, at, width))

        def over(loops: list[_Stretch], at: Place, totals: list[Register]) -> list[Register]:
            if loops:
                return self._loop(loops[0], at, totals, partial(over, loops[1:]))
            return [added(total, row | at) for total, row in zip(totals, rows, strict=True)]

        return over(
            loops,
            {},
            [self._code.constant(kernel.reduction.start, expression.dtype, width)] * len(rows),
        )

    def _combined(self, a: Register, b: Register) -> Register:
        return FORMULAS[a.dtype.kind][self._kernel.reduction.function](a, b)

    def _across_lanes(self, x: Register) -> Register:
        while x.width > 1:
            half = 1 << (x.width - 1).bit_length() - 1
            x = self._combined(
                *(x.lanes(range(k, k + half), self._kernel.reduction.start) for k in (0, half))
            )
        return x

    def _evaluate(self, node: Node, at: Place, width: int) -> Register:
        if node.op == "number":
            return self._code.constant(np.frombuffer(node.detail, node.dtype)[0], node.dtype, width)
        if node.op == "load":
            pointer, step = self._address(node, at)
            if step == node.dtype.itemsize:
                return self._code.load(pointer, node.dtype, width)
            places = (self._code.moved(pointer, k * step) for k in range(width if step else 1))
            return joined([self._code.load(place, node.dtype) for place in places], width)
        args = [self._evaluate(x, at, width) for x in node.args]
        if node.op == "cast":
            return args[0].to(node.dtype)
        return FORMULAS[args[-1].dtype.kind].get(node.op, node.op)(*args)

    def _store(self, at: Place, x: Register) -> None:
        assert self._kernel.target
        pointer, step = self._address(self._kernel.target, at)
        if step == x.dtype.itemsize:
            return self._code.store(pointer, x)
        for k in range(x.width):
            self._code.store(self._code.moved(pointer, k * step), x.lane(k))

    def _address(self, node: Node, at: Place) -> tuple[str, int]:
        """Return where a load starts, and the bytes from one lane's entry to the next."""
        (number, strides), size, move = node.detail, node.dtype.itemsize, self._code.moved
        pointer, vector = self._pointers[number], self._kernel.vector
        for axis, (position, _) in at.items():
            if position and strides[axis]:
                pointer = move(pointer, position * (strides[axis] * size))
        for offset in node.args:
            pointer = move(pointer, self._evaluate(offset, at, 1) * size)
        pointer = move(pointer, size * sum(strides[axis] * k for axis, (_, k) in at.items()))
        return pointer, 0 if vector is None else strides[vector] * size


def _varies(node: Node, axes: Sequence[int]) -> bool:
    strides = [node.detail[1][axis] for axis in axes if node.op == "load"]
    return any(strides) or any(_varies(x, axes) for x in node.args)


def write(code: Code, kernel: Kernel, pointers: Sequence[str]) -> None:
    kept = [axis for axis in range(len(kernel.sizes)) if axis not in kernel.reduction.axes]
    _Writer(code, kernel, pointers).nest(kept, {}, {})


@lru_cache(4096)
def function_text(kernel: Kernel, count: int) -> str:
    """Return the kernel as a function of `count` pointers, which is named NAME."""
    write(code := Code(), kernel, pointers := [f"%p{k}" for k in range(count)])
    return code.text(", ".join(f"ptr {x}" for x in pointers))
