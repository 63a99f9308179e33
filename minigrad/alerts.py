"""Warnings that point at the user's line, however deep they arise."""

import inspect
import warnings

_LIBRARIES = ("minigrad.", "numpy.", "sklearn.", "joblib.", "contextlib.", "functools.")


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and f"{frame.f_globals.get('__name__')}.".startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
