"""A constant sparse matrix times a dense one. Its three arrays are inputs, and so are copied."""

import sys
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, StandIn
from minigrad.rules.complexes import COMPLEX
from minigrad.rules.factors import on_columns

_DENSE = StandIn, np.ndarray


def is_sparse(x: Any) -> bool:
    return not isinstance(x, _DENSE) and hasattr(x, "tocsr")


def declined() -> Any:
    """Return what an `__array__` method answers if it was called for `sparse @ x`, or else None.

    SciPy leaves that product to `x.__rmatmul__` only if `x` converts to a single object.
    """
    caller = sys._getframe(2)
    is_sparses = caller.f_globals.get("__name__", "").startswith("scipy.sparse.")
    return np.array(None) if is_sparses and caller.f_code.co_name == "_matmul_dispatch" else None


def _sparse_matmul(x: Any, *arrays: Any, shape: tuple[int, int], by_rows: bool) -> Any:
    sparse = sys.modules["scipy.sparse"]
    return on_columns((sparse.csr_array if by_rows else sparse.csc_array)(arrays, shape).dot, x)


def _rule(g: Any, out: Any, x: Any, *arrays: Any, shape: tuple[int, int], by_rows: bool) -> Any:
    return sparse_matmul(g, *map(plain, arrays), shape=shape[::-1], by_rows=not by_rows)


sparse_matmul: Primitive = Primitive(_sparse_matmul, _rule, None, None, None, kind=Kind.MATRIX)
COMPLEX.add(sparse_matmul)


def times_sparse(x: Any, matrix: Any, is_left: bool) -> Any:
    """Return `matrix @ x` if the matrix `is_left`, and otherwise `x @ matrix`."""
    shapes = (matrix.shape, x.shape) if is_left else (x.shape, matrix.shape)
    if matrix.ndim != 2 or not x.ndim or shapes[0][-1] != shapes[1][-2:][0]:
        raise ValueError(f"a sparse matmul cannot take the shapes {shapes[0]} and {shapes[1]}")
    matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    product = sparse_matmul(
        x[:, None] if x.ndim == 1 else x if is_left else x.mT,
        *(matrix.data, matrix.indices, matrix.indptr),
        shape=matrix.shape if is_left else matrix.shape[::-1],
        by_rows=(matrix.format == "csr") == is_left,
    )
    return product[:, 0] if x.ndim == 1 else product if is_left else product.mT
