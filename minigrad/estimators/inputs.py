"""From a table to a network's inputs, by what the training rows show."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.utils import check_array

from minigrad.estimators.cells import categories, holds_categories, numbers

MOST_CATEGORIES = 200  # of one column; the rarest beyond these share one input
FAR = 20  # times the median deviation; a larger standard deviation comes from a few far values


def keeping_numbers(data: Any) -> Any:
    """Turn lists that hold text into objects. NumPy would turn their numbers into text too."""
    if not isinstance(data, list | tuple):
        return data
    cells = np.array(data, object)
    return cells if any(isinstance(cell, str) for cell in cells.flat) else data


def as_frame(X: Any) -> pd.DataFrame:
    X = keeping_numbers(X)
    if np.ma.is_masked(X):
        X = pd.DataFrame(X).to_numpy()  # NumPy would show what lies under the mask
    if not isinstance(X, pd.DataFrame):
        return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False), copy=False)
    if X.empty:
        raise ValueError(f"the table is empty: its shape is {X.shape}")
    if X.columns.has_duplicates:
        raise ValueError(
            f"the table has two columns named {X.columns[X.columns.duplicated()][0]!r}"
        )
    return X


class _Tails(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Draws in, by arcsinh, a column whose far values would leave the rest no room on its scale."""

    def fit(self, X: np.ndarray, y: None = None) -> Self:
        self.n_features_in_, self.bulks_ = X.shape[1], {}
        for k, column in enumerate(X.T):
            values = np.unique(column)  # so that a code such as -999 counts once, and so does 0
            middle = values[len(values) // 2]
            spread = np.sort(abs(values - middle))[len(values) // 2]
            if column.std() > FAR * spread > 1e-9 * abs(middle):
                self.bulks_[k] = middle, 3 * spread
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        for k, (middle, width) in self.bulks_.items():
            X[:, k] = np.arcsinh((X[:, k] - middle) / width)  # X is the first scaler's copy
        return X


class Inputs:
    """Scales numbers, fills and flags missing cells, one-hot encodes text and drops constants."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.columns = table.columns
        is_text = {key: holds_categories(table[key], f"column {key!r}") for key in table}
        self.text = [key for key in table if is_text[key]]
        self.numeric = [key for key in table if not is_text[key] and table[key].notna().any()]
        names: list[str] = []
        if self.numeric:
            self.imputer = SimpleImputer(
                strategy="median", add_indicator=True, keep_empty_features=True
            )
            self.imputer.set_output(transform="default")
            filled = self.imputer.fit_transform(self._numbers(table))
            # The first scaler keeps the second's squares from overflowing.
            self.scaler = make_pipeline(MaxAbsScaler(), _Tails(), StandardScaler())
            self.scaler.set_output(transform="default").fit(filled[:, : len(self.numeric)])
            names += map(_name, self.numeric)
            names += [
                f"{_name(self.numeric[k])} is missing" for k in self.imputer.indicator_.features_
            ]
        if self.text:
            self.encoder = OneHotEncoder(
                handle_unknown="ignore",
                max_categories=MOST_CATEGORIES,
                sparse_output=False,
                feature_name_combiner=_category_name,
            )
            self.encoder.set_output(transform="default").fit(self._categories(table))
            names += list(self.encoder.get_feature_names_out(list(map(_name, self.text))))
        self.varies = np.ptp(self._all(table), axis=0) > 1e-9
        self.names = [name for name, varies in zip(names, self.varies, strict=True) if varies]

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        inputs = self._all(table).compress(self.varies, axis=1)
        return inputs if inputs.size else np.zeros((len(table), 1))

    def _all(self, table: pd.DataFrame) -> np.ndarray:
        parts = [np.empty((len(table), 0))]
        if self.numeric:
            filled, flags = np.hsplit(
                self.imputer.transform(self._numbers(table)), [len(self.numeric)]
            )
            parts += [self.scaler.transform(filled), flags]
        if self.text:
            cells = self._categories(table)
            for key, column, known in zip(
                self.text, cells.T, self.encoder.categories_, strict=True
            ):
                _warn_if_mostly_unseen(key, pd.Series(column[column != ""]), known)
            parts.append(self.encoder.transform(cells))
        return np.hstack(parts)

    def _numbers(self, table: pd.DataFrame) -> np.ndarray:
        return np.column_stack([numbers(table[key], f"column {key!r}") for key in self.numeric])

    def _categories(self, table: pd.DataFrame) -> np.ndarray:
        return np.column_stack([categories(table[key]) for key in self.text])


def _warn_if_mostly_unseen(key: Any, cells: pd.Series, known: np.ndarray) -> None:
    unseen = cells[~cells.isin(known)]
    if len(unseen) > max(4, len(cells) / 2):
        warnings.warn(
            f"column {key!r} has categories that training did not show in {len(unseen)} rows, such "
            f"as {unseen.iloc[0]!r}, and they set no input. It knows {known[:5].tolist()}.",
            stacklevel=2,
        )


def _name(key: Any) -> str:
    return key if isinstance(key, str) else f"x{key}"


def _category_name(column: str, category: str) -> str:
    special = {"": f"{column} is missing", "infrequent_sklearn": f"{column} is rare"}
    return special.get(category, f"{column}_{category}")
