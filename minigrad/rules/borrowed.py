"""Functions that NumPy writes in terms of others, so that its own code serves for stand-ins too.

That code first converts its arguments to arrays. Here it gets converters that let boxed ones pass.
Code that branches on values cannot be borrowed: `np.gradient` reads only the first of even steps.
"""

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array
from minigrad.core.primitive import implements


def _array(x: Any, dtype: Any = None, copy: Any = True, subok: bool = True, ndmin: int = 0) -> Any:
    x = as_array(x)
    if copy or dtype is not None:
        x = x.astype(x.dtype if dtype is None else dtype, copy=bool(copy))
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


_CONVERTERS = {"array": _array} | dict.fromkeys(
    ["asarray", "asanyarray"], partial(_array, copy=None)
)


def _borrowed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a copy of NumPy's function and its helpers that finds our converters."""
    original = inspect.unwrap(function)
    names = (home := original.__globals__) | _CONVERTERS
    for name, module in names.items():
        if inspect.ismodule(module) and "asarray" in vars(module):
            names[name] = SimpleNamespace(**vars(module) | _CONVERTERS)
    for name in original.__code__.co_names:
        if name.startswith("_") and inspect.isfunction(helper := names.get(name)):
            names[name] = _twin(helper, names) if helper.__globals__ is home else helper
    return _twin(original, names)


def _twin(function: Any, names: dict[str, Any]) -> Callable[..., Any]:
    twin = FunctionType(function.__code__, names, argdefs=function.__defaults__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


for _function in (
    *(np.atleast_1d, np.atleast_2d, np.atleast_3d, np.expand_dims, np.moveaxis, np.real),
    *(np.hstack, np.vstack, np.dstack, np.column_stack, np.split, np.hsplit, np.vsplit, np.dsplit),
    *(np.unstack, np.matrix_transpose, np.fill_diagonal, np.diff, np.trapezoid, np.polyval, np.cov),
    *(np.nan_to_num, np.tensordot, np.linalg.outer, np.linalg.tensordot, np.linalg.multi_dot),
    *(np.linalg.matmul, np.linalg.cross, np.linalg.trace, np.linalg.matrix_transpose),
    *(np.linalg.matrix_power, np.linalg.matrix_norm, np.linalg.diagonal),
    *(np.imag, np.angle, np.polyadd, np.polysub, np.polyint),
    *(np.fft.fft2, np.fft.ifft2, np.fft.rfft2, np.fft.irfft2, np.fft.hfft, np.fft.ihfft),
    *(np.fft.fftn, np.fft.ifftn, np.fft.rfftn, np.fft.irfftn, np.fft.fftshift, np.fft.ifftshift),
):
    implements(_function)(_borrowed(_function))
