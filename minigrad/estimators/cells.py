"""What the cells of one column mean: numbers, categories, or something that needs the user."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

_LIKE_A_NUMBER = re.compile(
    r"(\W{0,3}|[a-z]{3} |[a-z]{1,3}[$€£¥] ?|(rs|kr|fr)\.? ?)"  # a sign or a currency
    r"\d[\d.,'’ ]*(e[-+]?\d+)?"  # 1,5
    r"(\D{0,15}|((?!to|-|–)\D){1,10}\d[\d.,]*\D{0,6})"  # 12 kg, 1h 30m, 3/4 or 5 May 2024
    r"|\d+(?P<sep>[-/.])\w+(?P=sep)\d+.*|\d+:\d\d.*"  # a date or time, but not the band 18-25
)
_ROW_NUMBERS = re.compile(
    r"(?i:(.*[ _.-])?id([ _.-].*)?|index|unnamed: \d+|row[ _.]?(id|no|number|names)?|no\.?|#)"
    r"|.*[a-z]I[Dd]"
)
_IF_CATEGORIES = 'If its values are categories, say so with .astype("category").'


def category(cell: Any) -> str:
    """Return the one spelling of all cells that differ only in case, spacing or Unicode form."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        cell = int(cell)  # one missing cell turns a column of 1 and 2 into 1.0 and 2.0
    return " ".join(unicodedata.normalize("NFKC", str(cell)).split()).casefold()


def categories(column: pd.Series) -> np.ndarray:
    """Return each cell's category. A missing cell's is the empty text."""
    codes, distinct = pd.factorize(column)
    names = np.array([*map(category, distinct), ""], object)
    return np.asarray(np.where(names == "nan", "", names)[codes])


def numbers(column: pd.Series, name: str) -> np.ndarray:
    """Return the cells as floats, with NaN for the missing ones."""
    if column.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or times: turn them into real numbers")
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        codes, distinct = pd.factorize(column)
        parsed = [*map(_number, distinct), np.nan]
        if None in parsed:
            row = np.argmax(codes == parsed.index(None))
            raise ValueError(
                f"{name} holds numbers, but has {column.iloc[row]!r} in row {row}. Make each cell "
                "a number or empty, as with na_values=, decimal= or thousands= in read_csv."
            )
        values = np.array(parsed)[codes]
    if np.isinf(values).any():
        raise ValueError(f"{name} has infinity in row {np.argmax(np.isinf(values))}")
    return np.asarray(values)


def _number(cell: Any) -> float | None:
    if isinstance(cell, str):
        cell = cell.strip().replace("−", "-").replace("_", "?") or "nan"
    try:
        return float(cell)
    except ValueError:
        return None


def holds_categories(column: pd.Series, name: str) -> bool:
    """Decide from the training rows, and refuse a column that would be silently misread."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    kind = pd.api.types.infer_dtype(column)
    if kind.startswith(("date", "time", "period", "interval", "complex")):
        raise ValueError(f"{name} holds {kind} values: turn them into real numbers, or drop it")
    if column.dtype.kind in "biuf":
        _refuse_row_numbers(column, name)
        return False
    if kind.startswith(("mixed", "unknown")):
        for cell in column.dropna():
            _number(cell)  # raises for what is neither text nor a number
    if kind == "boolean":
        return False

    counts = pd.Series(categories(column)).value_counts().drop("", errors="ignore")
    is_number = np.array([_number(text) is not None for text in counts.index], bool)
    if is_number.all():
        if code := next((text for text in counts.index if re.fullmatch(r"0\d+", text)), None):
            raise ValueError(f"{name} holds codes such as {code!r}: drop it. {_IF_CATEGORIES}")
        _refuse_row_numbers(column, name)
        return False
    is_like = is_number | [bool(_LIKE_A_NUMBER.fullmatch(text[:60])) for text in counts.index]
    if 2 * is_like.sum() > len(counts) or 2 * counts[is_like].sum() > counts.sum():
        try:
            numbers(column, name)
        except ValueError as error:
            raise ValueError(f"{error} {_IF_CATEGORIES}") from None
    if len(counts) > max(10, counts.sum() / 2) or len(counts) == counts.sum() > 5:
        raise ValueError(
            f"{name} looks like an identifier, with {len(counts)} different values in "
            f"{counts.sum()} rows: drop it. {_IF_CATEGORIES}"
        )
    return True


def _refuse_row_numbers(column: pd.Series, name: str) -> None:
    if _ROW_NUMBERS.fullmatch(str(column.name).strip()):
        values = pd.Series(numbers(column, name)).dropna()
        if values.nunique() >= max(10, 0.9 * len(values)) and not (values % 1).any():
            raise ValueError(f"{name} is an identifier: drop it, or rename it to use it")
