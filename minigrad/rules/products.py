"""Matrix products."""

import math
from typing import Any

import numpy as np

from minigrad.rules.primitive import Reach, as_array, implements, ufunc


def rows(x: Any) -> Any:
    """Fold every axis but the last into one, so that a batch takes a single product."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _matmul_left(g: Any, out: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    if a.ndim == 1 and b.ndim > 2:
        g = g[..., None, :]
    return g @ b.mT


def _matmul_right(g: Any, out: Any, a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return rows(a).T @ g.reshape(-1)
    return rows(a).T @ rows(g) if b.ndim == 2 else a.mT @ g


matmul = ufunc(np.matmul, _matmul_left, _matmul_right, reach=Reach.MIX)


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    a, b = as_array(a), as_array(b)
    if b.ndim > 2 and a.ndim > 1:  # every row of `a` meets every matrix of `b`
        return (a.reshape(*a.shape[:-1], *[1] * (b.ndim - 1), a.shape[-1]) @ b)[..., 0, :]
    return a @ b
