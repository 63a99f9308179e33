"""A user's rule may read what its forward has saved, which the next use of the op overwrites."""

import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from minigrad.core.primitive import Params, Rule

_LIBRARIES = {"numpy", "scipy", "minigrad", *sys.stdlib_module_names}
_ADVICE = "compute what it needs from (g, out, *args), and pass settings as keyword arguments"


def outer_state(readers: Iterable[Any]) -> list[Any]:
    """Return a fingerprint of the data that these functions and objects can read, if any."""
    found, seen, names, state = list(readers), set(), set[str](), list[Any]()
    for x in found:
        if isinstance(x, np.ndarray | np.generic):
            state.append((x.shape, hash(x.tobytes())))
        elif isinstance(x, int | float | complex | str):
            state.append(x if x == x else "NaN")
        elif id(x) not in seen:
            seen.add(id(x))
            found += _held(x, names)
    return state


def _held(x: Any, names: set[str]) -> Iterator[Any]:
    if isinstance(x, dict | list | tuple | set | deque | MethodType | partial | CellType):
        yield from gc.get_referents(x)
    elif isinstance(x, FunctionType) and not _is_library(x.__module__):
        names |= (own := _names(x.__code__))
        yield from (x.__globals__[name] for name in sorted(own) if name in x.__globals__)
        yield from (x.__closure__, x.__defaults__, x.__kwdefaults__, vars(x))
    elif isinstance(x, ModuleType | type):
        if not _is_library(x.__name__ if isinstance(x, ModuleType) else x.__module__):
            yield from (y for name, y in vars(x).items() if name in names or name == "__call__")
    elif isinstance(x, SimpleNamespace) or not _is_library(type(x).__module__):
        yield from (*type(x).__mro__, getattr(x, "__dict__", None))
        yield from (getattr(x, name, None) for name in getattr(x, "__slots__", ()))
    elif type(x).__module__ in ("_thread", "_contextvars"):
        yield getattr(x, "__dict__", None) or (x.get(None) if hasattr(x, "get") else None)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _names(code: CodeType) -> set[str]:
    inner = (_names(x) for x in code.co_consts if isinstance(x, CodeType))
    return set(code.co_names).union(*inner)


def recall(forward: Callable[..., Any], out: Any, args: Sequence[Any], params: Params) -> None:
    """Run the forward again, so that it saves what belongs to this use of the op."""
    if not np.array_equal(forward(*args, **params), out, equal_nan=True):
        raise ValueError(
            "what it reads from outside has changed, and its forward now gives another result for "
            f"the same arguments: {_ADVICE}"
        )


def refuse_if_saved(
    forward: Callable[..., Any], rule: Rule, out: Any, args: Sequence[Any], params: Params
) -> None:
    """A saved value is plain, so a second derivative would take it for a constant."""
    draw = np.random.default_rng(0).uniform
    g = draw(1, 2, out.shape).astype(out.dtype)[()]
    before = np.array(rule(g, out, *args, **params))
    for size in 1e-3, -1e-3:  # one side may lie outside the domain
        nudged = [
            x + size * draw(1, 2, np.shape(x)) * (abs(x) + 1)
            if np.result_type(x).kind in "fc"
            else x
            for x in args
        ]
        with suppress(Exception):
            forward(*nudged, **params)
        if not np.array_equal(rule(g, out, *args, **params), before, equal_nan=True):
            raise TypeError(
                f"a rule that reads what its forward saved has no derivative: {_ADVICE}"
            )
