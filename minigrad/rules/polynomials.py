"""Polynomials, as rows of coefficients with the highest power first.

NumPy drops leading zeros. Here they stay, since a coefficient of 0 has a gradient too.
"""

from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import implements
from minigrad.rules.shapes import floats, valued

implements(np.polymul)(lambda a1, a2: np.convolve(a1, a2))


@implements(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    value = np.vander(plain(x := as_array(x)), N, increasing)
    powers = np.arange(value.shape[1])
    return valued(x[:, None] ** (powers if increasing else powers[::-1]), value)


@implements(np.roots)
def roots(p: Any) -> Any:
    p = floats(p)
    if p.ndim != 1 or len(p) < 2 or p[0] == 0:
        raise ValueError("roots needs a row of two or more coefficients, the first not 0")
    below = np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)
    return np.linalg.eigvals(np.concatenate([-p[None, 1:] / p[0], below]))
