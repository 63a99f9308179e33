"""The QR decomposition. Q and Rᵀ travel stacked in one matrix, since a primitive has one result."""

from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.complexes import COMPLEX, adjoint, conj
from minigrad.rules.layouts import ordered_like
from minigrad.rules.linalg import solved
from minigrad.rules.spectral import symmetric
from minigrad.rules.ties import MATRIX, guard, lasting, limited, top

QRResult = type(np.linalg.qr([[1]]))
_rank_guard = guard("qr_rank")


def _qr(a: Any) -> Any:
    q, r = np.linalg.qr(a)
    return np.concatenate([q, r.mT], -2)


def _parts(both: Any, a: Any) -> tuple[Any, Any]:
    return both[..., : a.shape[-2], :], both[..., a.shape[-2] :, :].mT


@partial(Primitive, kind=Kind.MATRIX)
@np.errstate(all="ignore")
def _sound_orders(r: Any, gq: Any, gr: Any, share: Any) -> Any:
    """Each order multiplies rounding by the condition number.

    Columns in different units add to that only as far as the terms of the share have cancelled.
    """
    inverse = np.linalg.inv(_regular(r))
    terms = top(gq, MATRIX) + top(abs(r) @ abs(gr).mT, MATRIX)
    by_units = top(inverse, MATRIX) * np.fmin(terms / top(share, MATRIX), top(r, MATRIX))
    return lasting(4 * np.maximum(top(inverse * top(r, -2).mT, MATRIX), by_units), r.dtype)


def _regular(r: Any) -> Any:
    """A singular matrix would be an error for its whole stack, even if it is not used."""
    return np.where((r == 0) & np.eye(r.shape[-1], dtype=bool), np.nan, r)


def _qr_rule(g: Any, out: Any, a: Any) -> Any:
    (gq, gr), (q, r) = _parts(g, a), _parts(out, a)
    turn = symmetric("qr", conj(r) @ adjoint(gr) - adjoint(gq) @ conj(q), "L")
    share = solved(_regular(r), (gq + conj(q) @ turn).mT).mT
    return limited(_rank_guard, share, q, _sound_orders(*plain((r, gq, gr, share))))


tall_qr = Primitive(_qr, _qr_rule, kind=Kind.MATRIX)
COMPLEX.add(tall_qr)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"qr needs matrices, not shape {a.shape}")
    m, n = a.shape[-2:]
    if mode not in ("reduced", "r") and (mode != "complete" or m > n):
        raise TypeError(f"np.linalg.qr has no gradient rule for mode={mode!r}: use 'reduced'")
    q, r = _parts(tall_qr(a[..., :m] if m < n else a), a)
    r = np.concatenate([r, adjoint(q) @ a[..., m:]], -1) if m < n else r
    r = np.triu(ordered_like(r, a))  # only so that it lies in memory as NumPy's does
    return r if mode == "r" else QRResult(q.copy(), r)
