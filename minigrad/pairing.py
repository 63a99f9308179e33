"""Rows are paired by position, as in scikit-learn. pandas users may expect them paired by index."""

from typing import Any

from minigrad.alerts import warn


def check_row_order(**tables: Any) -> None:
    """Warn if two pandas objects, each given under its name, list the same rows in other orders."""
    indexed = [(name, x.index) for name, x in tables.items() if hasattr(x, "iloc")]
    for i, (name, index) in enumerate(indexed):
        for first, other in indexed[:i]:
            if not index.equals(other) and set(index) == set(other):
                warn(
                    f"{first} and {name} have the same index in different orders, and rows are "
                    f"paired by position. To pair them by index, pass {name}.loc[{first}.index]; "
                    f"if they are right, pass {name}.to_numpy().",
                    UserWarning,
                )
                break
