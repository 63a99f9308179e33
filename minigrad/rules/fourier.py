"""Fourier transforms along one axis. NumPy's own code makes the rest of `np.fft` from them.

Each is linear, and its transpose is a transform too.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.complexes import COMPLEX, conj
from minigrad.rules.indexing import along, scatter_add

_OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


def _fitted(share: Any, x: Any, axis: int) -> Any:
    """Undo the cutting, or padding with zeros, that has brought `x` to a transform's length."""
    if share.shape[axis] < x.shape[axis]:
        return scatter_add(share, places=[along(axis, slice(share.shape[axis]))], shape=x.shape)
    return share if share.shape == x.shape else share[along(axis, slice(x.shape[axis]))]


def _copies(half: Any, n: int, axis: int) -> Any:
    """Return how often each entry of half a spectrum occurs in the whole one, of length `n`."""
    counts = np.where(2 * np.arange(n // 2 + 1) % n, 2, 1).astype(np.finfo(half.dtype).dtype)
    return counts.reshape(-1, *[1] * (half.ndim - axis - 1))


def _rfft_rule(g: Any, out: Any, x: Any, n: int | None, axis: int, norm: Any) -> Any:
    n = x.shape[axis] if n is None else n
    share = irfft(conj(g) / _copies(g, n, axis), n=n, axis=axis, norm=_OPPOSITE[norm])
    return _fitted(share, x, axis)


def _irfft_rule(g: Any, out: Any, x: Any, n: int | None, axis: int, norm: Any) -> Any:
    half = conj(rfft(g, n=None, axis=axis, norm=_OPPOSITE[norm]))
    return _fitted(half * _copies(half, g.shape[axis], axis), x, axis)


fft: Primitive = Primitive(
    np.fft.fft, lambda g, out, x, **how: _fitted(fft(g, **how), x, how["axis"]), kind=Kind.MIX
)
ifft: Primitive = Primitive(
    np.fft.ifft, lambda g, out, x, **how: _fitted(ifft(g, **how), x, how["axis"]), kind=Kind.MIX
)
rfft: Primitive = Primitive(np.fft.rfft, _rfft_rule, kind=Kind.MIX)
irfft: Primitive = Primitive(np.fft.irfft, _irfft_rule, kind=Kind.MIX)


def _transform(op: Primitive, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return op(a, n=n, axis=normalize_axis_index(axis, a.ndim, op.name), norm=norm)


for _op in fft, ifft, rfft, irfft:
    implements(_op.function)(partial(_transform, _op))
    COMPLEX.add(_op)
