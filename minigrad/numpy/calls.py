"""What stands in the place of one of NumPy's functions."""

import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, kinds_in, unnest
from minigrad.core.primitive import interpreter
from minigrad.engine.running import is_transforming, may_meet_tensors
from minigrad.engine.tensor import is_tracked
from minigrad.numpy.buffers import FINAL, Buffer, call, has_tensors, wrapped
from minigrad.rules.aliasing import Mutable

# The first argument of these is a list of arrays, which NumPy looks into.
_OF_LISTS = {
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack),
    *(np.select, np.lexsort, np.linalg.multi_dot),
}
# These hand their work to a function, which may hold a tensor that is not among the arguments.
_CALLING_BACK = {np.apply_along_axis, np.piecewise}


class Swapped:
    """Is `function`, but sees tensors in lists, and makes buffers while a transform is running.

    `form` is what to call on tensors, if NumPy would not hand them over.
    """

    def __init__(self, function: Any, form: Callable[..., Any] | None = None) -> None:
        self.__wrapped__, self._form, self.__doc__ = function, form, function.__doc__
        self.__module__ = getattr(function, "__module__", "numpy")

    @property
    def __call__(self) -> Any:
        # With no frame of ours between them, NumPy's warnings point at the user's line.
        return self._call if may_meet_tensors() else self.__wrapped__

    def _call(self, /, *args: Any, **options: Any) -> Any:
        function, below = self.__wrapped__, interpreter()
        is_simple = not (options or self._form or below or function is np.where)
        if is_simple and FINAL.issuperset(map(type, args)):  # for speed
            return wrapped(function(*args), (), function)
        kinds, is_running = kinds_in(values := [*args, *options.values()]), is_transforming()
        computes = getattr(below, "replaced", {}).get(id(function), function)
        if has_tensors(kinds) and (is_running or any(map(is_tracked, unnest(values)))):
            if self._form:
                return self._form(*args, **options)
            if function is not np.block and not kinds.isdisjoint((list, tuple)):
                args = tuple(_joined(x, function in _OF_LISTS) for x in args)
                options = {k: x if k == "out" else _joined(x) for k, x in options.items()}
        elif self._form and (
            (is_running and function in _CALLING_BACK)
            or (computes is function and below and any(issubclass(x, Mutable) for x in kinds))
        ):
            return self._form(*args, **options)
        elif not (is_running or Buffer in kinds):
            return computes(*args, **options)
        result = call(function, args, options, computes)
        if function is np.where and isinstance(result, Mutable) and result.is_number():
            return as_array(result).reshape(1).reshape(())  # an array, as NumPy's is
        return result

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name in ("reduce", "accumulate", "reduceat", "outer", "at"):
            found = vars(self)[name] = Swapped(found)
        return found

    # Libraries tell NumPy's functions by their class, or look them up.
    __class__ = property(lambda self: type(self.__wrapped__))

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> Any:
        owner = getattr(self.__wrapped__, "__self__", None)
        if isinstance(owner, np.ufunc):
            return pkgutil.resolve_name, (f"minigrad.numpy:{owner.__name__}.{self.__name__}",)
        return pkgutil.resolve_name, (f"minigrad.{self.__module__}:{self.__name__}",)


class Indexed(Swapped):
    """Is `np.r_` or `np.c_`, given their `__getitem__`."""

    def __getitem__(self, key: Any) -> Any:
        return self(key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__.__self__, name)


def _joined(x: Any, is_of_arrays: bool = False) -> Any:
    """Turn a list that holds tensors into one tensor, as NumPy would into an array."""
    if not (isinstance(x, list | tuple) and has_tensors(kinds_in(x))):
        return x
    return [_joined(item) for item in x] if is_of_arrays else as_array(x)
