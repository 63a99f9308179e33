"""Eigenvalues and singular values, with their vectors.

A primitive has one result, so the values and the vectors travel stacked in one matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from minigrad.rules.primitive import Primitive, Reach, implements, plain
from minigrad.rules.shapes import floats
from minigrad.tracing import atomic


def square(name: str, a: Any) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"{name} needs square matrices, not shape {a.shape}")
    return a


def symmetric(name: str, a: Any, triangle: str) -> Any:
    """Mirror the one triangle that NumPy reads. The other has no effect, and so no gradient."""
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {triangle!r}")
    lower = np.tri(square(name, a).shape[-1], dtype=bool)
    return np.where(lower if triangle.upper() == "L" else lower.T, a, a.mT)


def _rounding(values: Any) -> Any:
    return 8 * values.shape[-1] * np.finfo(values.dtype).eps


def _evenly_among_ties(g: Any, values: Any) -> Any:
    """Return the diagonal matrix of the row `g`, in which equal values share their gradients."""
    values = plain(values)
    ties = (abs(values - values.mT) <= _rounding(values) * abs(values)) | np.isnan(values)
    shares = (ties / ties.sum(-1, keepdims=True)).astype(values.dtype)
    return (g @ shares) * np.eye(values.shape[-1], dtype=values.dtype)


def _is_nil(gaps: Any, values: Any) -> Any:
    top = np.max(abs(plain(values)), -1, keepdims=True, initial=0)
    return abs(plain(gaps)) <= _rounding(values) * top


def _tied(values: Any) -> Any:
    """Mark the values of a sorted last axis that equal a neighbour."""
    gaps = np.diff(plain(values), prepend=-np.inf, append=np.inf)
    is_nil = _is_nil(gaps, values)
    return is_nil[..., :-1] | is_nil[..., 1:]


def _guards(name: str) -> tuple[Primitive, Primitive]:
    """Return two copying ops: at a tie, one has no first derivative, and one no second.

    A rule cannot tell an unused vector from one whose gradient happens to be 0, as in
    `v * log(w) @ v.T` at the identity. These are entrywise, so the masked sweep can.
    """

    def guard(slope: Any) -> Primitive:
        return Primitive(
            f"{name}_ties",
            lambda x, is_tie: x,
            lambda g, out, x, is_tie: g * slope(x, is_tie),
            None,
            reach=Reach.ENTRYWISE,
        )

    jump = guard(lambda x, is_tie: np.where(is_tie, np.nan, 1).astype(x.dtype))
    return jump, guard(lambda x, is_tie: 1 + jump(0 * x, is_tie))


_eigenvectors, _eigenvalues = _guards("eigh")
_singular_vectors, _singular_values = _guards("svd")


def _inverse(gaps: Any, values: Any, is_used: Any) -> Any:
    """Return 1 / gaps. Where two values tie, their vectors jump: that is NaN, if they are used."""
    is_tie = _is_nil(gaps, values)
    at_ties = np.where(is_used, np.nan, 0).astype(values.dtype)
    return np.where(is_tie, at_ties, 1 / np.where(is_tie, 1, gaps))


def _in_use(g: Any) -> tuple[Any, Any]:
    """Mark the vectors that have a gradient, and the pairs of two that include one of those."""
    single = np.any(g != 0, -2, keepdims=True)
    return single, (single | single.mT) & ~np.eye(g.shape[-1], dtype=bool)


@atomic
def _eigh(a: Any) -> Any:
    values, vectors = np.linalg.eigh(a)
    return np.concatenate([values[..., None, :], vectors], -2)


def _eigh_rule(g: Any, out: Any, a: Any) -> Any:
    (gw, gv), (w, v) = np.split(g, [1], -2), np.split(out, [1], -2)
    turns = (v.mT @ gv) * _inverse(w - w.mT, w, _in_use(gv)[1])
    return v @ (_evenly_among_ties(gw, w) + turns) @ v.mT


@atomic
def _svd(a: Any) -> Any:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([s[..., None, :], u, vh.mT], -2)


def _svd_rule(g: Any, out: Any, a: Any) -> Any:
    cuts = [1, 1 + a.shape[-2]]
    (gs, gu, gv), (s, u, v) = np.split(g, cuts, -2), np.split(out, cuts, -2)
    single, pairs = _in_use(g[..., 1:, :])
    j, k = u.mT @ gu, v.mT @ gv
    together = (j - j.mT + k - k.mT) * _inverse(s - s.mT, s, pairs)
    apart = (j - j.mT - k + k.mT) * _inverse(s + s.mT, s, pairs)
    core = _evenly_among_ties(gs * (s != 0), s) + (together + apart) / 2
    share = u @ core @ v.mT
    if a.shape[-2] > a.shape[-1]:  # the vectors can also turn out of the space that they span
        return share + ((gu - u @ j) * _inverse(s, s, single)) @ v.mT
    if a.shape[-2] < a.shape[-1]:
        return share + u @ ((gv - v @ k) * _inverse(s, s, single)).mT
    return share


eigensystem = Primitive("eigh", _eigh, _eigh_rule, reach=Reach.MATRIX)
singular_system = Primitive("svd", _svd, _svd_rule, reach=Reach.MATRIX)


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    both = eigensystem(symmetric("eigh", a, UPLO))
    is_tie = _tied(w := both[..., 0, :])
    v = _eigenvectors(both[..., 1:, :], is_tie[..., None, :])
    return EighResult(_eigenvalues(w, is_tie), v)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return eigh(a, UPLO).eigenvalues


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    return svd(floats(x), False).S


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return svdvals(a)
    s, u, v = np.split(singular_system(a), [1, 1 + a.shape[-2]], -2)
    if full_matrices and u.shape != v.shape:
        raise TypeError(
            "the spare vectors of np.linalg.svd have no gradient: pass full_matrices=False"
        )
    is_tie = _tied(s)
    jumps = is_tie | (_is_nil(s, s) & (u.shape != v.shape))
    return SVDResult(
        _singular_vectors(u, jumps),
        _singular_values(s[..., 0, :], (is_tie & (s != 0))[..., 0, :]),
        _singular_vectors(v.mT, jumps.mT),
    )
