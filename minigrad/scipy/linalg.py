"""scipy.linalg for tensors. Nothing is overwritten, and a NaN is passed on, not refused."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import Primitive
from minigrad.rules import factors, matrix_functions
from minigrad.rules.complexes import adjoint, conj, is_complex, real
from minigrad.rules.shapes import doubles, floats
from minigrad.rules.spectral import symmetric
from minigrad.scipy.swap import passing_on, rearranged, refuse, swaps

__getattr__, __dir__ = passing_on(__name__)
_scipys_vectors = Primitive(
    lambda a, b, **options: scipy.linalg.eigh(a, b, **options)[1], name="eigh"
)


def _square(name: str, a: Any) -> Any:
    a = floats(a)
    a = a if a.ndim > 1 else np.atleast_2d(a)
    if a.shape[-1] != a.shape[-2]:
        raise ValueError(f"{name} needs square matrices, not shape {a.shape}")
    return a


def _for_columns(solver: Callable[[Any], Any], b: Any) -> Any:
    """Call a solver that takes only matrices on the right."""
    b = floats(b)
    return solver(b) if b.ndim > 1 else solver(b.reshape(-1, 1))[..., 0]


@swaps
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    if is_complex(a := _square("cholesky", a)):
        return np.linalg.cholesky(a, upper=not lower)
    return factors.cholesky(a, lower=bool(lower))


@swaps
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return cholesky(a, lower), lower


@swaps
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    c = _square("cho_solve", c_and_lower[0])
    low = c if np.all(c_and_lower[1]) else adjoint(c)  # for a stack, SciPy repeats the flag

    def solver(b: Any) -> Any:
        return factors.substitute(adjoint(low), factors.substitute(low, b, lower=True), lower=False)

    return _for_columns(solver, b)


@swaps
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    refuse("linalg.solve_triangular", trans=trans not in (0, 1, 2, "N", "T", "C"))
    a, lower = _square("solve_triangular", a), bool(lower)
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else adjoint(a), not lower
    return _for_columns(
        lambda b: factors.substitute(a, b, lower=lower, unit=bool(unit_diagonal)), b
    )


@swaps
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    both = factors.lu_factor(_square("lu_factor", a))
    return both[..., :-1, :], real(plain(both)[..., -1, :]).astype(np.int32)


@swaps
def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    lu, solve = _square("lu_solve", lu_and_piv[0]), factors.substitute
    lu = conj(lu) if trans == 2 else lu
    p = factors.permutation(floats(plain(lu_and_piv[1]))[..., None, :].astype(lu.dtype))

    def solver(b: Any) -> Any:
        if trans:
            return p.mT @ solve(lu.mT, solve(lu.mT, b, lower=True), lower=False, unit=True)
        return solve(lu, solve(lu, p @ b, lower=True, unit=True), lower=False)

    return _for_columns(solver, b)


@swaps
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    below, above = map(int, l_and_u)
    return _for_columns(lambda b: factors.solve_banded(floats(ab), b, below=below, above=above), b)


def _as_read(name: str, a: Any, assume_a: str | None, lower: bool) -> Any:
    """Return the matrix that SciPy takes `a` for."""
    a = _square(name, a)
    match assume_a:
        case None | "gen" | "general" | "banded":
            return a
        case "sym" | "symmetric":
            return factors.triangle(a, lower) + factors.triangle(a, lower, strict=True).mT
        case "her" | "hermitian":
            return symmetric(name, a, "L" if lower else "U")
        case "lower triangular" | "upper triangular":
            return factors.triangle(a, assume_a.startswith("lower"))
        case "diagonal" | "tridiagonal":
            width = int(assume_a == "tridiagonal")
            return np.triu(np.tril(a, width), -width)
    raise ValueError(f"{assume_a} is not a recognized matrix structure")


@swaps
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    if assume_a in ("pos", "positive definite"):
        return cho_solve(cho_factor(conj(floats(a)) if transposed else a, lower), b)
    a = _as_read("solve", a, assume_a, lower)
    return _for_columns(lambda b: np.linalg.solve(a.mT if transposed else a, b), b)


@swaps
def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Any:
    a = _square("inv", a)
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype), lower, assume_a=assume_a)


@swaps
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(doubles(_square("det", a)))


@swaps
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    return np.linalg.norm(floats(a), ord, axis, keepdims)


@swaps
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    refuse("linalg.eigh", type=type != 1, subset_by_value=subset_by_value is not None)
    a = _square("eigh", a)
    first, last = (0, a.shape[-1] - 1) if subset_by_index is None else subset_by_index
    if not 0 <= first <= last < a.shape[-1]:
        raise ValueError(f"subset_by_index must lie between 0 and {a.shape[-1] - 1}, in order")
    chosen, c = slice(first, last + 1), symmetric("eigh", a, "L" if lower else "U")
    if b is not None:  # with b = L·Lᵀ, this is the plain problem of L⁻¹·a·L⁻ᵀ
        low = cholesky(b, True) if lower else adjoint(cholesky(b))
        c = factors.substitute(low, adjoint(factors.substitute(low, c, lower=True)), lower=True)
    if eigvals_only:
        return np.linalg.eigvalsh(c)[..., chosen]
    w, v = (x[..., chosen] for x in np.linalg.eigh(c))
    if not is_complex(v):  # give them SciPy's signs. A complex phase may not count anyway
        options = {"lower": lower, "subset_by_index": subset_by_index, "driver": driver}
        theirs = _scipys_vectors(plain(a), plain(b), check_finite=False, **options)
        theirs = theirs if b is None else plain(low).mT @ theirs
        v = np.where((plain(v) * theirs).sum(-2, keepdims=True) < 0, -v, v)
    return w, v if b is None else factors.substitute(adjoint(low), v, lower=False)


@swaps
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return eigh(a, b, eigvals_only=True, **options)


@swaps
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    return np.linalg.svd(floats(a), full_matrices) if compute_uv else np.linalg.svdvals(floats(a))


@swaps
def pinv(a: Any, *, rtol: Any = None, check_finite: bool = True) -> Any:
    return np.linalg.pinv(floats(a), rtol=rtol)


@swaps
def qr(a: Any, *, mode: str = "full", check_finite: bool = True) -> Any:
    a = floats(a)
    is_tall = a.ndim > 1 and a.shape[-2] > a.shape[-1]  # then a full Q has arbitrary columns
    refuse("linalg.qr", mode=mode != "economic" and (mode != "full" or is_tall))
    return tuple(np.linalg.qr(a))


@swaps
def eigvals(a: Any, *, check_finite: bool = True) -> Any:
    return np.linalg.eigvals(_square("eigvals", a)) + 0j


@swaps
def expm(A: Any) -> Any:
    return matrix_functions.expm(_square("expm", A))


@swaps
def sqrtm(A: Any) -> Any:
    return matrix_functions.sqrtm(_square("sqrtm", A))


@swaps
def logm(A: Any) -> Any:
    return matrix_functions.logm(_square("logm", A))


@swaps
def block_diag(*arrs: Any) -> Any:
    return rearranged(scipy.linalg.block_diag, *arrs)


@swaps
def toeplitz(c: Any, r: Any = None) -> Any:
    return rearranged(scipy.linalg.toeplitz, c, conj(as_array(c)) if r is None else r)


@swaps
def circulant(c: Any) -> Any:
    return rearranged(scipy.linalg.circulant, c)
