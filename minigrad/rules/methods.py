"""The methods of a boxed array: NumPy's, and the commonest functions of networks."""

from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np

from minigrad.core.primitive import Boxed, Primitive
from minigrad.habits import ADVICE, unexpected
from minigrad.rules import activations, elementary, selection, shapes
from minigrad.rules.aliasing import Mutable
from minigrad.rules.complexes import conj, imag_part, is_complex, real_part
from minigrad.rules.operators import Method, Operators


def _flat_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the method that is `function` with the array as its first argument."""

    def method(self: Any, *args: Any, **options: Any) -> Any:
        try:
            return function(self, *args, **options)
        except TypeError:
            if habits := [key for key in options if key in ADVICE["keyword"]]:
                raise unexpected(method.__name__, habits) from None
            raise

    method.__name__ = function.name if isinstance(function, Primitive) else function.__name__
    method.__doc__ = f"Do as the function `{method.__name__}` does."
    return method


def _method(function: Callable[..., Any]) -> Method:
    """Do the same for a function whose result is boxed."""
    return _flat_method(function)


def _part(op: Primitive) -> property:
    """Return `.real` or `.imag`, which are views of a complex array."""

    def get(z: Any) -> Any:
        if not is_complex(z):
            return z if op is real_part else op(z.plain())
        part = op(z)
        if z.shape and isinstance(z, Mutable):
            part.become_view(z, op, {})
        return part

    return property(get, lambda z, value: get(z).__setitem__(..., value))


class Methods(Operators, Boxed):
    __slots__ = ()
    __pandas_priority__ = 5000  # above DataFrame's, so that `series * t` comes here

    def __bool__(self) -> bool:
        return bool(self.plain())

    argmax, argmin = _flat_method(np.argmax), _flat_method(np.argmin)
    argsort, nonzero = _flat_method(np.argsort), _flat_method(np.nonzero)
    put, searchsorted = _flat_method(np.put), _flat_method(np.searchsorted)
    any, all, round = _flat_method(np.any), _flat_method(np.all), _flat_method(np.round)

    exp, log = _method(elementary.exp), _method(elementary.log)
    sqrt, abs = _method(elementary.sqrt), _method(elementary.absolute)
    sin, cos = _method(elementary.sin), _method(elementary.cos)
    tanh, sigmoid = _method(elementary.tanh), _method(activations.sigmoid)
    relu, softplus = _method(activations.relu), _method(activations.softplus)
    maximum, minimum = _method(selection.maximum), _method(selection.minimum)
    softmax, log_softmax = _method(activations.softmax), _method(activations.log_softmax)
    logsumexp, clip = _method(activations.logsumexp), _method(np.clip)

    sum, prod, mean = _method(np.sum), _method(np.prod), _method(np.mean)
    var, std = _method(np.var), _method(np.std)
    max, min = _method(np.max), _method(np.min)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    trace, dot = _method(np.trace), _method(np.dot)
    ravel, squeeze = _method(np.ravel), _method(np.squeeze)
    swapaxes, diagonal = _method(np.swapaxes), _method(np.diagonal)
    repeat, take = _method(np.repeat), _method(np.take)

    def copy(self, order: str = "C") -> Self:
        return shapes.copy(self, order)

    def flatten(self, order: str = "C") -> Self:
        return shapes.copy(shapes.ravel(self, order))

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        x = shapes.astype(self, dtype, copy)
        stays_an_array = not x.shape and x is not self and getattr(self, "source", None)
        return x.reshape(1).reshape(()) if stays_an_array else x

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Self:
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def conj(self) -> Self:
        return cast(Self, conj(self))

    conjugate, real, imag = conj, _part(real_part), _part(imag_part)

    @property
    def T(self) -> Self:
        return shapes.transpose(self)

    @property
    def mT(self) -> Self:
        return shapes.swapaxes(self, -1, -2)
