"""The three ways in which a trace or a replay ends early, and whose code is to blame."""

import inspect
import linecache
import os
import sys
from types import FrameType

_STANDARD_LIBRARY = os.path.dirname(linecache.__file__)
# These only pass on what their caller asked for, as `if tensor:` does.
_GO_BETWEENS = (
    "minigrad.compiler",
    "minigrad.tracing",
    "minigrad.engine.conversions",
    "minigrad.engine.tensor",
    "minigrad.rules.operators",
)


class CompileError(RuntimeError):
    """The step does something that a replay would not repeat faithfully."""

    __module__ = "minigrad"


class Retrace(Exception):
    """Something that a program was specialised for has changed."""


class RunEagerly(Exception):
    """These values need the engine's full care, as a NaN or a bad label does."""


def is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    if package in sys.stdlib_module_names:  # unless it is the user's own code.py or profile.py
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return not file.endswith(".py") or file.startswith(_STANDARD_LIBRARY)
    return package in ("minigrad", "numpy", "scipy")


def _callers() -> list[FrameType]:
    frames, frame = [], inspect.currentframe()
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def minigrad_asks() -> bool:
    """Tell whether the running request comes from minigrad's own code, such as an input check."""
    for frame in _callers():
        module = frame.f_globals.get("__name__", "")
        if not is_library(module) or (
            module.startswith("minigrad.") and not module.startswith(_GO_BETWEENS)
        ):
            return is_library(module)
    return False


def users_line() -> str:
    for frame in _callers():
        if not is_library(frame.f_globals.get("__name__")):
            path, line = frame.f_code.co_filename, frame.f_lineno
            return f'\n  File "{path}", line {line}\n    {linecache.getline(path, line).strip()}'
    return ""
