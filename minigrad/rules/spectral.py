"""Eigenvalues and singular values, with their vectors.

A primitive has one result, so the values and the vectors travel stacked in one matrix. That is
float64, as NumPy's own work is: the gaps between float32 values would have few digits left.
"""

from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.complexes import COMPLEX, adjoint, conj, is_complex, real
from minigrad.rules.shapes import astype, doubles, floats
from minigrad.rules.ties import (
    guard,
    inverse,
    is_nil,
    limited,
    require_free_phases,
    shared,
    sound_orders,
    tied,
)

_eigh_guard, _svd_guard = guard("eigh_ties"), guard("svd_ties")


def symmetric(name: str, a: Any, triangle: str) -> Any:
    """Mirror the one triangle that NumPy reads. The other has no effect, and so no gradient."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"{name} needs square matrices, not shape {a.shape}")
    lower = np.tri(a.shape[-1], dtype=bool)
    whole = np.where(lower if triangle.upper() == "L" else lower.T, a, adjoint(a))
    return np.where(lower & lower.T, real(a), whole) if is_complex(a) else whole


def finite(a: Any) -> Any:
    """Return the plain array `a`, if LAPACK's SVD will come to an end on it."""
    if np.isinf(a).any():
        raise np.linalg.LinAlgError("SVD does not converge for a matrix with an infinite entry")
    return a


def _skew(a: Any) -> Any:
    return a - adjoint(a)


def _eigh(a: Any, UPLO: Any) -> Any:
    values, vectors = np.linalg.eigh(doubles(a), UPLO)
    return np.concatenate([values[..., None, :], vectors], -2)


def _eigh_rule(g: Any, out: Any, a: Any, UPLO: str) -> Any:
    gw, gv, w, v = real(g[..., :1, :]), g[..., 1:, :], real(out[..., :1, :]), out[..., 1:, :]
    j = v.mT @ gv
    require_free_phases("eigh", j, g, w, a.dtype)
    core = gw * np.eye(a.shape[-1]) + _skew(j) * inverse(w - w.mT, w) / 2
    orders = sound_orders(plain(core), plain(w), plain(gv), None, a.dtype)
    return limited(_eigh_guard, conj(v), w, orders) @ core @ v.mT


def _eigvalsh_rule(g: Any, out: Any, a: Any, UPLO: str) -> Any:
    v = eigensystem(a, UPLO=UPLO)[..., 1:, :]
    return (conj(v) * g[..., None, :]) @ v.mT


def _svd(a: Any) -> Any:
    u, s, vh = np.linalg.svd(doubles(finite(a)), full_matrices=False)
    return np.concatenate([s[..., None, :], u, adjoint(vh)], -2)


def _parts(system: Any, rows: int) -> tuple[Any, Any, Any]:
    return real(system[..., :1, :]), system[..., 1 : 1 + rows, :], system[..., 1 + rows :, :]


def _svd_rule(g: Any, out: Any, a: Any) -> Any:
    (m, n), eye = a.shape[-2:], np.eye(out.shape[-1])
    (gs, gu, gv), (s, u, v) = _parts(g, m), _parts(out, m)
    if m < n:
        gu, gv, u, v = gv, gu, v, u
    j, k, u = u.mT @ gu, v.mT @ gv, conj(u)
    require_free_phases("svd", j + k, g, s, a.dtype)
    together = (_skew(j) + _skew(k)) * inverse(s - s.mT, s)
    apart = (_skew(j) - _skew(k)) * inverse(s + s.mT, s)
    core = gs * eye + (together + apart) / 2
    # The longer vectors can also turn out of their span.
    outward = None if m == n else (gu - u @ j) * inverse(s, s)
    left = u @ core if outward is None else u @ core + outward
    sides = None if outward is None else plain((gu, outward))
    orders = sound_orders(plain(core), plain(s), plain(g)[..., 1:, :], sides, a.dtype)
    share = left @ limited(_svd_guard, v, s, orders).mT
    return adjoint(share) if m < n else share


def _svdvals_rule(g: Any, out: Any, a: Any) -> Any:
    _, u, v = _parts(singular_system(a), a.shape[-2])
    return (conj(u) * g[..., None, :]) @ v.mT


eigensystem = Primitive(_eigh, _eigh_rule, kind=Kind.MATRIX)
eigenvalues = Primitive(np.linalg.eigvalsh, _eigvalsh_rule, kind=Kind.MATRIX)
singular_system = Primitive(_svd, _svd_rule, kind=Kind.MATRIX)
singular_values = Primitive(np.linalg.svdvals, _svdvals_rule, kind=Kind.MATRIX)
COMPLEX |= {eigensystem, singular_system}


# NumPy does not export its named tuples.
EighResult, SVDResult = type(np.linalg.eigh([[1]])), type(np.linalg.svd([[1]]))


def _guarded_eigenvalues(w: Any) -> Any:
    return _eigh_guard(shared(w), np.where(tied(plain(w)), 1, np.inf))


def _guarded_singular_values(s: Any) -> Any:
    """Like `abs`, a singular value also has a cusp at 0, where it takes the slope 0."""
    return _svd_guard(shared(s * (s != 0)), np.where(tied(plain(s)) | is_nil(s, s), 1, np.inf))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    a = symmetric("eigh", floats(a), UPLO)
    both = astype(eigensystem(a, UPLO=UPLO), a.dtype)
    w = real(both[..., 0, :])
    v = _eigh_guard(both[..., 1:, :], np.where(tied(plain(w)[..., None, :]), 0, np.inf))
    return EighResult(_guarded_eigenvalues(w), v)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _guarded_eigenvalues(eigenvalues(symmetric("eigvalsh", a, UPLO), UPLO=UPLO))


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    return _guarded_singular_values(singular_values(x))


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return svdvals(a)
    s, u, v = _parts(astype(singular_system(a), floats(a).dtype), a.shape[-2])
    m, n = a.shape[-2:]
    if full_matrices and m != n:
        raise TypeError(
            "the spare vectors of np.linalg.svd have no gradient: pass full_matrices=False"
        )
    # At a singular value of 0 the longer vector is arbitrary. In a real square, only its sign is.
    short = np.where(tied(plain(s)), 0, np.inf)
    long = np.where(plain(s) == 0 if m == n and not is_complex(a) else is_nil(s, s), 0, short)
    return SVDResult(
        _svd_guard(u, short if m < n else long),
        _guarded_singular_values(s[..., 0, :]),
        _svd_guard(adjoint(v).copy(), (long if m < n else short).mT),
    )
