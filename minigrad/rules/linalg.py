"""Linear systems, inverses and determinants, of one matrix or a stack of them."""

from typing import Any, NamedTuple

import numpy as np

from minigrad.rules.primitive import Primitive, Reach, as_array, implements, plain
from minigrad.rules.scans import product_of_others
from minigrad.rules.shapes import floats, identity
from minigrad.rules.spectral import square, svdvals, symmetric
from minigrad.tracing import atomic

inv = Primitive("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT, reach=Reach.MATRIX)
implements(np.linalg.inv)(inv)

solved: Primitive = Primitive(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -solved(a.mT, g) @ out.mT,
    lambda g, out, a, b: solved(a.mT, g),
    reach=Reach.MATRIX,
)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return identity(solved(a, b[:, None])[..., 0]) if b.ndim == 1 else solved(a, b)


@atomic
def _cofactors(a: Any) -> Any:
    """Return det(a)·inv(a)ᵀ, which exists for a singular matrix too."""
    det, out = np.asarray(np.linalg.det(a))[..., None, None], np.empty_like(a)
    singular: Any = det[..., 0, 0] == 0
    out[~singular] = det[~singular] * np.linalg.inv(a[~singular]).mT
    u, s, vh = np.linalg.svd(a[singular])
    out[singular] = np.linalg.det(u @ vh)[:, None, None] * (u * product_of_others(s)[:, None]) @ vh
    return out


def _cofactors_rule(g: Any, out: Any, a: Any) -> Any:
    # Each row of cofactors is linear in each of the other rows of `a`: put in g's, one at a time.
    is_row = np.expand_dims(np.identity(a.shape[-1], bool), -1)
    changed = cofactors(np.where(is_row, g[..., None, :, :], a[..., None, :, :]))
    return np.where(is_row, 0, changed).sum(-3)


cofactors: Primitive = Primitive("cofactors", _cofactors, _cofactors_rule, reach=Reach.MATRIX)
det = Primitive(
    "det", np.linalg.det, lambda g, out, a: g[..., None, None] * cofactors(a), reach=Reach.MATRIX
)
implements(np.linalg.det)(det)

log_det = Primitive(
    "slogdet",
    lambda a: np.linalg.slogdet(a)[1],
    lambda g, out, a: (
        g[..., None, None] * inv(np.where(out[..., None, None] == -np.inf, np.nan, a)).mT
    ),
    reach=Reach.MATRIX,
)


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult(np.linalg.slogdet(plain(a))[0], log_det(a))


def _cholesky_rule(g: Any, out: Any, a: Any) -> Any:
    n = a.shape[-1]
    half = (out.mT @ g) * (np.tri(n) - np.eye(n) / 2).astype(out.dtype)
    return solved(out.mT, solved(out.mT, half).mT)


factored = Primitive("cholesky", np.linalg.cholesky, _cholesky_rule, reach=Reach.MATRIX)


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    lower = factored(symmetric("cholesky", a, "U" if upper else "L"))
    return identity(lower.mT) if upper else lower


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    if not isinstance(n, int | np.integer):
        raise TypeError(f"matrix_power needs a whole exponent, not {n!r}")
    a = square("matrix_power", a)
    if n == 0:
        return np.full_like(a, np.eye(a.shape[-1]))
    if n < 0:
        return matrix_power(inv(a), -n)
    if n == 1:
        return a
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@atomic
def _pseudoinverse(a: Any, rcond: Any) -> Any:
    s = np.linalg.svdvals(a)
    top, rounding = s[..., :1], 10 * max(a.shape[-2:]) * np.finfo(s.dtype).eps
    if np.any((s <= rcond * top) & (s > rounding * top)):
        raise ValueError(f"no gradient rule for rcond={rcond}, which drops real singular values")
    return np.linalg.pinv(a, rcond)


def _pseudoinverse_rule(g: Any, out: Any, a: Any, rcond: Any) -> Any:
    """This holds for changes of `a` that keep its rank. Under any other, `out` jumps."""
    if a.shape[-2] < a.shape[-1]:  # so that no product is larger than `a`
        return _pseudoinverse_rule(g.mT, out.mT, a.mT, rcond).mT
    left, right = g.mT @ (out @ out.mT), out.mT @ (out @ g.mT)
    return -out.mT @ (g @ out.mT) + (left - a @ (out @ left)) + (right - right @ (out @ a))


pseudoinverse = Primitive("pinv", _pseudoinverse, _pseudoinverse_rule, reach=Reach.MATRIX)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: float | None = None, *, rtol: float | None = 1e-15) -> Any:
    if rcond is None:
        rcond = max(a.shape[-2:]) * np.finfo(floats(a).dtype).eps if rtol is None else rtol
    return pseudoinverse(floats(a), rcond=float(rcond))


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, Any, Any, Any]:
    a, b = floats(a), floats(b)
    _, residuals, rank, _ = np.linalg.lstsq(plain(a), plain(b), rcond)
    if rcond is None or not 0 < rcond < 1:  # NumPy's default, and then LAPACK's
        rcond = float(np.finfo(np.float64).eps) * (max(a.shape) if rcond is None else 0.5)
    x = pinv(a, rcond) @ b
    if residuals.size:
        residuals = np.sum((b - a @ x) ** 2, 0, keepdims=b.ndim == 1)
    return x, residuals, rank, svdvals(a)
