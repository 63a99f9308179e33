"""The two estimators."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import validate_data
from threadpoolctl import ThreadpoolController

from minigrad.estimators import cells, settings
from minigrad.estimators.features import Features
from minigrad.estimators.fitted import Fitted, FittedClassifier, FittedRegressor
from minigrad.estimators.frames import as_frame, converted, target_frame
from minigrad.estimators.inputs import Inputs
from minigrad.estimators.intervals import Residuals
from minigrad.estimators.learning import Learner
from minigrad.estimators.reading import (
    Flag,
    OneHot,
    Scaled,
    categories,
    find_columns,
    heading,
    numbers,
)
from minigrad.estimators.strays import refuse_strays
from minigrad.estimators.targets import Classes, Quantities, refuse_missing_labels, target_numbers
from minigrad.migration.formats import Stored
from minigrad.pairing import check_row_order
from minigrad.training.samples import Samples, row_weights

MOST_COPIES = 10  # of a row, on average
_SOLVERS = "auto", "lbfgs", "adam", "sgd"
# A pickle holds the fields of these, and their `kind`, a name that stays when the classes move.
_KINDS = {
    part.kind: part for part in (Scaled, Flag, OneHot, Features, Quantities, Classes, Residuals)
}
_OPTIONAL = "features", "residuals"
_PLAIN_READING = "target_names", "by_name", "is_flat"
# NumPy and SciPy each bring their own threads, which on small products only fight for the cores.
_threads = ThreadpoolController()


class _BPEstimator(Fitted, Stored, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] | None = None,
        activation: str | None = None,
        *,
        solver: str = "auto",
        alpha: float | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        momentum: float = settings.MOMENTUM,
        batch_size: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.batch_size = batch_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from the table `X` and the targets `y`. After an error, the old fit stays.

        A row with the weight 3 counts as three copies of it.
        """
        settings.check(self, _SOLVERS if is_classifier(self) else (*_SOLVERS, "lm"))
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        X, y = converted(X), converted(y)
        table = as_frame(X)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        answers = target_frame(y)
        check_consistent_length(table, answers)
        text = {key for key in table if cells.holds_categories(table[key], f"column {key!r}")}
        values = {k: numbers(table[k], f"column {k!r}") for k in table if k not in text}
        refuse_strays(table, answers, values)
        rows, weights = _counted(sample_weight, len(table))
        targets, encoded = (Classes if is_classifier(self) else Quantities).learn(answers, rows)
        counted = table if sample_weight is None else table.iloc[rows]
        inputs = Inputs.learn(counted, {key: x[rows] for key, x in values.items()})
        if isinstance(targets, Classes) and self.class_weight is not None:
            weights = targets.weights(encoded, self.class_weight, weights)
        samples = _in_fixed_order(Samples(inputs(counted), encoded, weights))
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        learner = Learner(self, targets, samples, inputs.sources, rng)
        with _threads.limit(limits=1, user_api="blas"), np.errstate(under="ignore"):
            learnt = learner.learn()
        residuals = learner.residuals(learnt.held_out)
        settings.warn_of_unused(self, learnt.solver)
        self.network_, self.history_, self.solver_, self.alpha_, self._features, _ = learnt
        self._residuals = residuals
        self.network_.zero_grad()
        self._inputs, self._targets, self._is_flat = inputs, targets, np.ndim(np.asarray(y)) == 1
        self._by_name, self._target_names = isinstance(X, pd.DataFrame), list(answers)
        self.input_names_ = learnt.features.names(inputs.names) if learnt.features else inputs.names
        self.n_iter_ = self.history_.epochs
        has_names = any(isinstance(key, str) for key in table)  # scikit-learn wants all or none
        validate_data(
            self, table.rename(columns=str) if has_names else table, skip_check_array=True
        )
        if self.history_.reason == "interrupted":
            raise KeyboardInterrupt  # a search over many fits should end too
        return self

    def _answers(self, X: Any, y: Any, sample_weight: Any) -> pd.DataFrame:
        """Return the true targets of the rows of `X`, in the order of the predicted ones."""
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        answers, names = target_frame(converted(y)), self._target_names
        is_reordered = sorted(map(heading, answers)) == sorted(set(map(heading, names)))
        return answers.iloc[:, find_columns(answers, names)] if is_reordered else answers

    def to_stored_form(self, attributes: dict[str, Any]) -> dict[str, Any]:
        state = dict(attributes)
        if inputs := state.pop("_inputs", None):
            plain = {key: state.pop(f"_{key}") for key in _PLAIN_READING}
            targets = asdict(state.pop("_targets"))
            state["table reading"] = asdict(inputs) | plain | {"targets": targets}
            parts = {key: state.pop(f"_{key}", None) for key in _OPTIONAL}
            state["table reading"] |= {key: asdict(x) for key, x in parts.items() if x}
        return state

    def take_stored_form(self, state: dict[str, Any]) -> None:
        if stored := state.pop("table reading", None):
            state["_inputs"] = Inputs(stored["columns"], [*map(_from_fields, stored["encoders"])])
            state["_targets"] = _from_fields(stored["targets"])
            state |= {f"_{key}": stored[key] for key in _PLAIN_READING}
            state |= {f"_{key}": _from_fields(stored[key]) for key in _OPTIONAL if key in stored}
        super().take_stored_form(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags


def _from_fields(fields: dict[str, Any]) -> Any:
    return _KINDS[fields["kind"]](**fields)


def _counted(sample_weight: Any, count: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows to train on, and their weights. Small whole weights become copies of rows."""
    if sample_weight is None:
        return np.arange(count), None
    weights = row_weights(sample_weight, count)
    if not (weights % 1).any() and weights.mean() <= MOST_COPIES:
        return np.repeat(np.arange(count), weights.astype(int)), None
    return np.flatnonzero(weights), weights[weights > 0]


def _in_fixed_order(samples: Samples) -> Samples:
    """Sort the rows by their contents, so that the order of a table does not change its fit."""
    rng, (X, y, _) = np.random.default_rng(0), samples.columns
    return samples[np.argsort(X @ rng.random(X.shape[1]) + y @ rng.random(y.shape[1]))]


class BPRegressor(RegressorMixin, FittedRegressor, _BPEstimator):  # type: ignore[misc]
    """A BP network that predicts one or more numbers from a raw table.

    Settings left at None are chosen from the training rows. docs/estimators.md describes them all.

    >>> x = np.linspace(0, 3, 40)[:, None]
    >>> BPRegressor(random_state=0).fit(x, 100 * np.sin(x[:, 0])).predict([[1.0]]).round()
    array([84.])
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², with `y` read as `fit` reads it."""
        predicted, true = self.predict(X), target_numbers(self._answers(X, y, sample_weight))
        return float(r2_score(true, predicted, sample_weight=sample_weight))


class BPClassifier(ClassifierMixin, FittedClassifier, _BPEstimator):  # type: ignore[misc]
    """A BP network that predicts one or more labels from a raw table.

    Settings left at None are chosen from the training rows. docs/estimators.md describes them all.

    >>> BPClassifier(random_state=0).fit([[1], [2], [8], [9]], ["S", "S", "L", "L"]).predict([[7]])
    array(['L'], dtype=object)
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] | None = None,
        activation: str | None = None,
        *,
        solver: str = "auto",
        alpha: float | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        momentum: float = settings.MOMENTUM,
        batch_size: int | None = None,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            hidden_layer_sizes,
            activation,
            solver=solver,
            alpha=alpha,
            max_iter=max_iter,
            learning_rate=learning_rate,
            momentum=momentum,
            batch_size=batch_size,
            random_state=random_state,
        )
        self.class_weight = class_weight

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose labels are all right, with `y` read as `fit` reads it."""
        guesses, answers = pd.DataFrame(self.predict(X)), self._answers(X, y, sample_weight)
        if answers.shape != guesses.shape:
            raise ValueError(f"y has shape {answers.shape}, but the predictions {guesses.shape}")
        is_right = np.ones(len(answers), bool)
        for k, apart in enumerate(map(cells.spelt_variously, self._targets.classes)):
            true, guess = answers.iloc[:, k], guesses.iloc[:, k]
            refuse_missing_labels(keys := categories(true, apart))
            is_equal = true.to_numpy(object) == guess.to_numpy(object)  # True is 1
            is_right &= is_equal | (keys == categories(guess, apart))
        return float(np.average(is_right, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
