"""scipy.special for tensors. Its ufuncs take them as they are, though not in a list."""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.special

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import Boxed
from minigrad.rules import activations, bessel, special
from minigrad.rules.shapes import floats
from minigrad.scipy.swap import passing_on, refuse, swapped, swaps

__getattr__, __dir__ = passing_on(__name__)


def _ufunc(name: str, *args: Any, **options: Any) -> Any:
    args = tuple(as_array(x) if isinstance(x, list | tuple) else x for x in args)
    return special.scipy_special(name)(*args, **options)


def _spherical(name: str, n: Any, z: Any, derivative: bool = False) -> Any:
    form: Any = bessel.spherical_slope if derivative else bessel.spherical
    return form(as_array(n), floats(z), name=name)


def _derivative(name: str, v: Any, z: Any, n: int = 1) -> Any:
    return getattr(bessel, name)(v, floats(z), n=n)


for _form, _names in {
    _ufunc: [*special.SCIPY, "digamma", "jn"],
    _spherical: [*bessel.SPHERICAL],
    _derivative: ["jvp", "yvp", "ivp", "kvp"],
}.items():
    for _name in _names:
        _real = getattr(scipy.special, _name)
        globals()[_name] = swapped(_real, partial(_form, _name), __name__, _name)
        if isinstance(_real, np.ufunc):
            globals()[_name].outer = _real.outer


@swaps
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a = np.atleast_1d(floats(a))
    if b is None and not return_sign:
        return activations.logsumexp(a, axis, keepdims)
    b = np.ones((), a.dtype) if b is None else b if np.isscalar(b) else as_array(b)
    counted = np.where(b == 0, -np.inf, a)
    top = np.max(plain(counted).real, axis, keepdims=True, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0)
    # A weight of 0 hides its term, but still has a slope.
    total = (b * np.exp((a if isinstance(b, Boxed) else counted) - top)).sum(
        axis, keepdims=keepdims
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        result = np.log(abs(total) if return_sign else total) + top.reshape(total.shape)
    return (result, np.sign(total)) if return_sign else result


@swaps
def softmax(x: Any, axis: Any = None) -> Any:
    return activations.softmax(floats(x), axis)


@swaps
def log_softmax(x: Any, axis: Any = None) -> Any:
    return activations.log_softmax(floats(x), axis)


@swaps
def softplus(x: Any) -> Any:
    return activations.softplus(floats(x))


@swaps
def polygamma(n: Any, x: Any) -> Any:
    refuse("special.polygamma", n=isinstance(n, Boxed) or np.ndim(n))
    return special.polygamma(*special.wide(x), n=n)


@swaps
def multigammaln(a: Any, d: int) -> Any:
    if np.any((a := floats(a)) <= (d - 1) / 2):
        raise ValueError(f"multigammaln needs a > (d - 1) / 2 = {(d - 1) / 2}")
    terms = special.gammaln(a[..., None] - np.arange(d, dtype=a.dtype) / 2)
    return d * (d - 1) / 4 * math.log(math.pi) + terms.sum(-1)
