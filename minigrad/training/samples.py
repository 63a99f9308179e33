"""The rows that a model is trained or validated on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.engine.values import enter
from minigrad.nn.losses import listed_by_class
from minigrad.pairing import check_row_order

_FEWEST_DISTINCT = 50  # rows; fewer are patterns, such as XOR's, which must all be learnt


@dataclass
class Samples:
    X: Any
    y: Any
    weights: Any = None

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> "Samples":
        weights = None if self.weights is None else self.weights[rows]
        return Samples(self.X[rows], self.y[rows], weights)

    @property
    def columns(self) -> tuple[Any, Any, Any]:
        return self.X, self.y, self.weights

    @property
    def mass(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    def batches(self, size: int, order: Any = None, fewest: int = 1) -> Iterator["Samples"]:
        whole, rest = cut(len(self), size, fewest)
        for start, stop in pairwise([*range(0, whole * size + 1, size), *[len(self)] * bool(rest)]):
            rows = slice(start, stop)
            yield self[rows if order is None else order[rows]]

    def split(self, fraction: float, rng: np.random.Generator) -> tuple["Samples", "Samples"]:
        """Hold out a random share of the rows, spread evenly over the classes or targets.

        Copies of a row stay together, or the model would be validated on what it has seen.
        """
        count = round(fraction * len(self)) if 0 < fraction < 1 else 0
        if not 0 < count < len(self):
            raise ValueError(
                f"validation={fraction} must be a fraction that leaves some of the {len(self)} "
                "rows on each side, or a pair (X, y)"
            )
        first = self._first_copies()
        order = rng.permutation(np.unique(first))
        if self.y.ndim <= 2:  # one-hot rows sort by class too
            order = order[np.lexsort(self.y[order].reshape(len(order), -1).T)]
        count = min(max(round(fraction * len(order)), 1), len(order) - 1)
        held = order[((np.arange(count) + rng.random()) * len(order) / count).astype(int)]
        is_held = np.isin(first, held)
        return self[~is_held], self[is_held]

    def _first_copies(self) -> Any:
        """Return for each row the number of the first one that equals it."""
        seen: dict[int, int] = {}
        keys = (hash((x.tobytes(), y.tobytes())) for x, y in zip(self.X, self.y, strict=True))
        first = np.array([seen.setdefault(key, i) for i, key in enumerate(keys)])
        return first if len(seen) >= _FEWEST_DISTINCT else np.arange(len(self))


def cut(rows: int, size: int, fewest: int) -> tuple[int, int]:
    """Return how many batches have the `size`, and the size of a last one that has not.

    Rows that are left over join the batch before, if they are under the `fewest`.
    """
    whole, rest = divmod(rows, size)
    return (whole - 1, rest + size) if whole and 0 < rest < fewest else (whole, rest)


def parts(
    X: Any, y: Any, sample_weight: Any, validation: Any, class_weight: Any, dtype: Any, rng: Any
) -> tuple[Samples, ...]:
    """Return the rows to train on, and then those to validate on, if there are any."""
    train = _read("", class_weight, dtype, X, y, sample_weight)
    if validation is None:
        return (train,)
    if isinstance(validation, Real):
        return train.split(float(validation), rng)
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation must be a fraction, (X, y) or (X, y, sample_weight)")
    for tables in zip((X, y), validation, strict=False):
        first, second = (list(getattr(table, "columns", [])) for table in tables)
        if first != second and set(first) == set(second):
            raise ValueError(f"the validation columns {second} must be in the order of {first}")
    return train, _read("the validation ", class_weight, dtype, *validation)


def _read(
    prefix: str, class_weight: Any, dtype: Any, X: Any, y: Any, sample_weight: Any = None
) -> Samples:
    """Check the user's data, give its inputs the model's `dtype`, and drop rows without weight."""
    check_row_order(X=X, y=y, sample_weight=sample_weight)
    X, y = _table(f"{prefix}X", X, dtype), _table(f"{prefix}y", y)
    if len(X) != len(y):
        raise ValueError(f"{prefix}X has {len(X)} rows, but {prefix}y has {len(y)}")
    if sample_weight is None and class_weight is None:
        return Samples(X, y)
    weights = np.ones(len(X)) if sample_weight is None else row_weights(sample_weight, len(X))
    if class_weight is not None:
        weights = row_weights(weights * _by_class(y, class_weight), len(X))
    return Samples(X, y, weights)[weights > 0]


def row_weights(sample_weight: Any, rows: int) -> Any:
    weights = _table("sample_weight", sample_weight)
    if weights.size != rows:
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {rows} rows")
    if (weights < 0).any() or not weights.any():
        raise ValueError("weights must be at least 0, and not all zero")
    return weights.ravel().astype(float)


def _by_class(y: Any, class_weight: Any) -> Any:
    if y.size != len(y) or (y < 0).any() or (y % 1).any():
        raise ValueError("class_weight needs a class number for each row of y")
    labels = y.ravel().astype(int)
    if hasattr(class_weight, "keys"):  # a Series too is read by its labels
        class_weight = dict(class_weight)
        numbers = [key for key in class_weight if isinstance(key, int | np.integer)]
        class_weight = listed_by_class(class_weight, int(max([labels.max(), *numbers])) + 1)
    weights = _table("class_weight", class_weight)
    if weights.ndim > 1 or len(weights) <= labels.max():
        raise ValueError(f"class_weight must list a weight for each class up to {labels.max()}")
    return weights[labels]


def _table(name: str, data: Any, dtype: np.dtype[Any] | None = None) -> Any:
    columns, given = getattr(data, "columns", None), data
    if hasattr(data, "isna") and np.asarray(data.isna()).any():  # pandas has several kinds
        data = np.where(data.isna(), np.nan, data.astype(object))
    try:
        array = enter(plain(data))
    except TypeError as error:
        text = [] if columns is None else list(given.select_dtypes(exclude=["number", bool]))
        raise TypeError(
            f"{name}{f', in the columns {text}' if text else ''}: {error}. "
            "minigrad.estimators takes tables with text."
        ) from None
    if not array.ndim or not len(array):
        raise ValueError(f"{name} must have a row for each sample, not shape {array.shape}")
    with np.errstate(over="ignore"):
        cast = (
            array if dtype is None or array.dtype.kind != "f" else array.astype(dtype, copy=False)
        )
    if not np.isfinite(cast).all():
        row, *rest = place = np.argwhere(~np.isfinite(cast))[0].tolist()
        column = rest if len(rest) != 1 else rest[0] if columns is None else columns[rest[0]]
        raise ValueError(
            f"{name} has {array[tuple(place)]} in row {row}{f', column {column!r}' if rest else ''}"
            f", and needs finite {cast.dtype} numbers: fill or drop such cells"
        )
    return cast
