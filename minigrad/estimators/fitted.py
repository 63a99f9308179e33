"""What a fitted estimator answers, in the table's own units."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from minigrad import nn
from minigrad.chain.derivation import Derivation
from minigrad.core.arrays import plain
from minigrad.engine.tensor import Tensor
from minigrad.estimators import standalone
from minigrad.estimators.export import module_text, recorded
from minigrad.estimators.features import Features
from minigrad.estimators.formula import MOST_WEIGHTS, written_out
from minigrad.estimators.frames import as_frame, converted, is_loose, loose_columns
from minigrad.estimators.inputs import Inputs, Rows
from minigrad.estimators.intervals import Residuals
from minigrad.estimators.reading import OneHot, Scaled, find_columns
from minigrad.estimators.sensitivity import responses
from minigrad.estimators.targets import Classes
from minigrad.files import write_atomically
from minigrad.limits import require_room
from minigrad.nn.arguments import finite
from minigrad.nn.layers import affine

BLOCK = 2048  # rows at a time: memory stays small, and within the processor's cache


class Fitted:
    network_: nn.BPNetwork
    _inputs: Inputs
    _targets: Any
    _target_names: list[Any]
    _by_name: bool
    _is_flat: bool
    _features: Features | None = None  # from the matrix of `Inputs` to that of `network_`
    _residuals: Residuals | None = None

    def encode(self, X: Any) -> Any:
        """Return the inputs that `network_` gets for the rows of `X`; `input_names_` names them."""
        rows = self._read(X)
        rows.require_room(self.network_.sizes[0])
        return np.concatenate([self._encoded(block) for block in _blocks(rows)])

    def predict(self, X: Any) -> Any:
        """Return the predicted numbers in their own units, or the likeliest labels.

        If `X` holds tensors, the numbers are a tensor too, with gradients in the table's units.
        `X` may then be one tensor, a list of rows, or a dict of columns or of single cells.

        >>> from minigrad import grad
        >>> from minigrad.estimators import BPRegressor
        >>> table = {"hours": [1, 2, 3, 4], "shift": ["day", "night", "night", "day"]}
        >>> model = BPRegressor((), alpha=0).fit(table, [30, 55, 85, 120])
        >>> print(grad(lambda h: model.predict({"hours": h, "shift": "day"})[0])(2.0).round(3))
        30.0
        """
        outputs = self._outputs(X)
        predicted = self._targets.decode(outputs)
        return predicted.ravel() if self._is_flat else predicted

    def sensitivity(self, X: Any, reach: float = 0) -> pd.DataFrame:
        """Return d prediction / d column in the table's units, for each row of `X`.

        With `reach`, it is the mean slope over so many standard deviations to either side.
        A missing number has NaN. A category has no slope: it gets the row's prediction minus the
        average of that over the column's categories, weighted as in training. To compare columns,
        multiply each by its `attrs["spread"]`: a number's standard deviation, and otherwise 1.

        A classifier's predictions are its probabilities; of two classes, the second one's.
        With several outputs, the columns have two levels: the output, then the table's column.

        >>> from minigrad.estimators import BPRegressor
        >>> table = {"hours": [1, 2, 3, 4], "shift": ["day", "night", "night", "day"]}
        >>> BPRegressor((), alpha=0).fit(table, [30, 55, 85, 120]).sensitivity(table).round(3)[:2]
           hours  shift
        0   30.0    2.5
        1   30.0   -2.5
        """
        X, reach = X if is_loose(X) else converted(X), finite("reach", reach)
        rows, keys = self._read(X), self._inputs.columns
        outputs = _output_names(self._targets.meanings(self._target_names))
        shape = rows.count, len(outputs), len(keys)
        require_room("the sensitivities", shape[0] * shape[1] * shape[2], "take fewer rows")
        found = np.empty(shape)
        for start, block in zip(range(0, rows.count, BLOCK), _blocks(rows), strict=True):
            found[start : start + BLOCK] = responses(
                self._answer, self._inputs, plain(block), reach
            )
        for encoder, values in zip(rows.encoders, rows.values, strict=True):
            found[np.isnan(plain(values)), :, keys.index(encoder.key)] = np.nan
        frame = pd.DataFrame(
            found.reshape(rows.count, -1),
            X.index if isinstance(X, pd.DataFrame) else None,
            pd.MultiIndex.from_product([outputs, pd.Index(keys, tupleize_cols=False)]),
            copy=False,
        )
        frame = frame if len(outputs) > 1 else frame.droplevel(0, axis=1)
        text = [x.key for x in rows.encoders if isinstance(x, OneHot)]
        spread = {x.key: x.spread for x in rows.encoders if isinstance(x, Scaled)}
        spread = dict.fromkeys(keys, 1.0) | spread
        frame.attrs = {"spread": spread, "categorical": text, "outputs": outputs}
        return frame

    def formula(self, digits: int | None = None) -> Derivation:
        """Return the model as equations, from the table's columns to the outputs in their units.

        `str()` gives text, `.to_latex()` gives LaTeX, and a notebook typesets it. Unless `digits`
        is given, the numbers have as many as reproduce the predictions to about 10⁻⁵ of their
        range. A model of more than 500 weights is refused.

        >>> from minigrad.estimators import BPRegressor
        >>> model = BPRegressor((), alpha=0).fit({"hours": [1, 1, 5, 5]}, [30, 40, 150, 160])
        >>> print(model.formula(digits=3))
        z1 = (hours − 3)/2
        <BLANKLINE>
        y = 60·z1 + 95
        """
        check_is_fitted(self)
        if digits is not None and (isinstance(digits, bool) or digits not in range(1, 16)):
            raise ValueError(f"digits must be None, or a whole number from 1 to 15, not {digits!r}")
        if (weights := sum(p.size for p in self.network_.parameters())) > MOST_WEIGHTS:
            inputs, outputs = len(self._inputs.sources), self._targets.units
            most = (MOST_WEIGHTS - outputs) // (inputs + 1 + outputs)
            raise ValueError(
                f"the model is too large for a formula: its layers {list(self.network_.sizes)} "
                f"have {weights:,} weights, and the limit is {MOST_WEIGHTS}. Fit one with "
                + (
                    f"hidden_layer_sizes={min(most, 5)}"
                    if most > 0
                    else "fewer columns and hidden_layer_sizes=()"
                )
                + ", or keep this one with export()"
            )
        rows, meanings = self._inputs.examples(200), self._targets.meanings(self._target_names)
        program = recorded(lambda x: [self._answer(x)], rows[:1])
        trial, are_chances = (rows, self._answer(rows)), isinstance(self._targets, Classes)
        return written_out(program, self._inputs, meanings, are_chances, trial, digits)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a Python module whose `predict(table)` needs NumPy alone.

        It takes the raw table, as a dict of columns, a list of rows or of row dicts, a DataFrame
        or an array, and reads it as the estimator does, with the same errors and warnings.
        A classifier's module also has `predict_proba`. After an error, an older file stays.
        """
        check_is_fitted(self)
        if not os.fspath(path).endswith(".py"):
            raise ValueError(f"export writes a Python module, so the name must end in .py: {path}")
        targets, is_labels = self._targets, isinstance(self._targets, Classes)

        def outputs(unscaled: Any) -> Any:
            answers = self._answer(unscaled)
            return self._targets.probabilities(answers) if is_labels else [answers]

        fields = {
            "columns": self._inputs.columns,
            "by_name": self._by_name,
            "is_flat": self._is_flat,
            "encoders": self._inputs.encoders,
            "classes": targets.classes if is_labels else [],
            "is_one_hot": is_labels and targets.is_one_hot,
        }
        program = recorded(outputs, self._inputs.examples(standalone.BLOCK))
        write_atomically(path, module_text(program, fields).encode())

    def _read(self, X: Any) -> Rows:
        if not hasattr(self, "network_"):
            check_is_fitted(self)
        keys = self._inputs.columns
        if is_loose(X):
            return Rows(self._inputs, loose_columns(X, keys, self._by_name))
        table = as_frame(X := converted(X))
        if self._by_name and isinstance(X, pd.DataFrame):
            table = table.iloc[:, find_columns(table, keys)]
        else:
            validate_data(self, table, reset=False, skip_check_array=True)
        return Rows(self._inputs, [column for _, column in table.items()])

    def _outputs(self, X: Any) -> Any:
        return np.concatenate([self._answer(block) for block in _blocks(self._read(X))])

    def _encoded(self, unscaled: Any) -> Any:
        inputs = self._inputs.scale(unscaled)
        return inputs if self._features is None else self._features(inputs)

    def _answer(self, unscaled: Any) -> Any:
        """All of the arithmetic, up to numbers in their units or probabilities, one for a unit."""
        x = self._encoded(unscaled)
        x = x if (is_boxed := isinstance(x, Tensor)) else Tensor(x)
        for layer, f in zip(self.network_.layers, self.network_.activations, strict=True):
            bias = None if layer.bias is None else layer.bias.detach()
            x = f(affine(x, layer.weight.detach(), bias))
        return self._targets.in_units(x if is_boxed else plain(x))


