"""Any kind of table as a pandas DataFrame, and its columns by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from minigrad.core.primitive import StandIn
from minigrad.estimators.reading import as_cells, columns_of, is_cell, numbers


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


def is_loose(X: Any) -> bool:
    """Tell whether pandas could not take a table: it holds tensors, or one row's bare cells."""
    if isinstance(X, Mapping) and all(map(is_cell, X.values())):
        return True
    return (isinstance(X, list | tuple) and any(isinstance(x, str) for x in X)) or _holds_stand_ins(
        X
    )


def _holds_stand_ins(X: Any) -> bool:
    """Tell whether a table is or holds a tensor, or a value that is being compiled."""
    if issubclass(type(X), StandIn):
        return True
    items = X.values() if isinstance(X, Mapping) else X if isinstance(X, list | tuple) else ()
    kinds = set(map(type, items)) - {float, int, str, bool, type(None)}
    return bool(kinds) and any(map(_holds_stand_ins, items))


def loose_columns(X: Any, keys: Sequence[Any], by_name: bool) -> list[Any]:
    """Return the columns of a loose table, each as one stand-in or one array."""
    return list(map(_joined, columns_of(X, keys, by_name), keys))


def _joined(column: Any, key: Any) -> Any:
    if not _holds_stand_ins(column):
        return as_cells(column, key)
    if isinstance(column, list | tuple):
        others = as_cells([0 if _holds_stand_ins(x) else x for x in column], key)
        cells = zip(column, numbers(others, f"column {key!r}"), strict=True)
        column = np.stack([x if _holds_stand_ins(x) else value for x, value in cells])
    if column.ndim != 1:
        raise ValueError(f"column {key!r} must have one cell a row, not the shape {column.shape}")
    return column
