"""What a fitted estimator answers, in the table's own units."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from minigrad import nn
from minigrad.engine.recording import no_grad
from minigrad.estimators import solvers
from minigrad.estimators.frames import as_frame, converted, find_columns
from minigrad.estimators.inputs import Inputs


class Fitted:
    network_: nn.BPNetwork
    _inputs: Inputs
    _targets: Any
    _target_names: list[Any]
    _by_name: bool
    _is_flat: bool
    # From the matrix of `Inputs` to that of `network_`, in ops that also take tensors.
    _features: Callable[[Any], Any] | None = None

    def encode(self, X: Any) -> np.ndarray:
        """Return the inputs that `network_` gets for the rows of `X`; `input_names_` names them."""
        return np.asarray(self._widened(self._read(X)))

    def _widened(self, inputs: Any) -> Any:
        return inputs if self._features is None else self._features(inputs)

    def _read(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X, columns = converted(X), self._inputs.columns
        table = as_frame(X)
        if self._by_name and isinstance(X, pd.DataFrame):
            table = table.iloc[:, find_columns(table, columns)]
        else:
            validate_data(self, table, reset=False, skip_check_array=True)
        return self._inputs(table.set_axis(columns, axis=1))

    def _outputs(self, X: Any) -> np.ndarray:
        inputs = self._read(X)
        blocks = np.split(inputs, range(solvers.BLOCK, len(inputs), solvers.BLOCK))
        with no_grad():
            return np.concatenate([np.asarray(self.network_(self._widened(x))) for x in blocks])

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted numbers in their own units, or the likeliest labels."""
        outputs = self._outputs(X)
        predicted: np.ndarray = self._targets.decode(outputs)
        return predicted.ravel() if self._is_flat else predicted


class FittedClassifier(Fitted):
    @property
    def classes_(self) -> Any:
        """The sorted labels; for several targets, a list with those of each."""
        return _single(self._targets.classes)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability; for several targets, a list with those of each."""
        outputs = self._outputs(X)
        return _single(self._targets.probabilities(outputs))


def _single(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items
