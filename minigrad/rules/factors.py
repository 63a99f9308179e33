"""SciPy's triangular factors, and the solvers that use a matrix's structure."""

import math
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.rules.complexes import COMPLEX


@cache
def scipy_linalg() -> Any:
    return import_module("scipy.linalg")


def each_matrix(f: Callable[..., Any], *stacks: Any) -> Any:
    """Apply a function of plain matrices along the stacks' leading axes."""
    if all(x.ndim == 2 for x in stacks):
        return f(*stacks)
    shape = np.broadcast_shapes(*(x.shape[:-2] for x in stacks))
    stacks = tuple(np.broadcast_to(x, shape + x.shape[-2:]) for x in stacks)
    results = np.array([f(*(x[at] for x in stacks)) for at in np.ndindex(shape)])
    return results.reshape(shape + (results if len(results) else stacks[-1]).shape[-2:])


def on_columns(f: Callable[[Any], Any], b: Any) -> Any:
    """Apply a linear map to the columns of all matrices of a plain stack, in one call."""
    if b.ndim == 2:
        return f(b)
    columns = np.moveaxis(b, -2, 0)
    result = f(columns.reshape(len(columns), math.prod(columns.shape[1:])))
    return np.moveaxis(result.reshape(len(result), *columns.shape[1:]), 0, -2)


def _solved(solver: Callable[..., Any], a: Any, b: Any, **options: Any) -> Any:
    f = partial(solver, check_finite=False, **options)
    return on_columns(partial(f, a), b) if a.ndim == 2 else each_matrix(f, a, b)


def triangle(a: Any, lower: bool, strict: bool = False) -> Any:
    """Keep one triangle of square matrices. If `strict`, leave the diagonal out."""
    mask = np.tri(a.shape[-1], k=-strict, dtype=bool)
    return np.where(mask if lower else mask.T, a, 0)


def _substitute(a: Any, b: Any, lower: bool, unit: bool = False) -> Any:
    return _solved(scipy_linalg().solve_triangular, a, b, lower=lower, unit_diagonal=unit)


def _back(g: Any, out: Any, a: Any, b: Any, lower: bool, unit: bool = False) -> Any:
    return substitute(a.mT, g, lower=not lower, unit=unit)


def _substitute_rule(g: Any, out: Any, a: Any, b: Any, lower: bool, unit: bool = False) -> Any:
    return triangle(-_back(g, out, a, b, lower, unit) @ out.mT, lower, unit)


substitute: Primitive = Primitive(
    _substitute, _substitute_rule, _back, kind=Kind.MATRIX, name="solve_triangular"
)


def _cholesky(a: Any, lower: bool) -> Any:
    return each_matrix(partial(scipy_linalg().cholesky, lower=lower, check_finite=False), a)


def _cholesky_rule(g: Any, out: Any, a: Any, lower: bool) -> Any:
    g, u = (g, out.mT) if lower else (g.mT, out)
    u = u + 0 * plain(u)  # NaN for ∞, which would only silence a part
    half = np.tri(a.shape[-1], dtype=out.dtype)
    np.fill_diagonal(half, 0.5)
    s = substitute(u, substitute(u, (u @ g) * half, lower=False).mT, lower=False)
    return (s + s.mT) * (half if lower else half.T)


cholesky = Primitive(_cholesky, _cholesky_rule, kind=Kind.MATRIX)


def _lu_factor(a: Any) -> Any:
    """Return L and U in one matrix, and the pivots as a last row."""

    def packed(a: Any) -> Any:
        lu, pivots = scipy_linalg().lu_factor(a, check_finite=False)
        return np.vstack([lu, pivots], dtype=lu.dtype)

    return each_matrix(packed, a)


def _swaps(row: Any) -> Any:
    order = list(range(row.shape[1]))
    for i, j in enumerate(row[0].real.astype(int)):
        order[i], order[j] = order[j], order[i]
    return np.eye(len(order), dtype=row.dtype)[order]


# The matrix that swaps rows as a row of pivots says.
permutation = Primitive(partial(each_matrix, _swaps), kind=Kind.MATRIX, name="permutation")


def _lu_rule(g: Any, out: Any, a: Any) -> Any:
    g, lu, eye = g[..., :-1, :], out[..., :-1, :], np.eye(a.shape[-1], dtype=out.dtype)
    low, high = triangle(lu, True, True) + eye, triangle(lu, False)
    core = triangle(low.mT @ g, True, True) + triangle(g @ high.mT, False)
    core = substitute(lu.mT, substitute(lu, core.mT, lower=False).mT, lower=False, unit=True)
    return permutation(plain(out)[..., -1:, :]).mT @ core


lu_factor = Primitive(_lu_factor, _lu_rule, kind=Kind.MATRIX)


def _solve_banded(ab: Any, b: Any, below: int, above: int) -> Any:
    return _solved(partial(scipy_linalg().solve_banded, (below, above)), ab, b)


def _banded_back(g: Any, out: Any, ab: Any, b: Any, below: int, above: int) -> Any:
    n, offsets = ab.shape[-1], np.arange(below, -above - 1, -1)[:, None]
    transposed = ab[..., above + offsets, (np.arange(n) - offsets) % n]
    return solve_banded(transposed, g, below=above, above=below)


def _banded_rule(g: Any, out: Any, ab: Any, b: Any, below: int, above: int) -> Any:
    n, back = ab.shape[-1], _banded_back(g, out, ab, b, below, above)
    rows = np.arange(n) + np.arange(-above, below + 1)[:, None]  # of each entry of `ab`
    share = (back[..., rows % n, :] * out[..., None, :, :]).sum(-1)
    return np.where(rows % n == rows, -share, 0)


solve_banded: Primitive = Primitive(_solve_banded, _banded_rule, _banded_back, kind=Kind.MATRIX)
COMPLEX |= {substitute, lu_factor, solve_banded}
