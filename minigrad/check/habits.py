"""Runs plain Python on tensors, although it uses `math.exp`, `float` or an array to fill in."""

import math
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array
from minigrad.engine.tensor import Tensor
from minigrad.engine.trees import leaves


def _or_on_tensors(usual: Any, other: Callable[[Any], Any]) -> Any:
    def either(x: Any, *args: Any, **options: Any) -> Any:
        has_tensors = any(isinstance(item, Tensor) for item in leaves(x))
        return other(x) if has_tensors else usual(x, *args, **options)

    return either


def _to_fill(make: Any) -> Any:
    def made(*args: Any, **options: Any) -> Any:
        array = make(*args, **options)
        return Tensor(array) if array.dtype.kind == "f" else array

    return made


class _Float(float):
    """Passes a tensor on, and still serves as a dtype."""

    dtype = np.dtype(float)

    def __new__(cls, x: Any) -> Any:
        return x.reshape(()) if isinstance(x, Tensor) else float(x)


def _module(module: ModuleType, **changes: Any) -> ModuleType:
    twin = ModuleType(module.__name__)
    vars(twin).update(vars(module), **changes)
    _STAND_INS.update({id(getattr(module, name)): x for name, x in changes.items()})
    return twin


_STAND_INS: dict[int, Any] = {}
_STAND_INS[id(math)] = _module(
    math,
    fsum=sum,
    pow=pow,
    exp=np.exp,
    log=np.log,
    tanh=np.tanh,
    sqrt=np.sqrt,
    sin=np.sin,
    cos=np.cos,
)
_STAND_INS[id(np)] = _module(
    np,
    array=_or_on_tensors(np.array, lambda x: as_array(x).copy()),
    asarray=_or_on_tensors(np.asarray, as_array),
    zeros=_to_fill(np.zeros),
    empty=_to_fill(np.zeros),
    ones=_to_fill(np.ones),
)


def on_tensors(f: Any) -> Any:
    """Return a copy of `f`, and of the helpers in its module, that sees the stand-ins."""
    twins, home = dict(_STAND_INS), getattr(f, "__globals__", {})

    def twin(x: Any) -> Any:
        if type(x) in (list, tuple) and x and all(map(callable, x)):  # such as the activations
            return type(x)(map(twin, x))
        if id(x) in twins or not isinstance(x, FunctionType) or x.__globals__ is not home:
            return twins.get(id(x), x)
        space, cells = {"float": _Float, **home}, [CellType() for _ in x.__closure__ or ()]
        copy = twins[id(x)] = FunctionType(x.__code__, space, None, x.__defaults__, (*cells,))
        copy.__kwdefaults__ = x.__kwdefaults__
        space.update({word: twin(home[word]) for word in _words(x.__code__) if word in home})
        for cell, own in zip(cells, x.__closure__ or (), strict=True):
            cell.cell_contents = twin(own.cell_contents)
        return copy

    return twin(f)


def _words(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _words(inner) if isinstance(inner, CodeType) else ()
