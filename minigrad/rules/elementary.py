"""Elementary functions. Each slope is in a form that neither overflows nor cancels needlessly."""

import math
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain, surely_all
from minigrad.core.primitive import Primitive
from minigrad.rules.activations import sigmoid
from minigrad.rules.complexes import COMPLEX, conj, direction, is_complex, real
from minigrad.rules.selection import is_normal, ratio
from minigrad.rules.shapes import astype

LN2, LN10, DEGREE = math.log(2), math.log(10), math.pi / 180

square = Primitive(np.square, lambda g, out, x: g * 2 * x)
sqrt = Primitive(np.sqrt, lambda g, out, x: g / (2 * out))
cbrt = Primitive(np.cbrt, lambda g, out, x: g / (3 * out**2))
reciprocal = Primitive(np.reciprocal, lambda g, out, x: -g * out * out)
absolute = Primitive(
    np.absolute, lambda g, out, x: g * (conj(direction(x)) if x.dtype.kind == "c" else np.sign(x))
)
fabs = Primitive(np.fabs, *absolute.rules)

exp = Primitive(np.exp, lambda g, out, x: g * out)
exp2 = Primitive(np.exp2, lambda g, out, x: g * out * LN2)
expm1 = Primitive(np.expm1, lambda g, out, x: g * np.exp(x))
log = Primitive(np.log, lambda g, out, x: g / x)
log2 = Primitive(np.log2, lambda g, out, x: g / LN2 / x)
log10 = Primitive(np.log10, lambda g, out, x: g / LN10 / x)
log1p = Primitive(np.log1p, lambda g, out, x: g / (1 + x))


def _like(root: Any, function: Any, out: Any) -> Any:
    """Give a root the sign of `function(out)`. On a branch cut, only `out` knows the side."""
    if not is_complex(out):
        return root
    return np.where(real(root * conj(function(plain(out)))) < 0, -root, root)


def _arcsin_rule(g: Any, out: Any, x: Any, cosine: Any = np.cos) -> Any:
    return g / _like(np.sqrt((1 - x) * (1 + x)), cosine, out)


def _arcsinh_rule(g: Any, out: Any, x: Any) -> Any:
    root = np.sqrt(x + 1j) * np.sqrt(x - 1j) if is_complex(x) else np.hypot(1, x)
    return g / _like(root, np.cosh, out)


sin = Primitive(np.sin, lambda g, out, x: g * np.cos(x))
cos = Primitive(np.cos, lambda g, out, x: -g * np.sin(x))
tan = Primitive(np.tan, lambda g, out, x: g * (1 + out**2))
arcsin = Primitive(np.arcsin, _arcsin_rule)
arccos = Primitive(np.arccos, lambda g, out, x: _arcsin_rule(-g, out, x, np.sin))
arctan = Primitive(np.arctan, lambda g, out, x: g / (1 + x**2))
radians = Primitive(np.radians, lambda g, out, x: g * DEGREE)
degrees = Primitive(np.degrees, lambda g, out, x: g / DEGREE)
deg2rad = Primitive(np.deg2rad, *radians.rules)
rad2deg = Primitive(np.rad2deg, *degrees.rules)

sinh = Primitive(np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = Primitive(np.cosh, lambda g, out, x: g * np.sinh(x))
tanh = Primitive(np.tanh, lambda g, out, x: g * (1 - out**2))
arcsinh = Primitive(np.arcsinh, _arcsinh_rule)
arccosh = Primitive(
    np.arccosh, lambda g, out, x: g / _like(np.sqrt(x - 1) * np.sqrt(x + 1), np.sinh, out)
)
arctanh = Primitive(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))

COMPLEX |= {square, sqrt, reciprocal, exp, exp2, expm1, log, log2, log10, log1p}
COMPLEX |= {sin, cos, tan, arcsin, arccos, arctan, sinh, cosh, tanh, arcsinh, arccosh, arctanh}


def _cosine(a: Any, b: Any, radius: Any) -> Any:
    """Return a / radius. The radius may be out of range where that is not."""
    if not surely_all(is_normal(radius)):
        shift = np.where(is_normal(radius), 0, np.where(radius > 1, -64, 64))
        a, b = (np.ldexp(astype(as_array(x), radius.dtype), shift) for x in (a, b))
        radius = np.hypot(a, b)
    return ratio(a, radius)


hypot = Primitive(
    np.hypot,
    lambda g, out, a, b: g * _cosine(a, b, out),
    lambda g, out, a, b: g * _cosine(b, a, out),
)


def _over_squared_radius(a: Any, b: Any) -> Any:
    radius = np.hypot(a, b)
    return ratio(_cosine(a, b, radius), radius)


arctan2 = Primitive(
    np.arctan2,
    lambda g, out, y, x: g * _over_squared_radius(x, y),
    lambda g, out, y, x: -g * _over_squared_radius(y, x),
)


def _lead(a: Any, b: Any) -> Any:
    """Return a − b, where two equal infinities are level."""
    return np.where(np.isinf(a) & (a == b), 0, a - b)


logaddexp = Primitive(
    np.logaddexp,
    lambda g, out, a, b: g * sigmoid(_lead(a, b)),
    lambda g, out, a, b: g * sigmoid(_lead(b, a)),
)
logaddexp2 = Primitive(
    np.logaddexp2,
    lambda g, out, a, b: g * sigmoid(LN2 * _lead(a, b)),
    lambda g, out, a, b: g * sigmoid(LN2 * _lead(b, a)),
)
