"""Any kind of table as a pandas DataFrame, and its columns by name."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from minigrad.estimators.cells import heading


def converted(data: Any) -> Any:
    """Convert whatever NumPy would misread: to pandas if it has names or declared categories."""
    if isinstance(data, pd.DataFrame | pd.Series) or issparse(data):
        return data
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        return pd.DataFrame(data)
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return pd.DataFrame(data)
    if isinstance(data, list | tuple):
        cells = np.array(data, object)  # NumPy would turn the numbers beside text into text too
        return cells if any(isinstance(cell, str) for cell in cells.flat) else data
    if np.ma.is_masked(data):  # NumPy would show what lies under the mask
        return pd.DataFrame(data).to_numpy().reshape(data.shape)
    is_declared = str(getattr(data, "dtype", "")).lower().startswith(("categor", "enum"))
    if is_declared or (hasattr(type(data), "to_frame") and not hasattr(data, "columns")):
        dtype = "category" if is_declared else None
        return pd.Series(np.asarray(data), dtype=dtype, name=getattr(data, "name", None))
    if type(data).__module__.startswith("pyarrow"):
        return data.to_pandas()
    if hasattr(data, "columns"):  # Polars' own conversion would need pyarrow
        return pd.DataFrame({key: converted(data[key]) for key in data.columns})
    return data


def as_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False), copy=False)
    if X.empty:
        raise ValueError(f"the table is empty: its shape is {X.shape}")
    if X.columns.has_duplicates:
        raise ValueError(
            f"the table has two columns named {X.columns[X.columns.duplicated()][0]!r}"
        )
    return X


def target_frame(y: Any) -> pd.DataFrame:
    if not isinstance(y, pd.Series | pd.DataFrame):
        y = check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")
    return pd.DataFrame(y)


def find_columns(table: pd.DataFrame, keys: Sequence[Any]) -> list[int]:
    """Return where each column is: under its own name, or else under one spelling of it."""
    places, wanted = {key: k for k, key in enumerate(table)}, set(keys)
    others: dict[str, list[Any]] = {}
    for key in places:
        if key not in wanted:
            others.setdefault(heading(key), []).append(key)
    for key in keys:
        if key not in places and (found := others.pop(heading(key), [])):
            if len(found) > 1:
                raise ValueError(f"the columns {found} could each be {key!r}: rename or drop one")
            places[key] = places[found[0]]
    if missing := [key for key in keys if key not in places]:
        close = get_close_matches(heading(missing[0]), others, 1)
        hint = f": is {others[close[0]][0]!r} meant for {missing[0]!r}?" if close else ""
        raise ValueError(f"the table lacks the columns {missing}, which it had in training{hint}")
    return [places[key] for key in keys]
