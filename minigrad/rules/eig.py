"""Eigenvalues and eigenvectors of any square matrix.

One complex128 matrix holds the row of values w, the vectors V, and the left vectors Y = V⁻ᵀ.
A defective eigenvalue has no left vector, and its column of Y is 0. The others keep theirs, so that
the largest eigenvalue has a gradient whatever the rest are like.
"""

from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.complexes import COMPLEX, conj, imag_part, is_complex, real
from minigrad.rules.shapes import astype, doubles, floats
from minigrad.rules.ties import MATRIX, ROUNDING, guard, lasting, limited, top

EigResult = type(_example := np.linalg.eig([[1]]))
_MAY_BE_REAL = not is_complex(_example.eigenvalues)  # it depends on NumPy's version
_SKEWED = 1e4  # beyond that norm, V⁻¹ is not trusted
SMALL = 11  # rows; up to here LAPACK has only one method
_guard = guard("eig_ties")


def _parts(system: Any) -> tuple[Any, Any, Any]:
    n = system.shape[-1]
    return system[..., :1, :], system[..., 1 : 1 + n, :], system[..., 1 + n :, :]


def _spacing(a: Any, w: Any, v: Any, y: Any) -> tuple[Any, Any]:
    """Mark the pairs of values that tie. Give each value the orders that its nearest gap allows."""
    blur = (abs(y) * (abs(a) @ abs(v))).sum(-2, keepdims=True)  # by rounding, in units of eps
    gaps, eye = abs(w - w.mT), np.eye(a.shape[-1], dtype=bool)
    nearest = gaps.min(-2, keepdims=True, where=~eye, initial=np.inf)
    ties = eye | (gaps <= ROUNDING * (blur + blur.mT))
    condition = abs(y * v).sum(-2, keepdims=True)  # whatever the units of the rows are
    growth = (blur + top(w) * condition) * condition / nearest
    return ties, lasting(np.where(condition == 0, np.inf, growth), a.dtype)


@np.errstate(all="ignore")
def _eig(a: Any) -> Any:
    w, v = np.linalg.eig(doubles(a))
    w, v = w[..., None, :].astype(complex), v.astype(complex)
    is_singular = (np.linalg.slogdet(v).sign == 0)[..., None, None]
    y = np.linalg.inv(np.where(is_singular, np.nan, v)).mT
    if not (is_tame := top(y, MATRIX) < _SKEWED).all():  # find each left vector by itself
        others, left = np.linalg.eig(doubles(a).mT)
        left = np.take_along_axis(left, abs(others[..., None] - w).argmin(-2, keepdims=True), -1)
        left = left / (left * v).sum(-2, keepdims=True)
        y = np.where(is_tame, y, np.where(_spacing(a, w, v, left)[1] >= 1, left, 0))
    return np.concatenate([w, v, y], -2)


@partial(Primitive, kind=Kind.MATRIX)
@np.errstate(all="ignore")
def _have_slopes(a: Any, system: Any) -> Any:
    """Mark what has a gradient, in a row for the values and one for the vectors."""
    w, v, y = _parts(system)
    has_left = y.any(-2, keepdims=True)
    is_apart = has_left.all(-1, keepdims=True) & (_spacing(a, w, v, y)[1] >= 1)
    return np.concatenate([has_left, is_apart], -2)


@partial(Primitive, kind=Kind.MATRIX)
@np.errstate(all="ignore")
def _ties(a: Any, system: Any) -> Any:
    return _spacing(a, *_parts(system))[0]


@partial(Primitive, kind=Kind.MATRIX)
@np.errstate(all="ignore")
def _sound_orders(a: Any, system: Any, core: Any, share: Any) -> Any:
    """A higher order divides by all gaps. Where V is skewed, the terms of a share may cancel."""
    w, v, y = _parts(system)
    spared = ~core.any(-2, keepdims=True)  # the gaps of an unused value count from the next order
    by_gaps = (_spacing(a, w, v, y)[1] + spared).min(-1, keepdims=True, initial=np.inf)
    terms = top(abs(y) @ abs(core) @ abs(v).mT, MATRIX)
    cancelling = np.where(terms == 0, 1, terms / top(share, MATRIX))
    return np.minimum(np.maximum(by_gaps, 1), lasting(cancelling, a.dtype))


@partial(Primitive, kind=Kind.MATRIX)
def _pivots(v: Any) -> Any:
    """Mark the entry of each vector that LAPACK has made real: the largest."""
    sizes = np.where(v.imag == 0, abs(v), 0)
    return (marks := sizes == top(sizes, -2)) & (marks.cumsum(-2) == 1)


def _eig_rule(g: Any, out: Any, a: Any) -> Any:
    (gw, gv, gy), (w, v, y) = _parts(g), _parts(out)
    gv = gv - y @ gy.mT @ y
    # Each vector keeps its length of 1, and its pivot stays real.
    along, pivots = (gv * v).sum(-2, keepdims=True), _pivots(plain(v))
    gv = gv - real(along) * conj(v) - imag_part(along) * 1j / np.where(pivots, v, np.inf)
    ties = _ties(plain(a), plain(out))
    evenly = gw @ (ties / ties.sum(-1, keepdims=True))
    core = evenly * np.eye(a.shape[-1]) + (v.mT @ gv) / np.where(ties, np.inf, w - w.mT)
    share = y @ core @ v.mT
    return limited(_guard, share, v, _sound_orders(*plain((a, out, core, share))))


general_eigensystem = Primitive(_eig, _eig_rule, kind=Kind.MATRIX)
COMPLEX.add(general_eigensystem)


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    system = general_eigensystem(a := floats(a))
    w, v, _ = _parts(system)
    orders = np.where(_have_slopes(plain(a), plain(system)), np.inf, 0)
    w, v = _guard(w[..., 0, :], orders[..., 0, :]), _guard(v, orders[..., 1:, :])
    if _MAY_BE_REAL and not is_complex(a) and not np.any(imag_part(plain(w))):
        return EigResult(astype(real(w), a.dtype), astype(real(v), a.dtype))
    dtype = np.promote_types(a.dtype, np.complex64)
    return EigResult(astype(w, dtype), astype(v, dtype))


@partial(Primitive, kind=Kind.MATRIX)
def _places(a: Any, w: Any) -> Any:
    """Without the vectors, LAPACK may find the values of a larger matrix in another order."""
    return abs(np.linalg.eigvals(doubles(a))[..., None] - w).argmin(-1)


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    w = eig(a).eigenvalues
    if w.shape[-1] <= SMALL:
        return w
    return np.take_along_axis(w, _places(plain(a), plain(w)[..., None, :]), -1)
