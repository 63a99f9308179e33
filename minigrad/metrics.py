"""Scores of predictions. Each takes the true values first, and returns plain numbers."""

from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from minigrad.pairing import check_row_order

__all__ = [
    "accuracy",
    "confusion_matrix",
    "coverage",
    "mae",
    "mape",
    "mse",
    "r2",
    "rmse",
    "roc_auc",
    "roc_curve",
]

_MOST_CLASSES = 10_000


def mae(y_true: Any, y_pred: Any) -> float:
    """Return the mean of |y − p|.

    >>> mae([1, 2], [2, 4])
    1.5
    """
    y, p = paired(y_true, y_pred)
    return float(np.mean(abs(y - p)))


def mse(y_true: Any, y_pred: Any) -> float:
    """Return the mean of (y − p)²."""
    y, p = paired(y_true, y_pred)
    return float(np.mean((y - p) ** 2))


def rmse(y_true: Any, y_pred: Any) -> float:
    """Return the square root of `mse`."""
    return float(np.sqrt(mse(y_true, y_pred)))


def mape(y_true: Any, y_pred: Any) -> float:
    """Return the mean of |(y − p) / y|, in percent.

    >>> mape([10, 20], [11, 20])
    5.0
    """
    y, p = paired(y_true, y_pred)
    if not y.all():
        row = np.argwhere(y == 0)[0, 0]
        raise ValueError(f"MAPE divides by the true values, and the one in row {row} is 0: use mae")
    return float(100 * np.mean(abs((y - p) / y)))


def r2(y_true: Any, y_pred: Any) -> float:
    """Return 1 − Σ(y − p)² / Σ(y − mean)². For several targets, the mean of their scores."""
    y, p = paired(y_true, y_pred)
    if not np.ptp(y, axis=0).all():
        raise ValueError("R² divides by the spread of the true values, and these are all equal")
    return float(np.mean(1 - np.mean((y - p) ** 2, axis=0) / np.var(y, axis=0)))


def coverage(y_true: Any, interval: Any) -> float:
    """Return the share of true values that lie in their row's interval, from low to high.

    >>> coverage([1, 5], [[0, 2], [3, 4]])
    0.5
    """
    check_row_order(y_true=y_true, interval=interval)
    y, ends = _numbers("y_true", y_true), _numbers("interval", interval)
    if ends.shape != (*y.shape, 2):
        raise ValueError(f"interval must have the shape {(*y.shape, 2)}, not {ends.shape}")
    low, high = ends[..., 0], ends[..., 1]
    if len(bad := np.argwhere(low > high)):
        raise ValueError(f"interval has its high end first in row {bad[0, 0]}")
    return float(np.mean((low <= y) & (y <= high)))


def accuracy(y_true: Any, y_pred: Any) -> float:
    """Return the share of rows whose labels are predicted right.

    >>> accuracy(["cat", "dog"], ["cat", "cat"])
    0.5
    """
    y, p = paired(y_true, y_pred, as_labels=True)
    return float(np.mean((y == p).reshape(len(y), -1).all(axis=1)))


def confusion_matrix(y_true: Any, y_pred: Any, labels: Any = None) -> np.ndarray:
    """Count the samples of each true class (row) by predicted class (column).

    The classes are in the order of `labels`, by default sorted.

    >>> confusion_matrix([0, 0, 1], [0, 1, 1])
    array([[1, 1],
           [0, 1]])
    """
    y, p = paired(y_true, y_pred, as_labels=True)
    if y.ndim > 1:
        raise ValueError(f"a confusion matrix needs one label for each row, not shape {y.shape}")
    labels = classes_of(y_true, y_pred) if labels is None else _labels("labels", labels)
    if len(labels) > _MOST_CLASSES:
        raise ValueError(f"{len(labels)} classes are more than the limit of {_MOST_CLASSES}")
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (_places(y, labels), _places(p, labels)), 1)
    return counts


def roc_curve(y_true: Any, scores: Any, positive: Any = None) -> tuple[Any, Any, Any]:
    """Return the false and true positive rates of `scores >= t`, and each threshold t.

    The `positive` class stands against the rest. Of two classes, it is by default the later one.

    >>> roc_curve([0, 1, 1], [0.1, 0.1, 0.8])
    (array([0., 0., 1.]), array([0. , 0.5, 1. ]), array([inf, 0.8, 0.1]))
    """
    y, scores = _scored(y_true, scores, positive, "say which is positive=")
    if y.ndim > 1 or y.shape != scores.shape:
        raise ValueError(
            f"a ROC curve needs one score for each label, not shapes {scores.shape} and {y.shape}"
        )
    classes = np.unique(y).tolist()
    if positive is None and len(classes) > 2:
        raise ValueError(f"y_true has {len(classes)} classes: say which is positive=")
    positive = classes[-1] if positive is None else positive
    hits = y == ((_as_text(positive) or positive) if y.dtype.kind == "U" else positive)
    if hits.all() or not hits.any():
        raise ValueError(
            f"ROC and AUC compare the class {positive!r} with the rest, and need samples of both, "
            f"but y_true has only {classes}"
        )
    thresholds, rank = np.unique(scores, return_inverse=True)
    false, true = (np.bincount(rank, side)[::-1].cumsum() / side.sum() for side in (~hits, hits))
    return np.append(0, false), np.append(0, true), np.append(np.inf, thresholds[::-1])


def roc_auc(y_true: Any, scores: Any, labels: Any = None) -> float:
    """Return the area under the ROC curve.

    With a column of scores for each class, in the order of `labels` (by default sorted), it is the
    mean area of each class against the rest.

    >>> roc_auc([0, 1, 1], [0.1, 0.1, 0.8])
    0.75
    """
    curves = roc_curves(y_true, scores, labels).values()
    return float(np.mean([np.trapezoid(true, false) for false, true, _ in curves]))