class FittedRegressor(Fitted):
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Return each row's low and high end of a band that holds this share of new rows' targets.

        Its width comes from the errors on rows that were held out in training, and is the same
        for all rows. The shape is (rows, 2), or (rows, targets, 2) for several targets.
        """
        predicted = self._outputs(X)
        if self._residuals is None:
            raise ValueError(
                "this model has no held-out errors to make intervals from, as it has fewer than 8 "
                "different rows or was stored without them: fit it again"
            )
        reach = self._residuals.reach(coverage)
        band = np.stack([predicted - reach, predicted + reach], -1)
        return band[:, 0] if len(reach) == 1 else band


class FittedClassifier(Fitted):
    @property
    def classes_(self) -> Any:
        """The sorted labels; for several targets, a list with those of each."""
        return _single(self._targets.classes)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability; for several targets, a list with those of each.

        If `X` holds tensors, as `predict` takes them, so does the result.
        """
        outputs = self._outputs(X)
        return _single(self._targets.probabilities(outputs))


def _blocks(rows: Rows) -> Iterator[Any]:
    return (rows[start : start + BLOCK] for start in range(0, rows.count, BLOCK))


def _output_names(meanings: list[tuple[Any, Any]]) -> list[Any]:
    targets, labels = map(list, zip(*meanings, strict=True))
    if labels[0] is None:
        return targets
    return labels if len(set(targets)) == 1 else [f"{target}={x}" for target, x in meanings]


def _single(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items
