"""GELU, and the normal distribution function Φ that it needs. NumPy has no erf.

With z = |x|/√2, the tail is erfc(z)/2 = exp(−z²)·p(t)/(z + 3), where p is so smooth in
t = (z − 3)/(z + 3) that a polynomial gives nearly all its digits, however small the tail is.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive

_FARTHEST = 28.0  # a z whose tail is 0
_LINEAR = math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR
FEW, BLOCK = 512, 16384  # entries: `math.erfc` is quicker on few, and a block stays in the cache


@cache
def _coefficients(count: int) -> list[float]:
    """Return those of p, the highest first: it meets `math.erfc` at Chebyshev's points."""
    t = 0.895 * np.cos(np.pi * (np.arange(count) + 0.5) / count) - 0.105
    z = np.float32(3 * (1 + t) / (1 - t)).astype(float)  # so that z² is exact
    values = [math.erfc(x) / 2 * math.exp(x * x) * (x + 3) for x in z]
    return list(map(float, np.linalg.solve(np.vander((z - 3) / (z + 3)), values)))


def _by_polynomial(x: Any) -> Any:
    z = np.minimum(abs(x) * 0.5**0.5, _FARTHEST)
    scale = 1 / (z + 3)
    t = (z - 3) * scale
    p, *others = _coefficients(9 if x.dtype.itemsize <= 4 else 21)
    for coefficient in others:
        p = p * t + coefficient
    tail = np.exp(-z * z) * p * scale
    return abs((x > 0) - tail)


def _normal_cdf(x: Any) -> Any:
    if type(x) is not np.ndarray:
        return _by_polynomial(x)
    flat = x.ravel()
    if x.size <= FEW:
        twice = map(math.erfc, (flat.astype(float) * -(0.5**0.5)).tolist())
        return np.fromiter(twice, x.dtype, x.size).reshape(x.shape) / 2
    blocks = [_by_polynomial(flat[at : at + BLOCK]) for at in range(0, x.size, BLOCK)]
    return np.concatenate(blocks).reshape(x.shape)


def _density(x: Any) -> Any:
    return np.exp(-0.5 * x**2) / math.sqrt(2 * math.pi)


def _gelu_rule(g: Any, out: Any, x: Any) -> Any:
    can_divide = type(x) is np.ndarray and (abs(x) > 1e-30).all()  # to get Φ back cheaply
    return g * ((out / x if can_divide else normal_cdf(x)) + x * _density(x))


def _nearly_cdf(x: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(x * (_LINEAR + _CUBIC * x**2))


def _gelu_tanh_rule(g: Any, out: Any, x: Any) -> Any:
    p = _nearly_cdf(x)
    return g * (p + p * (1 - p) * x * (2 * _LINEAR + 6 * _CUBIC * x**2))


_entrywise = partial(Primitive, kind=Kind.MAP, fused=True)
normal_cdf = _entrywise(_normal_cdf, lambda g, out, x: g * _density(x), name="Φ")
gelu = _entrywise(lambda x: x * _normal_cdf(x), _gelu_rule, name="gelu")
gelu_tanh = _entrywise(lambda x: x * _nearly_cdf(x), _gelu_tanh_rule, name="gelu_tanh")
