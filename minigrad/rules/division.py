"""Remainders, and the other ways to take a float apart."""

import operator
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.primitive import Primitive, implements

_REMAINDER = (lambda g, out, a, b: g, lambda g, out, a, b: -g * np.rint((a - out) / b))
remainder = Primitive(np.remainder, *_REMAINDER, forward=operator.mod)
fmod = Primitive(np.fmod, *_REMAINDER)


@implements(np.divmod)
def divmod_(a: Any, b: Any) -> tuple[Any, Any]:
    return np.floor_divide(a, b), remainder(a, b)


@implements(np.modf)
def modf(x: Any) -> tuple[Any, Any]:
    return fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)


ldexp = Primitive(np.ldexp, lambda g, out, x, n: np.ldexp(g, n), None)


@implements(np.frexp)
def frexp(x: Any) -> tuple[Any, Any]:
    exponent = np.frexp(plain(x))[1]
    return ldexp(x, -exponent), exponent
