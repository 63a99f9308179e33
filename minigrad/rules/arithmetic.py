"""The arithmetic operators.

Their forwards come from `operator`, which on NumPy scalars is many times faster than a ufunc.
"""

import operator
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.shapes import astype, doubles

add = Primitive(np.add, lambda g, out, a, b: g, lambda g, out, a, b: g, forward=operator.add)
subtract = Primitive(
    np.subtract, lambda g, out, a, b: g, lambda g, out, a, b: -g, forward=operator.sub
)
multiply = Primitive(
    np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a, forward=operator.mul
)
divide = Primitive(
    np.divide,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -g * out / b,
    forward=operator.truediv,
)
negative = Primitive(np.negative, lambda g, out, x: -g, forward=operator.neg)
positive = Primitive(np.positive, lambda g, out, x: g, forward=operator.pos)


def _power_base(g: Any, out: Any, a: Any, b: Any) -> Any:
    if type(b) in (int, float):
        return g * b * (a if b == 2 else a ** (b - 1)) if b else g * 0
    a, b = astype(as_array(a), out.dtype), astype(as_array(b), out.dtype)
    # a⁰ is flat even at a = 0, where b·aᵇ⁻¹ would be 0·∞.
    return g * b * a ** np.where((a == 0) & (b == 0), b, b - 1)


def _power_exponent(g: Any, out: Any, a: Any, b: Any) -> Any:
    # 0ᵇ is flat in b, where aᵇ·log a would be 0·∞.
    return g * out * np.log(np.where(a == 0, 1, astype(as_array(a), out.dtype)))


power = Primitive(np.power, _power_base, _power_exponent, forward=operator.pow)


@implements(np.float_power)
def float_power(a: Any, b: Any) -> Any:
    return power(doubles(a), doubles(b))
