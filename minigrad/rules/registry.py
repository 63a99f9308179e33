"""Finds the differentiable form of a NumPy or SciPy function, or of a ufunc's method."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array
from minigrad.core.primitive import NUMPY, implements
from minigrad.rules import (  # noqa: F401 (each registers its functions)
    arithmetic,
    bessel,
    borrowed,
    creation,
    eig,
    einsum,
    elementary,
    fourier,
    grouping,
    joining,
    least_squares,
    linalg,
    ordering,
    polynomials,
    products,
    qr,
    rearranging,
    sampled,
    scans,
    statistics,
    writing,
)
from minigrad.rules.activations import logsumexp
from minigrad.rules.special import SCIPY, scipy_special


def _along_first_axis(function: Any, array: Any, axis: Any = 0, **options: Any) -> Any:
    return function(array, axis, **options)


for _method, _along in {
    np.add.reduce: np.sum,
    np.multiply.reduce: np.prod,
    np.maximum.reduce: np.max,
    np.minimum.reduce: np.min,
    np.logaddexp.reduce: logsumexp,
    np.add.accumulate: np.cumsum,
    np.multiply.accumulate: np.cumprod,
}.items():
    implements(_method)(partial(_along_first_axis, _along))  # type: ignore[arg-type]
for _f in np.maximum, np.minimum, np.logaddexp:
    implements(_f.accumulate)(partial(_along_first_axis, partial(scans.accumulate, _f)))


def _outer(function: Any, a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return function(a.reshape(a.shape + (1,) * b.ndim), b)


def differentiable(function: Any) -> Callable[..., Any] | None:
    """Return what to call in place of `function` when an argument is boxed, if there is one."""
    if known := NUMPY.get(function):
        return known
    name, owner = function.__name__, getattr(function, "__self__", None)
    if name == "outer" and isinstance(owner, np.ufunc) and owner in NUMPY:
        return partial(_outer, owner)
    is_scipys = name in SCIPY and "scipy.special" in sys.modules and scipy_special(name) is function
    return SCIPY[name] if is_scipys else None
