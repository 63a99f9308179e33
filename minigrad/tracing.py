"""All that the engine knows of `mg.compile`, which runs it on stand-ins for arrays."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

TRACE: ContextVar[Any] = ContextVar("trace", default=None)
current_trace = TRACE.get

# Types that stay unwrapped, so that float32 stays float32. The compiler adds their stand-in.
NUMBERS: set[type] = {float, int, bool}


class Traced:
    """A stand-in for an array. It passes `isinstance(x, ndarray)`, but not `type(x) is ndarray`."""

    __slots__ = ()

    def _lend(self, on_write: Callable[[Any], None]) -> Any:
        """Return a copy that reports its new value whenever it is written to."""
        raise NotImplementedError


def atomic(function: F) -> F:
    """Make a trace record `function` as one step.

    It may branch on values and write to its own arrays, and must return new memory.
    """

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (trace := current_trace()) is None:
            return function(*args, **kwargs)
        return trace.record(function, args, kwargs)

    return cast(F, call)


# NumPy never hands these two over to a stand-in.
array: Callable[..., Any] = atomic(np.array)
asanyarray: Callable[..., Any] = atomic(np.asanyarray)


def surely_all(mask: Any) -> bool:
    """Tell whether all of `mask` is true, for a shortcut. A trace takes the long way."""
    return not isinstance(mask, Traced) and bool(mask.all() if mask.shape else mask)
