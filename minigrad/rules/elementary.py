"""Elementary functions. Each slope is in a form that neither overflows nor cancels needlessly."""

import math
from typing import Any

import numpy as np

from minigrad.rules.activations import sigmoid
from minigrad.rules.primitive import as_array, ufunc
from minigrad.rules.selection import is_normal, ratio
from minigrad.rules.shapes import astype
from minigrad.tracing import surely_all

LN2, LN10, DEGREE = math.log(2), math.log(10), math.pi / 180

square = ufunc(np.square, lambda g, out, x: g * 2 * x)
sqrt = ufunc(np.sqrt, lambda g, out, x: g / (2 * out))
cbrt = ufunc(np.cbrt, lambda g, out, x: g / (3 * out**2))
reciprocal = ufunc(np.reciprocal, lambda g, out, x: -g * out * out)
absolute = ufunc(np.absolute, lambda g, out, x: g * np.sign(x))
fabs = ufunc(np.fabs, *absolute.rules)
conjugate = ufunc(np.conjugate, lambda g, out, x: g)

exp = ufunc(np.exp, lambda g, out, x: g * out)
exp2 = ufunc(np.exp2, lambda g, out, x: g * out * LN2)
expm1 = ufunc(np.expm1, lambda g, out, x: g * np.exp(x))
log = ufunc(np.log, lambda g, out, x: g / x)
log2 = ufunc(np.log2, lambda g, out, x: g / LN2 / x)
log10 = ufunc(np.log10, lambda g, out, x: g / LN10 / x)
log1p = ufunc(np.log1p, lambda g, out, x: g / (1 + x))

sin = ufunc(np.sin, lambda g, out, x: g * np.cos(x))
cos = ufunc(np.cos, lambda g, out, x: -g * np.sin(x))
tan = ufunc(np.tan, lambda g, out, x: g * (1 + out**2))
arcsin = ufunc(np.arcsin, lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)))
arccos = ufunc(np.arccos, lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)))
arctan = ufunc(np.arctan, lambda g, out, x: g / (1 + x**2))
radians = ufunc(np.radians, lambda g, out, x: g * DEGREE)
degrees = ufunc(np.degrees, lambda g, out, x: g / DEGREE)
deg2rad = ufunc(np.deg2rad, *radians.rules)
rad2deg = ufunc(np.rad2deg, *degrees.rules)

sinh = ufunc(np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = ufunc(np.cosh, lambda g, out, x: g * np.sinh(x))
tanh = ufunc(np.tanh, lambda g, out, x: g * (1 - out**2))
arcsinh = ufunc(np.arcsinh, lambda g, out, x: g / np.hypot(1, x))
arccosh = ufunc(np.arccosh, lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
arctanh = ufunc(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))


def _cosine(a: Any, b: Any, radius: Any) -> Any:
    """Return a / radius. The radius may be out of range where that is not."""
    if not surely_all(is_normal(radius)):
        shift = np.where(is_normal(radius), 0, np.where(radius > 1, -64, 64))
        a, b = (np.ldexp(astype(as_array(x), radius.dtype), shift) for x in (a, b))
        radius = np.hypot(a, b)
    return ratio(a, radius)


hypot = ufunc(
    np.hypot,
    lambda g, out, a, b: g * _cosine(a, b, out),
    lambda g, out, a, b: g * _cosine(b, a, out),
)


def _over_squared_radius(a: Any, b: Any) -> Any:
    radius = np.hypot(a, b)
    return ratio(_cosine(a, b, radius), radius)


arctan2 = ufunc(
    np.arctan2,
    lambda g, out, y, x: g * _over_squared_radius(x, y),
    lambda g, out, y, x: -g * _over_squared_radius(y, x),
)


def _lead(a: Any, b: Any) -> Any:
    """Return a − b, where two equal infinities are level."""
    return np.where(np.isinf(a) & (a == b), 0, a - b)


logaddexp = ufunc(
    np.logaddexp,
    lambda g, out, a, b: g * sigmoid(_lead(a, b)),
    lambda g, out, a, b: g * sigmoid(_lead(b, a)),
)
logaddexp2 = ufunc(
    np.logaddexp2,
    lambda g, out, a, b: g * sigmoid(LN2 * _lead(a, b)),
    lambda g, out, a, b: g * sigmoid(LN2 * _lead(b, a)),
)
