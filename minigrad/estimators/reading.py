"""How the cells of new rows are read. Exported models hold this text, so it needs NumPy alone."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from minigrad.alerts import warn

UNLIKELY = 1e-3  # new rows get a warning if the training rows give them less of a chance
# Only the full-width forms: NFKC would also turn 10² into 102.
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {ord("−"): ord("-")}
_TRUTH = {"true": 1.0, "false": 0.0}
_ABSENT = "NoneType", "NAType", "NaTType"


@dataclass
class Scaled:
    """A column of numbers as one input. `Inputs.scale` gives it the mean 0 and the variance 1."""

    key: Any
    names: list[str]
    blank: float  # the share of missing cells
    median: float
    unit: float  # the largest size; dividing by it keeps squares from overflowing
    bulk: tuple[float, float] | None  # the middle and width beyond which arcsinh draws values in
    usual: tuple[float, float]  # in that unit, the range outside which a value gets a warning
    mean: float
    deviation: float
    kind: str = "scaled"

    @property
    def spread(self) -> float:
        """The change of a typical cell that moves the scaled input by 1."""
        return float(self.unit * self.deviation * (self.bulk[1] if self.bulk else 1))

    def read(self, column: Any) -> Any:
        values = numbers(column, f"column {self.key!r}")
        _warn_if_emptied(self.key, np.isnan(values), self.blank)
        if len(far := np.flatnonzero(self.is_far(values))):
            warn(
                f"column {self.key!r} has {values[far[0]]:g} in row {far[0]}, far from all that "
                f"training showed (its median was {self.median:g}). Predictions for such rows, "
                f"{len(far)} here, are guesses: check for another unit or a code for missing.",
                UserWarning,
            )
        return values

    def is_far(self, values: Any) -> Any:
        x = values / self.unit
        return (x < self.usual[0]) | (x > self.usual[1])

    def inputs(self, values: Any) -> Any:
        return np.where(np.isnan(values), self.median, values)[None]


@dataclass
class Flag:
    """An input that is 1 where a number is missing."""

    key: Any
    names: list[str]
    kind: str = "flag"

    def read(self, column: Any) -> Any:
        return numbers(column, f"column {self.key!r}")

    def is_far(self, values: Any) -> Any:
        return np.isinf(values)

    def inputs(self, values: Any) -> Any:
        return np.isnan(values)[None]


@dataclass
class OneHot:
    """A column of categories, as one input for each."""

    key: Any
    names: list[str]
    blank: float
    novel: float  # the chance of a category that training did not show
    places: dict[str, int]  # each category's input
    apart: list[str]  # as `categories` takes it
    kind: str = "one-hot"
    # By input; older files lack them.
    shares: list[float] | None = None  # of the training rows
    spellings: list[str] | None = None  # as the table first had them

    def read(self, column: Any) -> Any:
        cells = categories(column, self.apart)
        _warn_if_emptied(self.key, cells == "", self.blank)
        places = np.array([self.places.get(cell, -1) for cell in cells])
        unseen = cells[(places < 0) & (cells != "")]
        chance = _chance_of_at_least(len(unseen), len(cells), self.novel)
        if chance < UNLIKELY or len(unseen) > max(4, np.sum(cells != "") / 2):
            warn(
                f"column {self.key!r} has categories that training did not show in {len(unseen)} "
                f"rows, such as {unseen[0]!r}, and they set no input. It knows "
                f"{list(self.places)[:5]}.",
                UserWarning,
            )
        return places

    def inputs(self, places: Any) -> Any:
        return places == np.arange(len(self.names))[:, None]


def unscaled(encoders: Sequence[Any], values: Sequence[Any], rows: slice, count: int) -> Any:
    """Return the inputs of some of `count` rows, from the values that each encoder has read."""
    if not encoders:
        return np.zeros((len(range(count)[rows]), 1))
    parts = [encoder.inputs(x[rows]) for encoder, x in zip(encoders, values, strict=True)]
    return np.concatenate(parts).astype(float, copy=False).T  # joining rows is the quicker way


def _chance_of_at_least(count: int, trials: int, chance: float) -> float:
    if not count or chance >= 1:
        return 1.0
    k = np.arange(1, count)
    ratios = np.r_[trials * np.log1p(-chance), np.log((trials + 1 - k) / k * chance / (1 - chance))]
    return float(1 - np.exp(np.logaddexp.reduce(ratios.cumsum())))


def _warn_if_emptied(key: Any, is_blank: np.ndarray, usual_share: float) -> None:
    if is_blank.all() and usual_share ** len(is_blank) < UNLIKELY:
        warn(
            f"column {key!r} is empty, though training had values in it: the predictions are "
            "made without it",
            UserWarning,
        )


def spelling(cell: Any) -> str:
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        cell = int(cell)  # one missing cell turns a column of 1 and 2 into 1.0 and 2.0
    return str(cell)


def category(cell: Any) -> str:
    """Return the one spelling of all cells that differ only in case, spacing or Unicode form."""
    text = " ".join(unicodedata.normalize("NFKC", spelling(cell)).split()).casefold()
    return "" if text == "nan" else text


def heading(key: Any) -> str:
    """Return the one spelling of all column names that differ only in case, width or spacing."""
    return re.sub(r"[\s_\ufeff\u200b]", "", category(key))


def _distinct(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Return each cell's place among the distinct ones, and those. A missing one is at -1."""
    if hasattr(column, "factorize"):  # pandas is quicker
        codes, distinct = column.factorize()
        return codes, list(distinct)
    places: dict[Any, int] = {}
    codes = [
        -1 if type(x).__name__ in _ABSENT or x != x else places.setdefault(x, len(places))
        for x in column
    ]
    return np.array(codes, int), list(places)


