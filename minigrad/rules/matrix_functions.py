"""expm, sqrtm and logm. No slope divides by a gap between eigenvalues, so those may repeat.

The slope of f at A in the direction E is the corner of f([[A, E], [0, A]]), for every order.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.rules.complexes import COMPLEX, is_complex
from minigrad.rules.factors import each_matrix, scipy_linalg
from minigrad.rules.shapes import doubles
from minigrad.rules.special import gauss_legendre


def _expm_slope(a: Any, e: Any) -> Any:
    size = abs(e).max() or 1  # SciPy's sums overflow long before the result does
    return scipy_linalg().expm_frechet(a, e / size, compute_expm=False) * size


def _root_slope(a: Any, e: Any, is_log: bool = False) -> Any:
    """For the logarithm, take roots until a short quadrature of ∫ R(s)·E·R(s) ds is exact."""
    linalg, eye = scipy_linalg(), np.eye(len(a))
    t, z = linalg.schur(a, "complex")
    if abs(t.diagonal()).min() <= len(a) * np.finfo(float).eps * abs(t).max():
        return np.nan * a  # singular: the slope is infinite
    e = z.conj().T @ e @ z
    while True:
        t = linalg.sqrtm(t)
        e = linalg.solve_sylvester(t, t, e) * (1 + is_log)
        if not (is_log and np.linalg.norm(t - eye, 1) > 0.5):
            break
    if is_log:
        nodes, weights = gauss_legendre(12)
        inverses = (linalg.solve_triangular(eye + s * (t - eye), eye) for s in nodes)
        e = sum(weight * r @ e @ r for weight, r in zip(weights, inverses, strict=True))
    return (z @ e @ z.conj().T).real


def _if_finite(f: Callable[..., Any], *matrices: Any) -> Any:
    """SciPy's logm never ends on a matrix whose entries or eigenvalues are not finite."""
    is_finite = all((abs(x) < 1e300).all() for x in matrices)
    return f(*matrices) if is_finite and matrices[0].size else np.full_like(matrices[0], np.nan)


def _in_float64(f: Callable[..., Any], *stacks: Any) -> Any:
    result = each_matrix(partial(_if_finite, f), *map(doubles, stacks))
    if is_complex(result) and not is_complex(stacks[0]):
        raise np.linalg.LinAlgError("an eigenvalue is negative, so the result is not real")
    return result.astype(np.result_type(*stacks))


def _balance(a: Any, e: Any) -> Any:
    """Return a power of 2 that takes `e` to the size of `a`, so that neither drowns the other."""
    high, low = (np.frexp(abs(x).max((-2, -1), keepdims=True, initial=0))[1] for x in (a, e))
    limit = np.finfo(e.dtype).maxexp - 2
    return np.ldexp(e.real.dtype.type(1), np.clip(high - low - 2, -limit, limit))


balance = Primitive(_balance, kind=Kind.MATRIX)


def _blocks(diagonal: Any, corner: Any) -> Any:
    diagonal, corner = np.broadcast_arrays(diagonal, corner)
    zeros = np.zeros(corner.shape, corner.dtype)
    return np.concatenate(
        [np.concatenate(x, -1) for x in ([diagonal, corner], [zeros, diagonal])], -2
    )


def _matrix_function(name: str, of_one: Callable[..., Any]) -> tuple[Primitive, Primitive]:
    def bend(g: Any, out: Any, a: Any, e: Any) -> Any:
        n, scale = a.shape[-1], balance(plain(a), plain(e))
        both = slope(_blocks(a, e * scale), _blocks(g.mT, np.zeros((), g.dtype)))
        return both[..., :n, n:].mT / scale

    def rule(g: Any, out: Any, a: Any, *direction: Any) -> Any:
        # That is slope(aᵀ, g), but LAPACK keeps a block of zeros exact only below the diagonal.
        return slope(a, g.mT).mT

    value = partial(_in_float64, lambda a: getattr(scipy_linalg(), name)(a))
    forward = partial(_in_float64, of_one)
    slope = Primitive(forward, bend, rule, kind=Kind.MATRIX, name=f"{name}_frechet")
    return Primitive(value, rule, kind=Kind.MATRIX, name=name), slope


expm, expm_frechet = _matrix_function("expm", _expm_slope)
sqrtm, sqrtm_frechet = _matrix_function("sqrtm", _root_slope)
logm, logm_frechet = _matrix_function("logm", partial(_root_slope, is_log=True))
COMPLEX |= {expm, expm_frechet}
