"""A straight-line program: each variable is an input, a constant, or one call on earlier ones."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np


class Var:
    __slots__ = (
        "args",
        "dtype",
        "function",
        "is_varying",
        "kind",
        "kwargs",
        "name",
        "phase",
        "shape",
        "value",
    )

    def __init__(self, like: Any, function: Any = None, args: Any = (), kwargs: Any = None) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs or {}
        self.kind: type = type(like)
        self.shape: tuple[int, ...] = getattr(like, "shape", ())
        self.dtype: Any = getattr(like, "dtype", _DTYPES.get(self.kind))
        self.value: Any = None  # of a constant
        self.name: str | None = None
        self.phase = ""
        self.is_varying = False  # whether it is expected to differ from call to call

    @property
    def is_weak(self) -> bool:
        """Tell whether it is a Python number, which takes the dtype of the array that it meets."""
        return self.kind in _DTYPES

    def operands(self) -> list["Var"]:
        return variables((self.args, self.kwargs) if self.kwargs else self.args)


_DTYPES: dict[type, Any] = {kind: np.dtype(kind) for kind in (float, int, bool)}


def constant(value: Any) -> Var:
    var = Var(value)
    var.value = value
    return var


class Member(NamedTuple):
    """An attribute or a method of the first argument."""

    name: str
    is_method: bool = True

    def __call__(self, x: Any, /, *args: Any, **kwargs: Any) -> Any:
        member = getattr(x, self.name)
        return member(*args, **kwargs) if self.is_method else member


class Formula(NamedTuple):
    """Python source with a {} for each argument. Those with a `check` have no result."""

    text: str
    binding: int = 0  # how tightly it holds together, as in source.py
    uses: tuple[Any, ...] = ()  # the functions that follow the arguments
    check: type[Exception] | None = None  # what to raise unless it is true


def mapped(f: Callable[[Any], Any], x: Any) -> Any:
    """Apply `f` to what lies in nested tuples, lists, dicts and slices."""
    kind = type(x)
    if kind is tuple or kind is list:
        return kind([mapped(f, item) if type(item) in _NESTS else f(item) for item in x])
    if kind is dict:
        return {key: mapped(f, item) for key, item in x.items()}
    return slice(f(x.start), f(x.stop), f(x.step)) if kind is slice else f(x)


_NESTS = {tuple, list, dict, slice}


def variables(x: Iterable[Any]) -> list[Var]:
    found = []
    for item in x:
        if type(item) is Var:
            found.append(item)
        elif type(item) in (tuple, list, dict):
            found += variables(item.values() if type(item) is dict else item)
    return found


def key(x: Any, of_var: Callable[[Var], Hashable] = id) -> Any:
    """Return something hashable that is equal for arguments that mean the same."""
    kind = type(x)
    if kind is Var:
        return of_var(x) if x.value is None else (x.dtype, x.shape, x.value.tobytes())
    if kind in _NESTS:
        items = (x.start, x.stop, x.step) if kind is slice else x.items() if kind is dict else x
        return kind, *[key(item, of_var) for item in items]
    if isinstance(x, (float, np.floating)):
        return kind, repr(x)  # tells 0.0 from -0.0, and NaN equals NaN
    return kind, x if isinstance(x, Hashable) else repr(x)
