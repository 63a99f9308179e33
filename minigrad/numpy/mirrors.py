"""NumPy's modules with their functions swapped, and its own source run on those."""

import inspect
import sys
from functools import cache, partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing

from minigrad.core.primitive import Boxed
from minigrad.engine.running import Transforming
from minigrad.habits import BORROWED
from minigrad.numpy.calls import Indexed, Swapped
from minigrad.numpy.forms import FORMS, vectorize

_SERIES = "polynomial", "chebyshev", "legendre", "laguerre", "hermite", "hermite_e"
_MIRRORED = [np.linalg, np.fft, np.lib, np.lib.stride_tricks, np.polynomial]
_MIRRORED += [getattr(np.polynomial, name) for name in _SERIES]


def mirror(names: dict[str, Any], real: ModuleType = np) -> None:
    """Give a module the names of NumPy's, each when it is first asked for."""

    def find(name: str) -> Any:
        if name.startswith("__") and name not in ("__all__", *real.__all__):
            raise AttributeError(f"module {names['__name__']!r} has no attribute {name!r}")
        return names.setdefault(name, _swapped(getattr(real, name)))

    names.update(__getattr__=find, __dir__=partial(dir, real))


def _swapped(x: Any) -> Any:
    if isinstance(x, ModuleType):
        return sys.modules[f"minigrad.{x.__name__}"] if x in _MIRRORED else x
    if x is np.r_ or x is np.c_:
        joiner = SimpleNamespace(**{name: getattr(x, name) for name in dir(x) if name[0] != "_"})
        joiner.concatenate = _function(np.concatenate)
        return Indexed(x.__getitem__, MethodType(_borrowed(type(x).__getitem__), joiner))
    if isinstance(x, np.ufunc) or (inspect.isroutine(x) and hasattr(x, "__name__")):
        return _function(x)
    return vectorize if x is np.vectorize else x


@cache
def _function(f: Any) -> Swapped:
    is_borrowed = not isinstance(f, np.ufunc) and BORROWED.fullmatch(f.__name__)
    return Swapped(f, FORMS.get(f) or (_borrowed(f) if is_borrowed else None))


def _borrowed(function: Any) -> Any:
    """Return a copy of NumPy's function that finds swapped ones, and may fill their buffers."""
    original = inspect.unwrap(function)
    twin = FunctionType(
        original.__code__, _Names(original.__globals__), None, original.__defaults__
    )
    twin.__kwdefaults__ = original.__kwdefaults__

    def run(*args: Any, **options: Any) -> Any:
        with Transforming():
            return twin(*args, **options)

    return run


class _Names(dict[str, Any]):
    """The variables of one of NumPy's modules, as borrowed code sees them."""

    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__(__name__=real["__name__"], __module=real)

    def __missing__(self, name: str) -> Any:
        x = self["__module"][name]
        if isinstance(x, ModuleType) and x.__name__.startswith("numpy"):
            (twin := ModuleType(x.__name__)).__getattr__ = _Names(vars(x)).__getitem__  # type: ignore[method-assign]
            x = twin
        elif x is np.ndarray:
            x = np.ndarray | Boxed
        else:
            x = _swapped(x)
        return self.setdefault(name, x)


for _real in _MIRRORED:
    _twin = sys.modules[f"minigrad.{_real.__name__}"] = ModuleType(f"minigrad.{_real.__name__}")
    mirror(vars(_twin), _real)
sys.modules.update({"minigrad.numpy.random": np.random, "minigrad.numpy.typing": np.typing})