def categories(column: Any, apart: Collection[str] = ()) -> np.ndarray:
    """Return each cell's category, or its spelling if that category is in `apart`.

    A missing cell's is the empty text.
    """
    (codes, distinct), apart = _distinct(column), set(apart)
    names = [spelling(x) if (name := category(x)) in apart else name for x in distinct]
    return np.asarray(np.array([*names, ""], object)[codes])


def numbers(column: Any, name: str, advice: str = "") -> np.ndarray:
    """Return the cells as floats, with NaN for the missing ones."""
    if column.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or times: turn them into real numbers")
    if column.dtype.kind in "biuf":
        is_nullable = not isinstance(column.dtype, np.dtype)
        values = np.asarray(column.astype(float) if is_nullable else column, float)
    else:
        codes, distinct = _distinct(column)
        parsed = [*(_TRUTH.get(str(x).strip().lower(), number(x)) for x in distinct), np.nan]
        if None in parsed:
            row = np.argmax(codes == parsed.index(None))
            raise ValueError(
                f"{name} holds numbers, but has {distinct[codes[row]]!r} in row {row}. Make each "
                "cell a number or empty, as with read_csv's na_values=, decimal= or thousands=."
                + advice
            )
        values = np.array(parsed)[codes]
    if np.isinf(values).any():
        raise ValueError(f"{name} has infinity in row {np.argmax(np.isinf(values))}")
    return np.asarray(values)


def number(cell: Any) -> float | None:
    if isinstance(cell, str):
        cell = cell.strip().translate(_PLAIN).replace("_", "?") or "nan"
    try:
        return float(cell)
    except ValueError:
        return None


def find_columns(table: Any, keys: Sequence[Any]) -> list[int]:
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


def columns_of(table: Any, keys: Sequence[Any], by_name: bool) -> list[Any]:
    """Return the columns `keys` of a table that pandas cannot take, or where there is no pandas."""
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        names: Any = dict.fromkeys(key for row in table for key in row)
        table = {key: [row.get(key) for row in table] for key in names}
    names = list(table) if isinstance(table, Mapping) else None
    if isinstance(table, np.ndarray):
        names = table.dtype.names
    elif hasattr(type(table), "columns"):
        names = list(table.column_names if "arrow" in type(table).__module__ else table.columns)
    if names is None:
        columns = _unnamed_columns(table)
    elif twice := [key for key, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the table has two columns named {twice[0]!r}")
    else:
        columns = [
            table[names[k]] for k in (find_columns(names, keys) if by_name else range(len(names)))
        ]
    if not columns or not all(is_cell(x) or len(x) for x in columns):
        raise ValueError("the table is empty, or one of its columns is")
    if len(columns) != len(keys):
        raise ValueError(f"the table has {len(columns)} columns, but had {len(keys)} in training")
    labels = [list(x.keys()) for x in columns if isinstance(table, Mapping) and hasattr(x, "keys")]
    if any(x != labels[0] for x in labels):
        raise ValueError("the columns label their rows differently: join them in one DataFrame")
    columns = [list(x.values()) if isinstance(x, Mapping) else x for x in columns]
    lengths = {len(x) for x in columns if not is_cell(x)} or {1}
    if len(lengths) > 1:
        raise ValueError(f"the columns have different lengths, {sorted(lengths)}")
    return [[x] * max(lengths) if is_cell(x) else x for x in columns]


def _unnamed_columns(table: Any) -> list[Any]:
    """A list holds rows, unless some item is a single cell or cannot be a row like the others."""
    if not isinstance(table, list | tuple):
        if getattr(table, "ndim", 0) not in (1, 2):
            shape = getattr(table, "shape", type(table).__name__)
            raise ValueError(f"the table must have rows and columns, not {shape}")
        return [table[..., k] for k in range(table.shape[-1])]
    if any(map(is_cell, table)) or _are_columns(table):
        return list(table)
    if len(lengths := {len(row) for row in table}) > 1:
        raise ValueError(f"the rows have different lengths, {sorted(lengths)}")
    return [list(cells) for cells in zip(*table, strict=True)]


def _are_columns(items: Sequence[Any]) -> bool:
    """An array of numbers beside words is no row: each place would have a number and a word."""
    has_numbers = any(getattr(x, "dtype", None) in (np.float32, np.float64) for x in items)
    return has_numbers and any(
        all(isinstance(cell, str) and number(cell) is None for cell in x) for x in items
    )


def is_cell(x: Any) -> bool:
    return isinstance(x, str) or not hasattr(x, "__len__") or getattr(x, "shape", None) == ()


def as_cells(column: Any, key: Any) -> Any:
    """Return a column as an array, in which numbers beside text stay numbers."""
    if hasattr(column, "factorize"):
        return column
    if np.ma.is_masked(column):
        column = column.tolist()
    cells = np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)
    if cells.ndim != 1:
        raise ValueError(f"column {key!r} must have one cell a row, not the shape {cells.shape}")
    return cells.astype({"U": object, "f": float}.get(cells.dtype.kind, cells.dtype), copy=False)