def roc_curves(y_true: Any, scores: Any, labels: Any = None) -> dict[Any, tuple[Any, Any, Any]]:
    """Return each class's curve against the rest; of two classes, only the later one's."""
    advice = "give the scores' order, as with labels=model.classes_"
    y, scores = _scored(y_true, scores, labels, advice)
    classes = (np.unique(y) if labels is None else _labels("labels", labels)).tolist()
    _places(y, np.array(classes))
    columns = scores.shape[1] if scores.ndim > 1 else 2
    if len(classes) not in (1, columns):
        raise ValueError(
            f"scores of shape {scores.shape} are for {columns} classes, but there are "
            f"{len(classes)}: {classes[:20]}. Each class needs samples and a column of scores."
        )
    if columns == 2 or len(classes) == 1:
        return {classes[-1]: roc_curve(y, scores.reshape(len(scores), -1)[:, -1], classes[-1])}
    return {label: roc_curve(y, scores[:, k], label) for k, label in enumerate(classes)}


def classes_of(*given: Any) -> np.ndarray:
    """Return the sorted labels of all the arrays. If one holds bands, they sort by their edges."""
    classes = np.unique(np.concatenate([_labels("labels", x) for x in given]))
    if any(hasattr(_rows("labels", x).flat[0], "left") for x in given):
        with suppress(ValueError):  # bands of dates already sort as text
            return classes[np.argsort([float(band[1:].split(",")[0]) for band in classes])]
    return classes


def _scored(y_true: Any, scores: Any, order: Any, advice: str) -> tuple[np.ndarray, np.ndarray]:
    """Unless the user has given the classes' `order`, there must be only one way to sort them."""
    check_row_order(y_true=y_true, scores=scores)
    if order is None and (classes := classes_of(y_true).tolist()) != sorted(classes):
        raise ValueError(f"the bands {classes} sort differently as numbers and as text: {advice}")
    return _labels("y_true", y_true), _numbers("scores", scores)


def paired(y_true: Any, y_pred: Any, *, as_labels: bool = False) -> tuple[np.ndarray, np.ndarray]:
    read = _labels if as_labels else _numbers
    check_row_order(y_true=y_true, y_pred=y_pred)
    y, p = read("y_true", y_true), read("y_pred", y_pred)
    first, second = (list(map(str, getattr(x, "columns", []))) for x in (y_true, y_pred))
    if first != second and set(first) == set(second):
        raise ValueError(f"y_pred's columns {second} must be in the order of y_true's, {first}")
    if y.shape != p.shape:
        raise ValueError(f"y_true has shape {y.shape}, but y_pred has {p.shape}")
    if (y.dtype.kind == "U") != (p.dtype.kind == "U"):
        raise ValueError(f"labels such as {y.item(0)!r} and {p.item(0)!r} can never be equal")
    return y, p


def _rows(name: str, x: Any) -> np.ndarray:
    """Return an array in which a single column is a vector. A tensor gives its values."""
    if np.ma.is_masked(x):
        raise ValueError(f"{name} is masked in row {np.argwhere(x.mask)[0, 0]}: drop such rows")
    array = np.asarray(x.detach() if hasattr(x, "detach") else x)
    if not array.ndim or not array.size:
        raise ValueError(f"{name} must have a row for each sample, not shape {array.shape}")
    return array[:, 0] if array.shape[1:] == (1,) else array


def _numbers(name: str, x: Any) -> np.ndarray:
    array = _rows(name, x)
    try:
        array = array.astype(np.float64, casting="unsafe" if array.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    if len(bad := np.argwhere(~np.isfinite(array))):
        raise ValueError(f"{name} has {array[tuple(bad[0])]} in row {bad[0, 0]}")
    return array


def _labels(name: str, x: Any) -> np.ndarray:
    array = _rows(name, x)
    if array.dtype.kind in "mM" and len(bad := np.argwhere(np.isnat(array))):
        raise ValueError(f"{name} has NaT in row {bad[0, 0]}")
    if array.dtype.kind in "ST":
        array = array.astype(object)
    if array.dtype == object and array.ndim == 2:  # each target has labels of its own type
        columns = [_labels(name, column) for column in array.T]
        is_mixed = any(column.dtype.kind == "U" for column in columns)
        return np.stack([np.array(x.tolist(), str) if is_mixed else x for x in columns], 1)
    if array.dtype == object:
        texts = list(map(_as_text, array.flat))
        is_text = np.array([text is not None for text in texts]).reshape(array.shape)
        if is_text.any() and len(bad := np.argwhere(~is_text)):
            raise ValueError(
                f"{name} has {array[tuple(bad[0])]} among its text, in row {bad[0, 0]}"
            )
        array = np.reshape(np.array(texts), array.shape) if is_text.any() else _numbers(name, array)
    if array.dtype.kind == "f" and len(bad := np.argwhere(_numbers(name, array) % 1)):
        raise ValueError(
            f"{name} must hold class labels, but has {array[tuple(bad[0])]} in row {bad[0, 0]}: "
            "turn probabilities into classes first, as with argmax or > 0.5"
        )
    return array


def _as_text(label: Any) -> str | None:
    """Return the text of a band, a date or any other label, unless it is a number or missing."""
    if isinstance(label, Number | np.bool_ | None) or type(label).__name__ in ("NAType", "NaTType"):
        return None
    return label.decode() if isinstance(label, bytes) else str(label)


def _places(y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if len(np.unique(labels)) < len(labels) or not np.isin(y, labels).all():
        raise ValueError(f"labels must list each of {np.unique(y).tolist()[:20]} once")
    order = np.argsort(labels)
    return order[np.searchsorted(labels, y, sorter=order)]
