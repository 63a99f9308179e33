"""The ways in which a trace or a replay ends early, and whose code is to blame."""

import inspect
import linecache
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace
from typing import Any

from minigrad.core.primitive import interpreter

_STANDARD_LIBRARY = os.path.dirname(linecache.__file__)
# These only pass on what their caller asked for, as `if tensor:` does.
_GO_BETWEENS = tuple(
    f"minigrad.{name}"
    for name in ("compiler", "core", "engine.conversions", "rules.methods", "rules.operators")
)


class CompileError(RuntimeError):
    """The step does something that a program is not known to repeat faithfully."""

    __module__ = "minigrad"


class Retrace(Exception):
    """Something that a program was specialised for has changed."""


class RunEagerly(Exception):
    """These values need the engine's full care, as a NaN or a bad label does."""


class Abandon(BaseException):
    """Ends a trace, past the step's own `except Exception`."""


def _stop_at_warning(text: str) -> None:
    if trace := interpreter():
        trace.give_up(f"it warns: {text}")
    if _stops_at_warnings.get():
        raise RunEagerly(text)


_stops_at_warnings = ContextVar("stops_at_warnings", default=False)
# All threads share the filters. Python asks this one's pattern about each warning.
_FILTER = "error", SimpleNamespace(match=_stop_at_warning), Warning, None, 0


@contextmanager
def without_warnings() -> Iterator[None]:
    """Leave a call that warns to the engine. `simplefilter` would make old warnings show again."""
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    filters.insert(0, _FILTER)
    token = _stops_at_warnings.set(True)
    try:
        yield
    finally:
        _stops_at_warnings.reset(token)
        with suppress(ValueError):
            filters.remove(_FILTER)


def is_library(module: str | None) -> bool:
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names:  # unless it is the user's own code.py or profile.py
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return not file.endswith(".py") or file.startswith(_STANDARD_LIBRARY)
    return package in ("minigrad", "numpy", "scipy")


def minigrad_asks() -> bool:
    """Tell whether the running request comes from minigrad's own code, such as an input check."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__") or ""
        if not is_library(module) or (
            module.startswith("minigrad.") and not module.startswith(_GO_BETWEENS)
        ):
            return is_library(module)
    return False


def users_line(error: BaseException | None = None) -> str:
    """Return the line that the user's code is at. An installed package's is the second choice."""
    stack = (
        [*traceback.walk_tb(error.__traceback__)][::-1]
        if error
        else traceback.walk_stack(inspect.currentframe())
    )
    lines = [
        (f.f_code.co_filename, n) for f, n in stack if not is_library(f.f_globals.get("__name__"))
    ]
    for path, line in sorted(lines, key=lambda found: "-packages" in found[0]):
        return _quoted(path, line)
    return ""


def definition_of(step: Any) -> str:
    """Return the line that defines a step, for what is no single line's fault."""
    f = inspect.unwrap(step.func if type(step) is partial else step)
    code = getattr(f if inspect.isroutine(f) else type(f).__call__, "__code__", None)
    if code is None or is_library(f.__module__):
        return ""
    line = code.co_firstlineno
    while linecache.getline(code.co_filename, line).lstrip().startswith("@"):
        line += 1
    return _quoted(code.co_filename, line)


def _quoted(path: str, line: int) -> str:
    return f'\n  File "{path}", line {line}\n    {linecache.getline(path, line).strip()}'
