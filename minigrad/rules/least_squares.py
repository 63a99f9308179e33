"""`lstsq` and `pinv`: the matrix is cut to its numerical rank, and then inverted.

The rules apply the factors of an SVD one by one. Forming A·A⁺ or A⁺ᵀ·A⁺ would square the
condition number. A complex problem is solved as a real one of twice the size.
"""

from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Boxed, Primitive, implements
from minigrad.rules.complexes import from_parts, is_complex, side_by_side
from minigrad.rules.shapes import floats, valued
from minigrad.rules.spectral import finite, svdvals
from minigrad.rules.ties import ROUNDING, guard, is_nil, tolerance

Factors = tuple[Any, Any, Any]  # u, a row w, and v, where A⁺ = (v * w) @ u.mT. Cut-off w are 0


def _scaled_factors(a: Any) -> Factors:
    """Factor a matrix of full rank, whose columns may be in very different units."""
    if a.shape[-2] < a.shape[-1]:
        return _scaled_factors(a.mT)[::-1]
    units = np.ldexp(0.5, np.frexp(abs(a).max(-2, keepdims=True))[1])
    u, s, vh = np.linalg.svd(a / units, full_matrices=False)
    s = np.where(is_nil(s, s), np.nan, s)  # the cut-off has kept a value that is only rounding
    return u, 1 / s[..., None, :], (vh / units).mT


@Primitive
def _factors(a: Any, rcond: float, rank: Any = None) -> tuple[Any, Factors]:
    """Return whether the cut-off drops too much to be differentiated, and the factors."""
    u, s, vh = np.linalg.svd(finite(a).astype(np.float64, copy=False), full_matrices=False)
    s, v = s[..., None, :], vh.mT
    rounded = s.astype(a.dtype).astype(np.float64)  # as pinv sees them
    kept = rounded > rcond * rounded[..., :1] if rank is None else np.arange(s.size)[None] < rank
    least = s.min(-1, keepdims=True, where=kept, initial=np.inf)
    is_real = s > np.maximum(ROUNDING * s[..., :1], tolerance(a.dtype) * least)
    with np.errstate(all="ignore"):
        w = np.where(kept, 1 / s, 0)
        if (poor := (kept.all(-1) & (least < 1e-4 * s[..., :1]).any(-1))[..., 0]).any():
            u[poor], w[poor], v[poor] = _scaled_factors(a[poor].astype(np.float64))
    return (is_real & ~kept).any((-2, -1), keepdims=True), (u * kept, w, v * kept)


@Primitive
def _unless_cut(is_cut: Any) -> Any:
    if is_cut.any():
        raise ValueError(
            "pinv and lstsq have no gradient rule for an rcond that drops real singular values: "
            "pass a smaller one, scale the columns, or cut the result of np.linalg.svd yourself"
        )
    return np.ones(is_cut.shape, np.float32)


def _fit(a: Any, b: Any, u: Any, w: Any, v: Any) -> Any:
    """Return A⁺·b."""
    return v @ (w.mT * (u.mT @ b))


def _misfit(a: Any, b: Any, u: Any, w: Any, v: Any) -> Any:
    """Return b − A·A⁺·b. If the columns span everything that is exactly 0, not rounding error."""
    return (b - u @ (u.mT @ b)) * ((w != 0).sum(-1, keepdims=True) < a.shape[-2])


def _truncated_rule(g: Any, out: Any, a: Any, is_cut: Any, *factors: Any) -> Any:
    if a.shape[-2] < a.shape[-1]:  # so that no product is larger than `a`
        return _truncated_rule(g.mT, out.mT, a.mT, is_cut, *factors[::-1]).mT
    back = factors[::-1]
    g = (g - misfit(out, misfit(out.mT, g.mT, *back).mT, *factors)) * _unless_cut(is_cut)
    if not isinstance(a, Boxed):
        return g
    # What is cut off is 0, but has a slope. These terms are of first order in it, and no more.
    is_short = (factors[1] == 0).any(-1, keepdims=True)
    rest = _rank_guard((a - out) * is_short, np.where(is_short, 1, np.inf))
    return g + fit(out.mT, g.mT @ rest, *back) + rest @ fit(out, g, *factors).mT


def _fit_rule(g: Any, x: Any, a: Any, b: Any, *factors: Any) -> Any:
    back = factors[::-1]
    gb = fit(a.mT, g, *back)
    share = -gb @ x.mT + misfit(a, b, *factors) @ fit(a, gb, *factors).mT
    return share + fit(a.mT, x, *back) @ misfit(a.mT, g, *back).mT


def _misfit_rule(g: Any, r: Any, a: Any, b: Any, *factors: Any) -> Any:
    return -misfit(a, g, *factors) @ fit(a, b, *factors).mT - r @ fit(a, g, *factors).mT


fit: Primitive = Primitive(
    _fit,
    _fit_rule,
    lambda g, x, a, b, *factors: fit(a.mT, g, *factors[::-1]),
    *[None] * 3,
    kind=Kind.MATRIX,
    name="lstsq",
)
misfit: Primitive = Primitive(
    _misfit,
    _misfit_rule,
    lambda g, r, a, b, *factors: misfit(a, g, *factors),
    *[None] * 3,
    kind=Kind.MATRIX,
    name="residuals",
)
# The nearest matrix of the same rank. The rules above hold only for changes that keep the rank.
truncated = Primitive(lambda a, *_: a, _truncated_rule, *[None] * 4, kind=Kind.MATRIX, name="rcond")
_rank_guard = guard("rcond")


def _unfolded(a: Any) -> Any:
    """Return the real matrix that does to [Re x; Im x] what `a` does to x."""
    return np.concatenate([side_by_side(a, -2), side_by_side(1j * a, -2)], -1)


def _folded(x: Any) -> Any:
    return from_parts(*np.split(x, 2, -2))


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: float | None = None, *, rtol: float | None = 1e-15) -> Any:
    a = floats(a)
    if rcond is None:
        rcond = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    value = np.linalg.pinv(finite(plain(a)), float(rcond))
    if is_complex(a):
        return valued(_folded(pinv(_unfolded(a), rcond)[..., : a.shape[-2]]), value)
    is_cut, factors = _factors(plain(a), float(rcond))
    a, eye = truncated(a, is_cut, *factors), np.eye(min(a.shape[-2:]))
    is_wide = a.shape[-2] < a.shape[-1]  # the identity is the smaller one
    return valued(fit(a, eye, *factors) if is_wide else fit(a.mT, eye, *factors[::-1]).mT, value)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, Any, Any, Any]:
    a, b = floats(a), floats(b)
    x, residuals, rank, s = np.linalg.lstsq(finite(plain(a)), plain(b), rcond)
    s, kept, b = valued(svdvals(a), s), rank, b[:, None] if b.ndim == 1 else b
    if is_complex(x):
        a, b, kept = _unfolded(a + 0j), side_by_side(b + 0j, 0), 2 * rank
    is_cut, factors = _factors(plain(a), 0, kept)
    problem = truncated(a, is_cut, *factors), b, *factors
    if residuals.size:
        residuals = valued(np.sum(misfit(*problem) ** 2, 0), residuals)
    solution = _folded(fit(*problem)) if is_complex(x) else fit(*problem)
    return valued(solution.reshape(x.shape), x), residuals, rank, s
