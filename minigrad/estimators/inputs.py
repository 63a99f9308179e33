"""From a table to a network's inputs, by what the training rows show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, StandIn
from minigrad.estimators.cells import spellings_kept_apart
from minigrad.estimators.reading import Flag, OneHot, Scaled, categories, spelling, unscaled
from minigrad.limits import require_room

MOST_CATEGORIES = 200  # of one column; the rarest beyond these share one input
FAR = 20  # times the median deviation; a larger standard deviation comes from a few far values
# Where this is false, a compiled step leaves the call to the engine, which can warn.
_is_ordinary = Primitive(
    lambda far, blank: not (far.any() or blank.all()), kind=Kind.CHECK, name="a column is ordinary"
)


@dataclass
class Inputs:
    """The encoders of a table's columns, numbers first. A constant or empty column has none."""

    columns: list[Any]
    encoders: list[Scaled | Flag | OneHot]

    @classmethod
    def learn(cls, table: pd.DataFrame, values: dict[Any, np.ndarray]) -> Self:
        """Take the columns that have `values` as numbers, and the others as categories."""
        text = [key for key in table if key not in values]
        values = {key: x for key, x in values.items() if not np.isnan(x).all()}
        with_blanks = [key for key, x in values.items() if np.isnan(x).any()]
        encoders = [
            *(_scaled(key, x) for key, x in values.items()),
            *(Flag(key, [f"{_name(key)} is missing"]) for key in with_blanks),
            *(_one_hot(key, table[key]) for key in text),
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
        rows = Rows(self, [table[key] for key in self.columns])
        rows.require_room(len(self.sources))
        return np.ascontiguousarray(self.scale(rows[:]))

    def examples(self, count: int) -> np.ndarray:
        """Return made-up rows of unscaled inputs, about as far apart as those of training."""
        rng = np.random.default_rng(0)
        values = [
            x.median + x.spread * rng.normal(size=count)
            if isinstance(x, Scaled)
            else rng.choice([0, np.nan] if isinstance(x, Flag) else len(x.names), count)
            for x in self.encoders
        ]
        return np.asarray(unscaled(self.encoders, values, slice(None), count))

    def scale(self, unscaled: Any) -> Any:
        """Return the inputs, from those whose numbers are in the table's units."""
        scaled = [x for x in self.encoders if isinstance(x, Scaled)]
        if not scaled:
            return unscaled
        x = unscaled[:, : len(scaled)] / np.array([column.unit for column in scaled])
        if any(has_tail := [column.bulk is not None for column in scaled]):
            bulk = np.array([column.bulk or (0, 1) for column in scaled]).T
            x = np.where(np.array(has_tail), _drawn_in(x, bulk), x)
        mean, deviation = np.array([(column.mean, column.deviation) for column in scaled]).T
        return np.concatenate([(x - mean) / deviation, unscaled[:, len(scaled) :]], 1)


class Rows:
    """A table that has been read and checked. A slice of it is a matrix of unscaled inputs."""

    def __init__(self, inputs: Inputs, columns: Sequence[Any]) -> None:
        by_key = dict(zip(inputs.columns, columns, strict=True))
        self.encoders, self.count = inputs.encoders, len(columns[0])
        self.values = [_read(encoder, by_key[encoder.key]) for encoder in self.encoders]

    def __getitem__(self, rows: slice) -> Any:
        return unscaled(self.encoders, self.values, rows, self.count)

    def require_room(self, width: int) -> None:
        require_room(
            f"{self.count:,} rows of {width:,} inputs (one for each number and each category)",
            self.count * width,
            "take fewer rows at a time, or drop columns with many categories",
        )


def _read(encoder: Scaled | Flag | OneHot, column: Any) -> Any:
    if not issubclass(type(column), StandIn):
        return encoder.read(column)
    if isinstance(encoder, OneHot):
        return encoder.read(np.asarray(plain(column)))
    column = column.astype(np.float64)
    if not _is_ordinary(encoder.is_far(values := plain(column)), np.isnan(values)):
        encoder.read(values)
    return column


def _scaled(key: Any, values: np.ndarray) -> Scaled | None:
    is_blank, median = np.isnan(values), float(np.nanmedian(values))
    unit = float(np.nanmax(abs(values))) or 1.0
    x = np.sort(np.where(is_blank, median, values)) / unit  # sums then ignore the order of rows
    if x.std() <= len(x) * np.finfo(float).eps:
        return None
    bulk, usual = _extent(x)
    x = x if bulk is None else _drawn_in(x, bulk)
    blank, mean, deviation = float(is_blank.mean()), float(x.mean()), float(x.std())
    return Scaled(key, [_name(key)], blank, median, unit, bulk, usual, mean, deviation)


def _one_hot(key: Any, column: pd.Series) -> OneHot | None:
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
    shares = np.bincount(list(places.values()), counts / len(cells)).tolist()
    distinct, blank = column.drop_duplicates().iloc[::-1], float(np.mean(cells == ""))
    first = dict(zip(categories(distinct, apart), distinct, strict=True))
    spellings = [spelling(first[x]).strip() for x in common]
    return OneHot(key, names, blank, novel, places, apart, shares=shares, spellings=spellings)


def _extent(x: np.ndarray) -> tuple[tuple[float, float] | None, tuple[float, float]]:
    """Return a column's `bulk` and `usual` range."""
    distinct = np.unique(x)  # so that a code such as -999 counts once, and so does 0
    middle = float(distinct[len(distinct) // 2])
    spread = float(np.sort(abs(distinct - middle))[len(distinct) // 2])
    bulk = (middle, 3 * spread) if x.std() > FAR * spread > 1e-9 * abs(middle) else None
    # A count that is nearly always 0 has a deviation too small to judge by.
    margin = 10 * np.ptp(x) if len(distinct) <= 5 else min(5 * np.ptp(x), 100 * x.std())
    return bulk, (float(x.min() - margin), float(x.max() + margin))


def _drawn_in(x: Any, bulk: Any) -> Any:
    return np.arcsinh((x - bulk[0]) / bulk[1])


def _name(key: Any) -> str:
    return key if isinstance(key, str) else f"x{key}"
