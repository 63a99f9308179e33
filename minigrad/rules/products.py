"""Products of vectors, matrices and tensors. All but `matmul` are composed."""

import math
from itertools import zip_longest
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.complexes import conj
from minigrad.rules.indexing import along
from minigrad.rules.layouts import in_c_order
from minigrad.rules.shapes import LONG, doubles


def rows(x: Any) -> Any:
    """Fold every axis but the last into one, so that a batch takes a single product."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def steady_product(a: Any, b: Any) -> Any:
    """Return a @ b. A long sum in float32 is taken in stretches, since BLAS lets it drift."""
    terms = a.shape[-1]
    if terms <= LONG or a.dtype.char not in "fF" or b.dtype.char not in "fF":
        return a @ b
    total: Any = 0
    for start in range(0, terms, LONG):
        part = slice(start, start + LONG)
        total = total + doubles(a[..., part] @ b[along(max(b.ndim - 2, 0), part)])
    return total.astype(np.promote_types(a.dtype, b.dtype))


def _matmul_left(g: Any, out: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    if a.ndim == 1 and b.ndim > 2:
        g = g[..., None, :]
    if (
        g.ndim == b.ndim == 2 and len(g) < len(b) < g.shape[1] // 8
    ):  # as for a convolution's filters
        return steady_product(b, g.T).T  # twice as fast with the larger side first
    return steady_product(g, b.mT)


def _matmul_right(g: Any, out: Any, a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return steady_product(rows(a).T, g.reshape(-1))
    return steady_product(rows(a).T, rows(g)) if b.ndim == 2 else steady_product(a.mT, g)


matmul = Primitive(np.matmul, _matmul_left, _matmul_right, kind=Kind.MATMUL)


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        product = np.multiply(a, b)
        return in_c_order(product) if product.ndim == 2 else product
    a, b = as_array(a), as_array(b)
    if b.ndim > 2 and a.ndim > 1:  # every row of `a` meets every matrix of `b`
        return np.tensordot(a, b, (-1, -2))
    return a @ b


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    return np.tensordot(a, b, (-1, -1))[()] if np.ndim(a) and np.ndim(b) else dot(a, b)


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return as_array(a).reshape(-1, 1) * as_array(b).reshape(-1)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return conj(as_array(a)).reshape(-1) @ as_array(b).reshape(-1)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(as_array(x), axis, -1) for x in (x1, x2))
    return (conj(a)[..., None, :] @ b[..., None])[..., 0, 0][()]


@implements(np.matvec)
def matvec(x1: Any, x2: Any) -> Any:
    return (x1 @ as_array(x2)[..., None])[..., 0]


@implements(np.vecmat)
def vecmat(x1: Any, x2: Any) -> Any:
    return matvec(as_array(x2).mT, conj(as_array(x1)))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    sides = list(zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1))[::-1]
    a = a.reshape([k for n, _ in sides for k in (n, 1)])
    b = b.reshape([k for _, m in sides for k in (1, m)])
    return (a * b).reshape([n * m for n, m in sides])


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(as_array(a), axisa, -1), np.moveaxis(as_array(b), axisb, -1)
    if not {a.shape[-1], b.shape[-1]} <= {2, 3}:
        raise ValueError(f"cross needs vectors of length 3 or 2, not {a.shape[-1], b.shape[-1]}")
    (ax, ay, az), (bx, by, bz) = ([*np.moveaxis(v, -1, 0), 0][:3] for v in (a, b))
    z = ax * by - ay * bx
    if a.shape[-1] == b.shape[-1] == 2:
        return z
    return np.moveaxis(
        in_c_order(np.stack([ay * bz - az * by, az * bx - ax * bz, z], -1)), -1, axisc
    )


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)
