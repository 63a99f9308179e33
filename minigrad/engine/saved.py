"""A user's rule may read what its forward has saved, which the next use of the op overwrites."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from minigrad.rules.primitive import Params, Primitive, Rule
from minigrad.tracing import atomic

LATEST = SimpleNamespace(out=None)  # the result of the last forward of any user's op
_LIBRARIES = {"numpy", "scipy", "minigrad", *sys.stdlib_module_names}
_ADVICE = "compute what it needs from (g, out, *args), and pass settings as keyword arguments"


def reaches_state(rule: Rule, params: Params) -> bool:
    """Tell whether a rule can read more than its arguments, libraries and such functions."""
    found = [rule, *(x for x in params.values() if hasattr(x, "__dict__"))]
    for x in found:
        if isinstance(x, FunctionType) and not _is_library(x.__module__):
            found += [y for y in _outer_values(x) if not any(y is known for known in found)]
        elif not _is_stateless(x):
            return True
    return False


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _is_stateless(x: Any) -> bool:
    if isinstance(x, ModuleType):
        return _is_library(x.__name__)
    if isinstance(owner := getattr(x, "__self__", None), ModuleType):
        return _is_stateless(owner)
    return isinstance(x, np.ufunc | Primitive | FunctionType | type(np.sum))


def _outer_values(f: FunctionType) -> Iterator[Any]:
    for cell in f.__closure__ or ():
        with suppress(ValueError):  # it is empty
            yield cell.cell_contents
    yield from (f.__globals__[name] for name in _names(f.__code__) if name in f.__globals__)
    yield from (*(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).values(), *vars(f).values())


def _names(code: CodeType) -> Iterable[str]:
    inner = (_names(x) for x in code.co_consts if isinstance(x, CodeType))
    return set(code.co_names).union(*inner)


@atomic
def recall(forward: Callable[..., Any], out: Any, args: Sequence[Any], params: Params) -> int:
    """Run the forward again, unless this use of the op was the last."""
    if LATEST.out is not out:
        if not np.array_equal(forward(*args, **params), out, equal_nan=True):
            raise ValueError(
                "its forward now gives another result for the same arguments, so what the rule "
                f"reads from outside may have changed too: {_ADVICE}"
            )
        LATEST.out = out
    return 0


@atomic
def refuse_if_saved(
    forward: Callable[..., Any], rule: Rule, out: Any, args: Sequence[Any], params: Params
) -> int:
    """A saved value is plain, so a second derivative would take it for a constant."""
    g = np.ones_like(out)[()]
    before = np.array(rule(g, out, *args, **params))
    for factor in 1e-3, -1e-3:  # one side may lie outside the domain
        nudged = [x + factor * (abs(x) + 1) if np.result_type(x).kind == "f" else x for x in args]
        with suppress(ValueError, ArithmeticError):
            forward(*nudged, **params)
        if not np.array_equal(rule(g, out, *args, **params), before, equal_nan=True):
            raise TypeError(
                f"a rule that reads what its forward saved has no derivative: {_ADVICE}"
            )
    return 0
