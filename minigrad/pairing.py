"""Rows are paired by position, as in scikit-learn. pandas users may expect them paired by index."""

import inspect
import warnings
from typing import Any


def check_row_order(**tables: Any) -> None:
    """Warn if two pandas objects, each given under its name, list the same rows in other orders."""
    indexed = [(name, x.index) for name, x in tables.items() if hasattr(x, "iloc")]
    for i, (name, index) in enumerate(indexed):
        for first, other in indexed[:i]:
            if not index.equals(other) and set(index) == set(other):
                frame, level = inspect.currentframe(), 1
                while frame and frame.f_globals.get("__name__", "").startswith("minigrad."):
                    frame, level = frame.f_back, level + 1
                warnings.warn(
                    f"{first} and {name} have the same index in different orders, and rows are "
                    f"paired by position. To pair them by index, pass {name}.loc[{first}.index]; "
                    f"if they are right, pass {name}.to_numpy().",
                    stacklevel=level,
                )
                break
