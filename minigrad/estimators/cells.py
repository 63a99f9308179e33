"""What the cells of one column mean: numbers, categories, or something that needs the user."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from minigrad.alerts import warn
from minigrad.estimators.reading import categories, category, heading, number, numbers, spelling

_CURRENCY = (
    r"[a-z]{3} |[a-z]{1,3}[$€£¥] ?|(rs|kr|fr|rp|rm)\.? ?|人民币|美元|usd|eur|gbp|jpy|cny|rmb|chf"
    "|cad|aud|nzd|hkd|twd|sgd|krw|inr|idr|myr|thb|php|vnd|rub|pln|czk|huf|sek|nok|dkk|brl|mxn|zar"
)
_ROUGHLY = (
    r"(ca?|approx|approximately|about|around|circa|roughly|nearly|almost|est|env|etwa|over|under"
    r"|above|below|up to|at least|at most|(less|more) than)(\. ?| )|ca|approx|약 ?"
    "|(大?[约約][为為]?|大概|[将接]?近|超过|不[足到]|[大小高低多少][于於]|至[少多]|およそ) ?"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    r"\d+(?P<sep>[-/.])\w+(?P=sep)\d+.*|\d+:\d\d.*|\d+ ?[年년] ?\d+ ?[月월].*"
    r"|(19|20)\d\d(-(0?[1-9]|1[0-2])|[- ]?[qwmh]\d\d?)|(0?[1-9]|1[0-2])-(19|20)\d[1-9]"
    r"|0[1-9]-(19|20)\d\d|(q[1-4]|h[12])[-/ ]?(19|20)\d\d"
    rf"|([a-z]+,? )?{_MONTH}[-/ ']+\d[\d,:a-z ]*"
)
_LIKE_A_NUMBER = re.compile(
    rf"({_ROUGHLY})?\W{{0,3}}({_CURRENCY})?-?"
    r"\d[\d.,'’ ]*(e[-+]?\d+)?"  # 1,5
    r"(\D{0,15}|\D{1,10}\d[\d.,]*\D{0,6})"  # 12 kg, 1h 30m, 3/4 or 5 May 2024
)
_BAND = re.compile(
    r"\D{0,4}\d[\d.,]*(?!e-)\D{0,6}(to|bis|[-–—−~〜至到]|\.\.) ?\W?\d[\d.,]*\D{0,10}"  # 18-25
    r"|[(\[]\S+, ?\S+[)\]]"  # as pd.cut writes it
)
IF_CATEGORIES = 'If its values are categories, say so with .astype("category").'


def spelt_variously(
    cells: Iterable[Any], meaning: Callable[[Any], str] = category
) -> dict[str, list[str]]:
    """Return the meanings that have several spellings among `cells`, each with those."""
    found: dict[str, set[str]] = {}
    for cell in cells:
        found.setdefault(meaning(cell), set()).add(spelling(cell))
    return {name: sorted(texts) for name, texts in found.items() if name and len(texts) > 1}


def spellings_kept_apart(column: pd.Series, name: str) -> list[str]:
    """Return `apart` for a training column. Plain text is merged, which the user is told."""
    distinct = column.dropna().unique()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(spelt_variously(distinct))
    # Stray spaces, and how an accent is encoded, cannot be seen and so mean nothing.
    seen = [" ".join(unicodedata.normalize("NFC", spelling(x)).split()) for x in distinct]
    if merged := list(spelt_variously(seen).values()):
        told = f"{name} has the spellings {', '.join(str(texts[:9]) for texts in merged[:9])}"
        advice = 'If they differ in meaning, say so with .astype("category"); if not, use one.'
        if len({*map(category, seen)} - {""}) == 1:
            raise ValueError(f"{told}, and merging them would leave one category. {advice}")
        warn(f"{told}, which are merged. {advice}", UserWarning)
    alike = spelt_variously(map(category, seen), lambda text: heading(text).rstrip(".,;。"))
    if texts := next(iter(alike.values()), None):
        warn(
            f"{name} has {texts}, which are taken as different categories. If they are one, spell "
            'them alike; if not, say so with .astype("category").',
            UserWarning,
        )
    return []


def holds_categories(column: pd.Series, name: str) -> bool:
    """Decide from the training rows, and refuse a column that would be silently misread."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    kind = pd.api.types.infer_dtype(column)
    if kind.startswith(("date", "time", "period", "interval", "complex")):
        raise ValueError(f"{name} holds {kind} values: turn them into real numbers, or drop it")
    if column.dtype.kind in "biuf" or kind == "boolean":
        return False
    if kind.startswith(("mixed", "unknown")):
        for cell in column.dropna():
            number(cell)  # raises for what is neither text nor a number

    counts = pd.Series(categories(column)).value_counts().drop("", errors="ignore")
    is_number = np.array([number(text) is not None for text in counts.index], bool)
    if is_number.all():
        if code := next((text for text in counts.index if re.fullmatch(r"0\d+", text)), None):
            raise ValueError(f"{name} holds codes such as {code!r}: drop it. {IF_CATEGORIES}")
        return False
    texts = counts.index.str[:60]
    is_date, is_band, is_like = (
        np.array([bool(pattern.fullmatch(text)) for text in texts])
        for pattern in (_DATE, _BAND, _LIKE_A_NUMBER)
    )

    def is_most(chosen: np.ndarray) -> bool:
        return bool(2 * chosen.sum() > len(counts) or 2 * counts[chosen].sum() > counts.sum())

    if is_most(is_date):
        raise ValueError(
            f"{name} has {texts[is_date][0]!r} and other dates or times: turn them into real "
            f"numbers, or drop it. {IF_CATEGORIES}"
        )
    is_like &= ~is_band & ~is_number
    has_open_ends = is_band.any() and is_like.sum() <= 2  # such as <18 and 65+
    if is_most(is_number if has_open_ends else is_number | is_like):
        numbers(column, name, f" {IF_CATEGORIES}")  # names the first cell that is no number
    if len(counts) > max(10, counts.sum() / 2) or len(counts) == counts.sum() > 5:
        raise ValueError(
            f"{name} looks like an identifier, with {len(counts)} different values in "
            f"{counts.sum()} rows: drop it. {IF_CATEGORIES}"
        )
    return True
