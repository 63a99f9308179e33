"""The ways in which a trace or a replay ends early, and whose code is to blame."""

import inspect
import linecache
import os
import sys
import traceback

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


def is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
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
        return f'\n  File "{path}", line {line}\n    {linecache.getline(path, line).strip()}'
    return ""
