"""Runs plain Python on tensors, although it uses `math.exp`, `float`, `X.dot` or arrays to fill."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

import minigrad.numpy as swapped
from minigrad.engine.tensor import Tensor
from minigrad.engine.trees import leaves


def _or_on_tensors(usual: Any, other: Callable[..., Any]) -> Any:
    def either(*args: Any, **options: Any) -> Any:
        has_tensors = any(isinstance(item, Tensor) for item in leaves(args))
        return other(*args) if has_tensors else usual(*args, **options)

    return either


class _Data(np.ndarray[Any, Any]):
    """Unlike `np.dot`, an array's own `dot` does not look at the type of its argument."""

    def dot(self, other: Any, *args: Any) -> Any:
        return np.dot(np.asarray(self), other, *args)


class _FloatType(type):
    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, float)

    def __call__(cls, x: Any = 0) -> Any:
        return x.reshape(()) if isinstance(x, Tensor) else float(x)


_FLOAT = _FloatType("float", (), {"dtype": np.dtype(float)})  # it still serves as a dtype
_OF_MATH = {name: getattr(np, name) for name in ("exp", "tanh", "sqrt", "sin", "cos", "pow")}
_OF_MATH |= {
    "fsum": sum,
    "log": lambda x, base=None: np.log(x) / np.log(base) if base else np.log(x),
}
_MATH = {name: _or_on_tensors(getattr(math, name), f) for name, f in _OF_MATH.items()}
_NUMPY = {name: getattr(swapped, name) for name in ("array", "asarray", "zeros", "empty", "ones")}


@contextmanager
def stand_ins(f: Any) -> Iterator[None]:
    """Lend them to the module of `f`. To other threads they behave as the originals do."""
    by_id: dict[int, Any] = {id(float): _FLOAT}
    vars(twin := ModuleType("math")).update(vars(math), **_MATH)
    by_id |= {id(math): twin, id(np): swapped}
    for module, changes in (math, _MATH), (np, _NUMPY):
        by_id |= {id(getattr(module, name)): x for name, x in changes.items()}
    home = getattr(f, "__globals__", {})
    by_id |= {id(x): x.view(_Data) for x in home.values() if type(x) is np.ndarray}
    had_float = "float" in home
    home.setdefault("float", float)
    originals = {name: x for name, x in home.items() if id(x) in by_id}
    home.update({name: by_id[id(x)] for name, x in originals.items()})
    try:
        yield
    finally:
        home.update(originals)
        if not had_float:
            del home["float"]
