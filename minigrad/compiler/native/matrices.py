"""Linear systems, inverses and determinants of small matrices, by Gauss's elimination.

The work is in float64, as NumPy's is. A matrix that is nearly singular is a fault, so that LAPACK
decides about it.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.native.lowering import Lowering, lowers
from minigrad.compiler.native.machine import REGISTER_BYTES
from minigrad.compiler.native.moves import write
from minigrad.compiler.native.registers import BOOL, FLOAT, INT, Code, Register, joined
from minigrad.compiler.native.tiling import Call
from minigrad.compiler.native.values import Shape, Unsupported, Value
from minigrad.rules import factors, linalg

MOST_ROWS = 256 if REGISTER_BYTES == 64 else 64  # LAPACK is quicker on more
LEAST_PIVOT = 1e-9  # as a share of the numbers whose difference it is
_LANES = REGISTER_BYTES // 8


class _Matrix(NamedTuple):
    code: Code
    pointer: str
    shape: Shape
    steps: Shape
    dtype: np.dtype[Any]

    def _address(self, i: Any, j: Any) -> str:
        return self.code.moved(self.pointer, (i * self.steps[0] + j * self.steps[1]) * 8)

    def get(self, i: Any, j: Any, width: int = 1) -> Register:
        return self.code.load(self._address(i, j), self.dtype, width)

    def put(self, i: Any, j: Any, x: Register) -> None:
        self.code.store(self._address(i, j), x)

    def swap(self, i: Register, k: Register) -> None:
        def swap_part(part: Register) -> None:
            upper, lower = self.get(i, j := part * width, width), self.get(k, j, width)
            self.put(i, j, lower)
            self.put(k, j, upper)

        width = _width(self.shape[1], _LANES)
        _each(self.code, 0, self.shape[1] // width, swap_part)


def _each(code: Code, first: Any, stop: Any, body: Callable[[Register], Any]) -> None:
    code.fold(code.faults.like(stop), [], lambda k, _: body(k) or [], first)


def _width(columns: int, most: int) -> int:
    return min(1 << (columns - 1).bit_length(), most)


def _eliminate(a: _Matrix, swaps: _Matrix | None = None) -> None:
    """Leave L and U in `a`. Without `swaps` it is symmetric, and only U counts."""
    code, (size, columns) = a.code, a.shape
    width = _width(columns, _LANES)
    lanes = joined([code.constant(k, INT) for k in range(width)])

    def choose_pivot(k: Register, swaps: _Matrix) -> None:
        def larger(i: Register, best: list[Register]) -> list[Register]:
            is_larger = (entry := abs(a.get(i, k))) > best[0]
            return [best[0].unless(is_larger, entry), best[1].unless(is_larger, i)]

        start = [code.constant(0, FLOAT), k]
        pivot, row = code.fold(k.like(size), start, larger, k)
        above, _ = code.fold(k, start, larger)
        code.fail_if(~((pivot > above * LEAST_PIVOT) & (pivot < math.inf)))
        swaps.put(k, 0, row)
        a.swap(k, row)

    def clear_below(k: Register, i: Register) -> None:
        factor = (a.get(i, k) if swaps else a.get(k, i)) / a.get(k, k)

        def subtract(part: Register) -> None:
            row = a.get(i, j := part * width, width)
            less = a.get(k, j, width).call("fmuladd", joined([-factor], width), row)
            a.put(i, j, row.unless(lanes > joined([k - j], width), less))

        parts = k.like(columns // width).unless(factor.equals(0), 0)
        _each(code, (k + 1 if swaps else i) >> width.bit_length() - 1, parts, subtract)
        a.put(i, k, factor)

    def clear_column(k: Register) -> None:
        if swaps:
            choose_pivot(k, swaps)
        _each(code, k + 1, size, partial(clear_below, k))

    _each(code, 0, size, clear_column)


def _substitute(a: _Matrix, b: _Matrix, *, is_unit: bool) -> None:
    """Replace `b` with the solution for the lower triangle of `a`."""
    code, (size, columns) = b.code, b.shape
    width = _width(columns, 4 * _LANES)

    def solve_row(j: Register, i: Register) -> None:
        def less(k: Register, total: list[Register]) -> list[Register]:
            return [b.get(k, j, width).call("fmuladd", joined([-a.get(i, k)], width), *total)]

        [total] = code.fold(i, [b.get(i, j, width)], less)
        b.put(i, j, total if is_unit else total / joined([a.get(i, i)], width))

    _each(code, 0, columns // width, lambda j: _each(code, 0, size, partial(solve_row, j * width)))


def _swap_rows(swaps: _Matrix, b: _Matrix, *, undoes: bool) -> None:
    size = b.shape[0]
    _each(b.code, 0, size, lambda k: b.swap(i := size - 1 - k if undoes else k, swaps.get(i, 0)))


@lru_cache(256)
def _text(routine: Any, layouts: tuple[tuple[Shape, Shape, Any], ...], **options: Any) -> str:
    code, stack = Code(), layouts[0][0][:-2]

    def nest(axis: int, pointers: list[str]) -> None:
        pairs = [*zip(pointers, layouts, strict=True)]
        if axis == len(stack):
            matrices = (_Matrix(code, x, n[-2:], steps[-2:], t) for x, (n, steps, t) in pairs)
            return routine(*matrices, **options)  # type: ignore[no-any-return]

        def inner(k: Register) -> None:
            nest(axis + 1, [code.moved(x, k * (8 * steps[axis])) for x, (_, steps, _) in pairs])

        _each(code, 0, stack[axis], inner)

    nest(0, pointers := [f"%p{k}" for k in range(len(layouts))])
    return code.text(", ".join(f"ptr {x}" for x in pointers))


def _run(to: Lowering, routine: Any, *stacks: Value, **options: Any) -> None:
    """Run a routine on each matrix of the stacks, which broadcast against the last one."""
    stacks = tuple(x.spread((*stacks[-1].shape[:-2], *x.shape[-2:])) for x in stacks)
    layouts = tuple((x.shape, x.steps, x.dtype) for x in stacks)
    to.steps.append(Call(_text(routine, layouts, **options), stacks))
    to.cycles += stacks[0].size * stacks[-1].shape[-1] / 8


def _padded(to: Lowering, x: Value, most: int) -> Value:
    """Return a copy in float64 whose rows fill whole registers."""
    if x.dtype.kind != "f" or x.shape[-2] > MOST_ROWS:
        raise Unsupported
    columns = x.shape[-1]
    room = to.empty((*x.shape[:-1], columns + -columns % _width(columns, most)), FLOAT)
    if room.shape != x.shape:
        write(to, room[..., columns:], 0)
    write(to, room[..., :columns], x)
    return room


def _factors(to: Lowering, a: Value) -> tuple[Value, Value, bool]:
    """Return L and U in one matrix, what each row was swapped with, and if they are of `a.mT`."""
    a = to.ready(a) if a.buffer or a.args else to.copy(a)
    keys = [(x.buffer, x.offset, x.shape, x.steps) for x in (a, a.mT)]
    if not any(key in to.factored for key in keys):
        work, swaps = _padded(to, a, _LANES), to.empty((*a.shape[:-1], 1), INT)
        _run(to, _eliminate, work, swaps)
        to.factored[keys[0]] = work[..., : a.shape[-1]], swaps
    is_transposed = keys[0] not in to.factored
    return *to.factored[keys[is_transposed]], is_transposed


def _right_side(to: Lowering, a: Value, b: Any) -> Value:
    shape = *np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]
    return _padded(to, to.ready(to.value(b)).spread(shape), 4 * _LANES)


def _solved(to: Lowering, a: Value, b: Any) -> Any:
    (both, swaps, is_transposed), x = _factors(to, a), _right_side(to, a, b)
    both = both.mT if is_transposed else both
    if not is_transposed:
        _run(to, _swap_rows, swaps, x, undoes=False)
    _run(to, _substitute, both, x, is_unit=not is_transposed)
    _run(to, _substitute, both[..., ::-1, ::-1], x[..., ::-1, :], is_unit=is_transposed)
    if is_transposed:
        _run(to, _swap_rows, swaps, x, undoes=True)
    return x[..., : b.shape[-1]]


@lowers(factors.substitute)
def _solve_triangular(to: Lowering, a: Any, b: Any, lower: bool, unit: bool = False) -> Any:
    dtype = np.result_type(a.dtype, b.dtype)
    x, a = _right_side(to, a, b), to.ready(to.cast(a, FLOAT))
    a, rows = a if a.buffer else to.copy(a), slice(None, None, 1 if lower else -1)
    _run(to, _substitute, a[..., rows, rows], x[..., rows, :], is_unit=unit)
    return to.cast(x[..., : b.shape[-1]], dtype)


@lowers(np.linalg.solve)
def _solve(to: Lowering, a: Any, b: Any) -> Any:
    a, b = to.value(a), to.value(b)
    x = _solved(to, a, b) if b.ndim > 1 else _solved(to, a, b[:, None])[..., 0]
    return to.cast(x, np.result_type(a.dtype, b.dtype))


@lowers(np.linalg.inv)
def _inv(to: Lowering, a: Value) -> Any:
    return to.cast(_solved(to, a, np.eye(a.shape[-1])), a.dtype)


def _sign_and_log(to: Lowering, a: Value) -> Any:
    both, swaps, _ = _factors(to, a)
    pivots = np.linalg.diagonal(both)
    flips = np.sum((pivots < 0) != (swaps[..., 0] != np.arange(a.shape[-1])), -1)
    return np.where(flips & 1, -1.0, 1.0), np.sum(np.log(abs(pivots)), -1)


lowers(np.linalg.slogdet)(lambda to, a: [to.cast(x, a.dtype) for x in _sign_and_log(to, a)])
lowers(linalg.log_det)(lambda to, a: to.cast(_sign_and_log(to, a)[1], a.dtype))


@lowers(np.linalg.det)
def _det(to: Lowering, a: Value) -> Any:
    sign, log = _sign_and_log(to, a)
    return to.cast(sign * np.exp(log), a.dtype)


@lowers(linalg.cofactors)
def _cofactors(to: Lowering, a: Value) -> Any:
    """Without elimination, since a second derivative asks for those of singular matrices."""
    if a.dtype.kind != "f" or a.shape[-1] not in (2, 3):
        raise Unsupported
    to.check(to.node("finite", FLOAT, a := to.ready(to.cast(a, FLOAT))))
    if a.shape[-1] == 2:
        return a[..., ::-1, ::-1] * np.array([[1, -1], [-1, 1]])
    wide = np.concatenate([a, a], -1)
    wide = np.concatenate([wide, wide], -2)
    return wide[..., 1:4, 1:4] * wide[..., 2:5, 2:5] - wide[..., 1:4, 2:5] * wide[..., 2:5, 1:4]


@lowers(np.linalg.cholesky)
def _cholesky(to: Lowering, a: Value, upper: bool = False) -> Any:
    work, size = _padded(to, to.ready(a) if upper else to.ready(a).mT, _LANES), a.shape[-1]
    _run(to, _eliminate, work)
    pivots: Any = np.linalg.diagonal(work)
    to.check(to.node("fail_if", BOOL, ~(pivots > LEAST_PIVOT * abs(np.linalg.diagonal(a)))))
    factor = np.where(np.tri(size, dtype=bool).T, work[..., :size], 0) / np.sqrt(pivots)[..., None]
    return to.cast(factor if upper else factor.mT, a.dtype)


lowers(factors.cholesky)(lambda to, a, lower: _cholesky(to, a, upper=not lower))
