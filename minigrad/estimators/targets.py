"""What a network is to learn: its output units, their loss, and what they stand for."""

import warnings
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import entropy
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from minigrad import nn
from minigrad.estimators.cells import categories, category, numbers
from minigrad.rules.activations import sigmoid, softmax

MOST_CLASSES = 1000


class Quantities:
    """Numbers to predict, each scaled to the mean 0 and the variance 1."""

    activation = "linear"

    def __init__(self, y: pd.DataFrame) -> None:
        values = np.column_stack([numbers(column, "y") for _, column in y.items()])
        _refuse_missing(np.isnan(values))
        self.scaler = StandardScaler().set_output(transform="default")
        self.encoded, self.units, self.weights = self.scaler.fit_transform(values), y.shape[1], None
        self.small_loss = 0.01 * self.units / 2  # a hundredth of that of the best constant
        row, k = np.unravel_index(abs(self.encoded).argmax(), values.shape)
        if len(values) >= 20 and self.encoded[row, k] ** 2 > 0.8 * len(values):
            warnings.warn(
                f"y has {values[row, k]:g} in row {row}, which makes up most of its variance and "
                "will rule the fit: correct or drop that row, or predict the logarithm",
                stacklevel=4,
            )

    def loss(self, logits: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the mean over the rows of ½ Σ (y − out)²."""
        return nn.mse_loss(logits, y) * (self.units / 2)

    def decode(self, outputs: np.ndarray) -> Any:
        return self.scaler.inverse_transform(np.where(self.scaler.var_ > 0, outputs, 0))


@dataclass(frozen=True, eq=False)
class Heads:
    """The output activation for several targets: each has a sigmoid unit or a softmax group."""

    units: list[slice]

    def __call__(self, logits: Any) -> Any:
        parts = [logits[..., units] for units in self.units]
        return np.concatenate([(softmax if z.shape[-1] > 1 else sigmoid)(z) for z in parts], -1)


class Classes:
    """Labels to predict. Two classes share one output unit, and more have one each."""

    def __init__(self, y: pd.DataFrame, class_weight: Any) -> None:
        found = [_classes(column) for _, column in y.items()]
        self.classes = [classes for classes, _ in found]
        self.encoded = np.column_stack([codes for _, codes in found])
        sizes = [1 if len(classes) == 2 else len(classes) for classes in self.classes]
        self.heads = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.units = sum(sizes)
        # A tenth of the loss of the best constant.
        self.small_loss = 0.1 * sum(entropy(np.bincount(codes)) for _, codes in found)
        self.activation = (
            Heads(self.heads) if len(sizes) > 1 else "softmax" if sizes[0] > 1 else "sigmoid"
        )
        self.weights = None
        if class_weight is not None:
            weights = compute_sample_weight(class_weight, self.decode(self.encoded))
            if not (np.isfinite(weights) & (weights > 0)).all():
                raise ValueError(f"class weights must be finite and above 0, not {class_weight}")
            self.weights = weights / weights.mean()

    def loss(self, logits: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the mean over the rows of the targets' summed cross-entropies."""
        losses = [
            (nn.cross_entropy if len(classes) > 2 else nn.binary_cross_entropy_with_logits)(
                logits[:, units] if len(self.heads) > 1 else logits,
                y[:, k],
                sample_weight=sample_weight,
            )
            for k, (classes, units) in enumerate(zip(self.classes, self.heads, strict=True))
        ]
        return sum(losses[1:], losses[0])

    def probabilities(self, outputs: np.ndarray) -> list[np.ndarray]:
        parts = [outputs[:, units] for units in self.heads]
        return [np.array(p) if p.shape[1] > 1 else np.hstack([1 - p, p]) for p in parts]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        columns = [classes[column] for classes, column in zip(self.classes, codes.T, strict=True)]
        is_mixed = len({column.dtype.kind for column in columns}) > 1
        return np.stack(columns, 1, dtype=object if is_mixed else None)


def _classes(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, each in its commonest spelling, and each row's class number."""
    keys = categories(column)
    refuse_missing_labels(keys)
    if column.dtype.kind == "f":
        numbers(column, "y")  # refuses infinity
    if isinstance(column.iloc[0], pd.Interval):  # the bands of pd.cut
        column = column.astype(str)
    labels = np.asarray(column.astype(object).infer_objects() if column.dtype == object else column)
    if labels.dtype.kind == "O":
        spellings = pd.Series(
            [x.strip() if isinstance(x, str) else x for x in labels], dtype=object
        )
        commonest = {category(x): x for x in spellings.value_counts().index[::-1]}
        labels = np.array([commonest[key] for key in keys])
        labels = labels.astype(object) if labels.dtype.kind == "U" else labels
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if not 2 <= len(classes) <= MOST_CLASSES:
        found = f"only one class, {classes[0]}" if len(classes) < 2 else f"{len(classes)} classes"
        raise ValueError(f"y has {found}, and a classifier needs 2 to {MOST_CLASSES}")
    return classes, codes


def refuse_missing_labels(keys: np.ndarray) -> None:
    _refuse_missing((keys == "") | (keys == "?"))


def _refuse_missing(is_missing: np.ndarray) -> None:
    if is_missing.any():
        raise ValueError(
            f"y is missing (NaN, empty or ?) in row {np.argwhere(is_missing)[0, 0]}: "
            "drop the rows without a target"
        )
