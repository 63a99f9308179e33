"""Linear systems, inverses and determinants, of one matrix or a stack of them."""

from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.complexes import COMPLEX, adjoint, conj, imag_part, is_complex, scaled
from minigrad.rules.shapes import doubles
from minigrad.rules.spectral import symmetric

inv = Primitive(np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT, kind=Kind.MATRIX)
implements(np.linalg.inv)(inv)

solved: Primitive = Primitive(
    np.linalg.solve,
    lambda g, out, a, b: -solved(a.mT, g) @ out.mT,
    lambda g, out, a, b: solved(a.mT, g),
    kind=Kind.MATRIX,
)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return solved(a, b[:, None])[..., 0] if b.ndim == 1 else solved(a, b)


def _balanced(a: Any) -> tuple[Any, Any]:
    """Scale rows and columns to about 1. Return that, and the power of 2 each entry has lost."""
    a = doubles(a)
    powers = np.frexp(abs(a))[1]
    nil = -(2**14)  # for zeros: so low that a row or column of them makes a cofactor exactly 0
    rows = powers.max(-1, keepdims=True, where=a != 0, initial=nil)
    lost = rows + (powers - rows).max(-2, keepdims=True, where=a != 0, initial=nil)
    return scaled(a, -lost), lost


def _cofactors(a: Any) -> Any:
    """Return det(a)·inv(a)ᵀ in float64. It exists even if det(a) is 0, or out of range."""
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
    b, lost = _balanced(np.where(is_finite, a, 1))
    sign, log = map(np.array, np.linalg.slogdet(b))
    singular = sign == 0
    if singular.any():
        u, s, vh = np.linalg.svd(b[singular])
        b[singular] = np.eye(a.shape[-1])
    out = np.linalg.inv(b).mT
    if singular.any():
        out[singular] = conj(u[:, :, -1:] * vh[:, -1:])
        sign[singular] = np.sign(np.linalg.det(u @ vh)) * s[:, :-1].all(-1)
        log[singular] = np.log(np.where(s == 0, 1, s)[:, :-1]).sum(-1)
    whole = np.rint(log / np.log(2))
    mantissa = (sign * np.exp(log - whole * np.log(2)))[..., None, None]
    power = (whole + lost.trace(0, -2, -1)).astype(np.int32)[..., None, None]
    return np.where(is_finite, scaled(mantissa * out, power - lost), np.nan)


def _cofactors_rule(g: Any, out: Any, a: Any) -> Any:
    # Each row of cofactors is linear in each of the other rows of `a`: put in g's, one at a time.
    is_row = np.expand_dims(np.identity(a.shape[-1], bool), -1)
    changed = cofactors(np.where(is_row, g[..., None, :, :], a[..., None, :, :]))
    return np.where(is_row, 0, changed).sum(-3)


cofactors: Primitive = Primitive(_cofactors, _cofactors_rule, kind=Kind.MATRIX)
det = Primitive(
    np.linalg.det, lambda g, out, a: g[..., None, None] * cofactors(a), kind=Kind.MATRIX
)
implements(np.linalg.det)(det)

log_det = Primitive(
    lambda a: np.linalg.slogdet(a)[1],
    lambda g, out, a: (
        g[..., None, None] * inv(a + 0 * plain(out)[..., None, None]).mT  # NaN if it is singular
    ),
    kind=Kind.MATRIX,
    name="slogdet",
)
det_sign = Primitive(
    lambda a: np.linalg.slogdet(a)[0],
    lambda g, out, a: log_det.pull(0, imag_part(g * out) * 1j, 1 / out, [a], {}),
    kind=Kind.MATRIX,
    name="slogdet",
)
SlogdetResult = type(np.linalg.slogdet([[1]]))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    return SlogdetResult(det_sign(a if is_complex(a) else plain(a)), log_det(a))


def _cholesky_rule(g: Any, out: Any, a: Any, upper: bool) -> Any:
    n = a.shape[-1]
    if upper:
        g, out = adjoint(g), adjoint(out)
    half = (out.mT @ g) * (np.tri(n) - np.eye(n) / 2).astype(out.dtype)
    inverse = inv(out.mT + 0 * plain(out).mT)  # NaN for ∞, which would only silence a part
    return inverse @ adjoint(inverse @ half)


factored = Primitive(np.linalg.cholesky, _cholesky_rule, kind=Kind.MATRIX)
COMPLEX |= {inv, solved, cofactors, det, det_sign, factored}


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    return factored(symmetric("cholesky", a, "U" if upper else "L"), upper=upper)
