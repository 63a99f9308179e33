"""What a network is to learn: its output units, their loss, and what they stand for."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import entropy
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets

from minigrad import nn
from minigrad.alerts import warn
from minigrad.core.arrays import plain
from minigrad.estimators.cells import spellings_kept_apart
from minigrad.estimators.reading import categories, category, numbers
from minigrad.estimators.standalone import likeliest
from minigrad.migration.formats import Stored
from minigrad.rules.activations import sigmoid, softmax

MOST_CLASSES = 1000


@dataclass
class Quantities:
    """Numbers to predict, each scaled to the mean 0 and the variance 1."""

    mean: np.ndarray
    deviation: np.ndarray  # 0 for a constant
    kind: str = "quantities"
    activation = "linear"
    most_classes = 0

    @classmethod
    def learn(cls, y: pd.DataFrame, rows: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return the targets, and these rows of `y` as the loss takes them."""
        values, scaler = target_numbers(y)[rows], StandardScaler().set_output(transform="default")
        unit = np.ldexp(0.5, np.frexp(abs(values).max(axis=0))[1])  # squares then stay in range
        encoded = scaler.fit(np.sort(values, axis=0) / unit).transform(values / unit)
        row, k = np.unravel_index(abs(encoded).argmax(), values.shape)
        if len(values) >= 20 and encoded[row, k] ** 2 > 0.8 * len(values):
            warn(
                f"y has {values[row, k]:g} in row {rows[row]}, which makes up most of its variance "
                "and will rule the fit: correct or drop that row, or predict the logarithm",
                UserWarning,
            )
        return cls(scaler.mean_ * unit, np.where(scaler.var_ > 0, scaler.scale_ * unit, 0)), encoded

    @property
    def units(self) -> int:
        return len(self.mean)

    @property
    def small_loss(self) -> float:
        """A hundredth of the loss of the best constant."""
        return 0.01 * self.units / 2

    def loss(self, logits: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the mean over the rows of ½ Σ (y − out)²."""
        return nn.mse_loss(logits, y, sample_weight=sample_weight) * (self.units / 2)

    def meanings(self, given: list[Any]) -> list[tuple[Any, Any]]:
        return [(target, None) for target in _target_names(given, self.units)]

    def in_units(self, outputs: Any) -> Any:
        return outputs * self.deviation + self.mean

    def decode(self, answers: Any) -> Any:
        return answers


@dataclass(frozen=True, eq=False)
class Heads(Stored):
    """The output activation for several targets: each has a sigmoid unit or a softmax group."""

    units: list[slice]

    def __call__(self, logits: Any) -> Any:
        parts = [logits[..., units] for units in self.units]
        return np.concatenate([(softmax if z.shape[-1] > 1 else sigmoid)(z) for z in parts], -1)


@dataclass
class Classes:
    """Labels to predict. Two classes share one output unit, and more have one each.

    One-hot columns stay targets of two classes each, whose units form one softmax.
    """

    classes: list[np.ndarray]
    small_loss: float  # a tenth of the loss of the best constant
    kind: str = "classes"
    is_one_hot: bool = False  # then the loss takes the number of the column that is set

    @classmethod
    def learn(cls, y: pd.DataFrame, rows: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return the targets, and these rows of `y` as the loss takes them."""
        if is_one_hot := _is_one_hot(y):  # a column may be all 0, as in a fold without that class
            classes: Any = [
                np.array([0, 1], np.array(x).dtype) for x in y.head(1).astype(object).iloc[0]
            ]
            codes: Any = [y.to_numpy(float).argmax(axis=1)]
        else:
            classes, codes = zip(*(_classes(column) for _, column in y.items()), strict=True)
        small_loss = 0.1 * float(sum(entropy(np.bincount(column)) for column in codes))
        return cls(list(classes), small_loss, is_one_hot=is_one_hot), np.column_stack(codes)[rows]

    def __post_init__(self) -> None:
        sizes = [1 if len(classes) == 2 else len(classes) for classes in self.classes]
        self.heads = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @property
    def units(self) -> int:
        return int(self.heads[-1].stop)

    @property
    def most_classes(self) -> int:
        return self.units if self.is_one_hot else max(map(len, self.classes))

    @property
    def activation(self) -> Any:
        if len(self.heads) > 1 and not self.is_one_hot:
            return Heads(self.heads)
        return "softmax" if self.units > 1 else "sigmoid"

    def weights(self, codes: np.ndarray, class_weight: Any, own: np.ndarray | None) -> np.ndarray:
        """Return each row's `own` weight times that of its classes. The sum stays the same."""
        own = np.ones(len(codes)) if own is None else own
        if isinstance(class_weight, str) and class_weight == "balanced":
            factors = [own.sum() / np.bincount(column, own)[column] for column in codes.T]
        else:
            each = class_weight if isinstance(class_weight, list) else [class_weight]
            if len(each) != len(self.classes) or not all(hasattr(x, "items") for x in each):
                raise ValueError(
                    'class_weight must be None, "balanced", a dict, or for several targets a list '
                    f"with a dict for each, not {class_weight!r}"
                )
            each = list(map(_by_class_number, each, self.classes))
            if self.is_one_hot:
                each = [np.array([set_ / unset for unset, set_ in each])]
            factors = [table[column] for table, column in zip(each, codes.T, strict=True)]
        product = np.prod(factors, axis=0)
        return np.asarray(own * product / np.average(product, weights=own))

    def loss(self, logits: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the mean over the rows of the targets' summed cross-entropies."""
        if self.is_one_hot:
            return nn.cross_entropy(logits, y[:, 0], sample_weight=sample_weight)
        losses = [
            (
                nn.cross_entropy
                if units.stop > units.start + 1
                else nn.binary_cross_entropy_with_logits
            )(
                logits[:, units] if len(self.heads) > 1 else logits,
                y[:, k],
                sample_weight=sample_weight,
            )
            for k, units in enumerate(self.heads)
        ]
        return sum(losses[1:], losses[0])

    def usual_logits(self, y: np.ndarray) -> np.ndarray:
        """Return the logits that give each class its share of the rows."""
        sizes = [self.units] if self.is_one_hot else map(len, self.classes)
        logs = [np.log(np.bincount(y[:, k], minlength=n) + 0.5) for k, n in enumerate(sizes)]
        is_paired = not self.is_one_hot
        return np.concatenate(
            [np.diff(x) if is_paired and len(x) == 2 else x - x.mean() for x in logs]
        )

    def meanings(self, given: list[Any]) -> list[tuple[Any, Any]]:
        """Return each output unit's target, and its label if that says more."""
        targets = _target_names(given, len(self.classes))
        return [
            (target, None if self.is_one_hot else label)
            for target, classes in zip(targets, self.classes, strict=True)
            for label in (classes[1:] if len(classes) == 2 else classes).tolist()
        ]

    def in_units(self, outputs: Any) -> Any:
        return outputs

    def probabilities(self, outputs: Any) -> list[Any]:
        parts = [outputs[:, units] for units in self.heads]
        return [p.copy() if p.shape[1] > 1 else np.hstack([1 - p, p]) for p in parts]

    def decode(self, outputs: Any) -> np.ndarray:
        return likeliest(self.classes, self.probabilities(plain(outputs)), self.is_one_hot)


def _target_names(given: list[Any], count: int) -> list[Any]:
    if given and given != list(range(count)):
        return list(given)
    return ["y"] if count == 1 else [f"y{k}" for k in range(count)]


def _is_one_hot(y: pd.DataFrame) -> bool:
    if not (2 <= y.shape[1] <= MOST_CLASSES and y.isin([0, 1]).to_numpy().all()):
        return False
    is_set = y.to_numpy(float)
    return bool((is_set.sum(axis=1) == 1).all() and is_set.any(axis=0).sum() > 1)


def _classes(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, each in its commonest spelling, and each row's class number."""
    apart = spellings_kept_apart(column, "y")
    keys = categories(column, apart)
    refuse_missing_labels(keys)
    if column.dtype.kind == "f":
        numbers(column, "y")  # refuses infinity
    if isinstance(column.iloc[0], pd.Interval):  # the bands of pd.cut
        column = column.astype(str)
    labels = np.asarray(column.astype(object).infer_objects() if column.dtype == object else column)
    if labels.dtype.kind == "O":
        spellings = (x.strip() if isinstance(x, str) and not apart else x for x in labels)
        counts = Counter(zip(keys, spellings, strict=True))
        commonest = dict(pair for pair, _ in reversed(counts.most_common()))
        labels = np.array([commonest[key] for key in keys])
        labels = labels.astype(object) if labels.dtype.kind == "U" else labels
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if not 2 <= len(classes) <= MOST_CLASSES:
        found = f"only one class, {classes[0]}" if len(classes) < 2 else f"{len(classes)} classes"
        raise ValueError(f"y has {found}, and a classifier needs 2 to {MOST_CLASSES}")
    return classes, codes


def _by_class_number(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    if not all(isinstance(x, Real) and 0 < float(x) < np.inf for _, x in class_weight.items()):
        raise ValueError(f"class weights must be finite and above 0, not {class_weight}")
    places = {category(x): k for k, x in enumerate(classes)}
    places |= {x: k for k, x in enumerate(classes.tolist())}
    given = {places.get(x, places.get(category(x))): weight for x, weight in class_weight.items()}
    if None in given and len(given) <= len(classes):  # else it is a class that these rows lack
        raise ValueError(f"class_weight is {class_weight}, but the classes are {classes[:20]}")
    return np.array([given.get(k, 1) for k in range(len(classes))], float)


def target_numbers(y: pd.DataFrame) -> np.ndarray:
    values = np.column_stack([numbers(column, "y") for _, column in y.items()])
    _refuse_missing(np.isnan(values))
    return values


def refuse_missing_labels(keys: np.ndarray) -> None:
    _refuse_missing((keys == "") | (keys == "?"))


def _refuse_missing(is_missing: np.ndarray) -> None:
    if is_missing.any():
        raise ValueError(
            f"y is missing (NaN, empty or ?) in row {np.argwhere(is_missing)[0, 0]}: "
            "drop the rows without a target"
        )
