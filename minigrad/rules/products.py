"""Matrix products."""

import math
from typing import Any

import numpy as np

from minigrad.rules.primitive import Primitive, Reach, ufunc


def _rows(x: Any) -> Any:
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
        return _rows(a).T @ g.reshape(-1)
    return _rows(a).T @ _rows(g) if b.ndim == 2 else a.mT @ g


matmul = ufunc(np.matmul, _matmul_left, _matmul_right, reach=Reach.MIX)

# x @ weight.T + bias as one node: a layer's bookkeeping is most of a small network's time.
linear = Primitive(
    "linear",
    lambda x, weight, bias: x @ weight.T + bias,
    lambda g, out, x, weight, bias: g @ weight,
    lambda g, out, x, weight, bias: _rows(g).T @ _rows(x),
    lambda g, out, x, weight, bias: g,
    reach=Reach.MIX,
)
