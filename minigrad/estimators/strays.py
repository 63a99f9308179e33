"""What a table often holds that is no data: row numbers, total rows and the target itself."""

import re
from typing import Any

import numpy as np
import pandas as pd

from minigrad.alerts import warn
from minigrad.estimators.cells import IF_CATEGORIES
from minigrad.estimators.reading import categories, category, heading, numbers

_THING = (
    "row|line|record|rec|entry|serial|ser|s|sl|sr|seq|sequence|sample|specimen|subject|subj|patient"
    "|participant|respondent|student|customer|employee|member|case|obs|observation|roll|ticket"
    "|user|client|person|passenger|product|transaction|invoice|account|animal|image"
    "|order|run|item|test|lfd|laufende|proben?|zeilen?|rij|volg|linha|fila|ligne|muestra|amostra"
)
_NUMBER = "no|nr|num|number|nummer|n[uú]m[eé]ro|nro|n°|#|code|key|names?"
# These match a name in lower case, with single spaces between its words.
_IDENTIFIER = re.compile(
    rf"(.* )?(id|[gu]?uid|pid|idx)( .*)?|.*[^a-z]id|id[^a-z].*|({_THING})( ?id| ?({_NUMBER}|index))"
    rf"|({_NUMBER}) (de |d['’] ?|da |di )?({_THING}|orden|ordre|s[eé]rie)|unnamed: \d+|level 0|#"
    r"|index|rownames|学籍|(matrikel|kunden|personal|patienten)(nr|nummer)"
    r"|nr|n°|nro|lp|stt|s/n|identifi(er|ant|cador)|sıra( no)?|sorszám|no urut"
    r"|(no|номер)( ?п/? ?п| строки| образца)?|п/п|α/α|(ال)?رقم( .*)?|ردیف|ลำดับ(ที่)?|क्रमांक"
    r"|.*((?<!信)[号號]|编码|編碼|索引|連番|번호)|순번|연번"
)
# These are a row number only if the values run on with few gaps.
_COUNTER = re.compile(
    rf"{_THING}|{_NUMBER}|sn|ind|indice|índice|indeks|[oó]rde[nm]|序|序列|顺序|次序|样本|样品|行"
)
_QUANTITY = re.compile(
    r"\b([a-z]\d*|years?|months?|weeks?|days?|hours?|min|minutes?|age|step|epoch|cycles?|dos[ei]\w*"
    r"|time\w*|temp\w*|size|count|depth|score|jahr|tag|année|jour|año|día"
    r"|conc\w*|level|amount|speed|load|pressure|distance|length|width|height|weight|price)\b"
    r"|[(\[%年月周日天时時龄量度数]"
)
_TOTAL = re.compile(
    r"(grand |sub ?-?)?total[es]?( général| general| geral)?|sum(me|a)?|gesamt(summe)?|insgesamt"
    r"|totaal|toplam|razem|итого|всего|[合总總小共累] ?[计計]|总和|汇总|합계|총계"
)
_LAST = re.compile(
    r"all|overall|全体|全部|总体|mean|average|avg|mittelwert|moyenne|promedio|平均值?|均值"
)


def refuse_strays(table: pd.DataFrame, y: pd.DataFrame, values: dict[Any, np.ndarray]) -> None:
    """Check a table and its targets. `values` has the columns that hold numbers."""
    _refuse_total_labels(table, y)
    targets = {heading(key): column for key, column in y.items() if isinstance(key, str)}
    for key, column in table.items():
        target = targets.get(heading(key))
        if target is not None and (categories(column) == categories(target)).all():
            raise ValueError(f"column {key!r} is the target itself: drop it from X")
    _refuse_sums([*values.values(), *(numbers(x, "y") for _, x in y.items() if _is_real(x))])
    for key, column in values.items():
        whole = column[~np.isnan(column)]
        if len(whole) >= 10 and not (whole % 1).any():
            is_counter = _check_name(key, whole)
            if is_counter and table.shape[1] > 1:
                _warn_if_sorted_by_target(key, column, y.iloc[:, 0])


def _is_real(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _check_name(key: Any, values: np.ndarray) -> bool:
    """Refuse whole numbers named like an identifier. Else tell whether they could count rows."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(key))
    words = " ".join(re.split(r"[ _.\-()]+", category(spaced))).strip()
    distinct = len(np.unique(values))
    is_unique = distinct >= max(10, 0.9 * len(values))
    is_dense = np.ptp(values) < 3 * distinct
    is_named = _IDENTIFIER.fullmatch(words) and key != "NO"  # nitric oxide
    if (is_named and (is_unique or distinct >= max(20, len(values) / 10))) or (
        _COUNTER.fullmatch(words) and is_unique and is_dense
    ):
        raise ValueError(
            f"column {key!r} is an identifier: drop it, or rename it to use it. {IF_CATEGORIES}"
        )
    is_quantity = isinstance(key, str) and _QUANTITY.search(category(spaced).replace("_", " "))
    starts_low = 0 <= values.min() <= 10  # unlike years
    return bool(is_unique and is_dense and starts_low and distinct >= 30 and not is_quantity)


def _warn_if_sorted_by_target(key: Any, values: np.ndarray, y: pd.Series) -> None:
    """Values alone cannot tell a row number from a dose, but it misleads only in a sorted table."""
    places, rows = np.unique(values, return_index=True)
    codes, kinds = pd.factorize(categories(y.iloc[rows]))
    if np.count_nonzero(np.diff(codes)) >= len(kinds) or len(kinds) < 2:
        return
    if 2 * len(kinds) > len(rows):  # sorted numbers rise by fits and starts, unlike a formula
        if not _is_real(y):
            return
        slopes = np.diff(numbers(y, "y")[rows]) / np.diff(places)
        is_rough = np.median(abs(np.diff(slopes))) > 0.3 * np.median(abs(slopes))
        if not is_rough or slopes.min() < 0 < slopes.max():
            return
    warn(
        f"column {key!r} counts up through rows that are sorted by y, and so gives y away. If it "
        "is a row number, drop it. If it is an input, put its unit in its name, as in 'dose (mg)'.",
        UserWarning,
    )


def _refuse_sums(columns: list[np.ndarray]) -> None:
    rows = []
    for column in map(np.nan_to_num, columns):
        sizes = abs(column)
        row = int(sizes.argmax())
        if np.count_nonzero(sizes > sizes[row] / 3) == 1 and np.count_nonzero(sizes) > 4:
            rows += [row] if abs((column / column[row]).sum() - 2) < 1e-3 else []
    counts = np.bincount(rows, minlength=1)
    if counts.max() >= max(2, len(columns) / 4):
        raise ValueError(f"row {counts.argmax()} is the total of the other rows: drop it")


def _refuse_total_labels(table: pd.DataFrame, y: pd.DataFrame) -> None:
    """Refuse a row that a cell or the index calls a total. A word that rows share is a category."""
    named = [(f"column {key!r}", column) for key, column in table.items()]
    named += [("y", column) for _, column in y.items()]
    named.append(("the index", table.index.get_level_values(0).to_series()))
    for name, column in named:
        if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.CategoricalDtype):
            continue
        words = pd.Series(categories(column)).str.replace(r" ?\(.*\)$|[: ]+$", "", regex=True)
        for row, word in words.drop_duplicates(keep=False).items() if len(words) > 5 else ():
            if _TOTAL.fullmatch(word) or (_LAST.fullmatch(word) and row >= max(10, len(words) - 2)):
                raise ValueError(
                    f"{name} has {column.iloc[row]!r} in row {row}, which looks like a total and "
                    f"not a sample: drop that row. {IF_CATEGORIES}"
                )
