"""From a table to a network's inputs, by what the training rows show."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from minigrad.alerts import warn
from minigrad.estimators.cells import categories, numbers, spellings_kept_apart
from minigrad.limits import require_room

MOST_CATEGORIES = 200  # of one column; the rarest beyond these share one input
UNLIKELY = 1e-3  # new rows get a warning if the training rows give them less of a chance
FAR = 20  # times the median deviation; a larger standard deviation comes from a few far values


@dataclass
class Scaled:
    """A column of numbers as one input, with the mean 0 and the variance 1."""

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

    @classmethod
    def learn(cls, key: Any, values: np.ndarray) -> Self | None:
        is_blank, median = np.isnan(values), float(np.nanmedian(values))
        unit = float(np.nanmax(abs(values))) or 1.0
        x = np.where(is_blank, median, values) / unit
        if x.std() <= len(x) * np.finfo(float).eps:
            return None
        bulk, usual = _extent(x)
        x = _drawn_in(x, bulk)
        blank, mean, deviation = float(is_blank.mean()), float(x.mean()), float(x.std())
        return cls(key, [_name(key)], blank, median, unit, bulk, usual, mean, deviation)

    def write(self, column: pd.Series, inputs: np.ndarray) -> None:
        values = numbers(column, f"column {self.key!r}")
        _warn_if_emptied(self.key, np.isnan(values), self.blank)
        x = np.where(np.isnan(values), self.median, values) / self.unit
        if len(far := np.flatnonzero((x < self.usual[0]) | (x > self.usual[1]))):
            warn(
                f"column {self.key!r} has {values[far[0]]:g} in row {far[0]}, far from all that "
                f"training showed (its median was {self.median:g}). Predictions for such rows, "
                f"{len(far)} here, are guesses: check for another unit or a code for missing.",
                UserWarning,
            )
        inputs[:, 0] = (_drawn_in(x, self.bulk) - self.mean) / self.deviation


@dataclass
class Flag:
    """An input that is 1 where a number is missing."""

    key: Any
    names: list[str]
    kind: str = "flag"

    def write(self, column: pd.Series, inputs: np.ndarray) -> None:
        inputs[:, 0] = np.isnan(numbers(column, f"column {self.key!r}"))


@dataclass
class OneHot:
    """A column of categories, as one input for each."""

    key: Any
    names: list[str]
    blank: float
    novel: float  # the chance of a category that training did not show
    places: dict[str, int]  # each category's input
    apart: list[str]  # as `cells.categories` takes it
    kind: str = "one-hot"

    @classmethod
    def learn(cls, key: Any, column: pd.Series) -> Self | None:
        apart = spellings_kept_apart(column, f"column {key!r}")
        cells = categories(column, apart)
        counts = pd.Series(cells).value_counts().sort_index()
        if len(counts) < 2:
            return None
        has_rare = len(counts) > MOST_CATEGORIES
        common = sorted(counts.nlargest(MOST_CATEGORIES - has_rare).index)
        places = dict.fromkeys(counts.index, len(common)) | {x: k for k, x in enumerate(common)}
        endings = [f"_{x}" if x else " is missing" for x in common] + [" is rare"] * has_rare
        names = [_name(key) + ending for ending in endings]
        novel = float(np.sum(counts == 1) + 1) / (len(cells) + 1)  # after Good and Turing
        return cls(key, names, float(np.mean(cells == "")), novel, places, apart)

    def write(self, column: pd.Series, inputs: np.ndarray) -> None:
        cells = categories(column, self.apart)
        _warn_if_emptied(self.key, cells == "", self.blank)
        places = np.array([self.places.get(cell, -1) for cell in cells])
        unseen = cells[(places < 0) & (cells != "")]
        chance = bdtrc(len(unseen) - 1, len(cells), self.novel) if len(unseen) else 1
        if chance < UNLIKELY or len(unseen) > max(4, np.sum(cells != "") / 2):
            warn(
                f"column {self.key!r} has categories that training did not show in {len(unseen)} "
                f"rows, such as {unseen[0]!r}, and they set no input. It knows "
                f"{list(self.places)[:5]}.",
                UserWarning,
            )
        inputs[places >= 0, places[places >= 0]] = 1


@dataclass
class Inputs:
    """The encoders of a table's columns. A constant or empty column has none."""

    columns: list[Any]
    encoders: list[Scaled | Flag | OneHot]

    @classmethod
    def learn(cls, table: pd.DataFrame, values: dict[Any, np.ndarray]) -> Self:
        """Take the columns that have `values` as numbers, and the others as categories."""
        text = [key for key in table if key not in values]
        values = {key: x for key, x in values.items() if not np.isnan(x).all()}
        with_blanks = [key for key, x in values.items() if np.isnan(x).any()]
        encoders = [
            *(Scaled.learn(key, x) for key, x in values.items()),
            *(Flag(key, [f"{_name(key)} is missing"]) for key in with_blanks),
            *(OneHot.learn(key, table[key]) for key in text),
        ]
        return cls(list(table), [encoder for encoder in encoders if encoder])

    @property
    def names(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.names]

    @property
    def sources(self) -> np.ndarray:
        """For each input, the number of its encoder."""
        widths = [len(encoder.names) for encoder in self.encoders] or [1]
        return np.repeat(np.arange(len(widths)), widths)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        rows, width, start = len(table), len(self.sources), 0
        require_room(
            f"{rows:,} rows of {width:,} inputs (one for each number and each category)",
            rows * width,
            "take fewer rows at a time, or drop columns with many categories",
        )
        inputs = np.zeros((rows, width))
        for encoder in self.encoders:
            encoder.write(table[encoder.key], inputs[:, start : start + len(encoder.names)])
            start += len(encoder.names)
        return inputs


def _extent(x: np.ndarray) -> tuple[tuple[float, float] | None, tuple[float, float]]:
    """Return a column's `bulk` and `usual` range."""
    distinct = np.unique(x)  # so that a code such as -999 counts once, and so does 0
    middle = float(distinct[len(distinct) // 2])
    spread = float(np.sort(abs(distinct - middle))[len(distinct) // 2])
    bulk = (middle, 3 * spread) if x.std() > FAR * spread > 1e-9 * abs(middle) else None
    # A count that is nearly always 0 has a deviation too small to judge by.
    margin = 10 * np.ptp(x) if len(distinct) <= 5 else min(5 * np.ptp(x), 100 * x.std())
    return bulk, (float(x.min() - margin), float(x.max() + margin))


def _drawn_in(x: np.ndarray, bulk: tuple[float, float] | None) -> np.ndarray:
    return x if bulk is None else np.arcsinh((x - bulk[0]) / bulk[1])


def _warn_if_emptied(key: Any, is_blank: np.ndarray, usual_share: float) -> None:
    if is_blank.all() and usual_share ** len(is_blank) < UNLIKELY:
        warn(
            f"column {key!r} is empty, though training had values in it: the predictions are "
            "made without it",
            UserWarning,
        )


def _name(key: Any) -> str:
    return key if isinstance(key, str) else f"x{key}"
