"""The two estimators."""

import math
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

from minigrad import nn, optim
from minigrad.estimators import cells, settings, solvers
from minigrad.estimators.fitted import Fitted, FittedClassifier
from minigrad.estimators.frames import as_frame, converted, find_columns, target_frame
from minigrad.estimators.inputs import Flag, Inputs, OneHot, Scaled
from minigrad.estimators.search import search, spread
from minigrad.estimators.strays import refuse_strays
from minigrad.estimators.targets import Classes, Quantities, refuse_missing_labels, target_numbers
from minigrad.limits import MOST_ENTRIES, require_room
from minigrad.migration.formats import Stored
from minigrad.pairing import check_row_order
from minigrad.training.history import History
from minigrad.training.samples import Samples

_MOST_FOR_LBFGS = 500_000_000  # rows × weights; above that, mini-batches get further in the time
_SOLVERS = "auto", "lbfgs", "adam", "sgd"
_ITERATIONS = {"lbfgs": 500, "lm": 200, "adam": 2000, "sgd": 2000}
# A pickle holds the fields of these, and their `kind`, a name that stays when the classes move.
_KINDS = {part.kind: part for part in (Scaled, Flag, OneHot, Quantities, Classes)}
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

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the table `X` and the targets `y`. After an error, the old fit stays."""
        settings.check(self, _SOLVERS if is_classifier(self) else (*_SOLVERS, "lm"))
        check_row_order(X=X, y=y)
        X, y = converted(X), converted(y)
        table = as_frame(X)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        answers = target_frame(y)
        check_consistent_length(table, answers)
        text = {key for key in table if cells.holds_categories(table[key], f"column {key!r}")}
        values = {k: cells.numbers(table[k], f"column {k!r}") for k in table if k not in text}
        refuse_strays(table, answers, values)
        targets, encoded = (Classes if is_classifier(self) else Quantities).learn(answers)
        inputs = Inputs.learn(table, values)
        samples = Samples(inputs(table), encoded)
        if isinstance(targets, Classes) and self.class_weight is not None:
            samples.weights = targets.weights(encoded, self.class_weight)
        with _threads.limit(limits=1, user_api="blas"):
            fitted = self._train(targets, samples, inputs.sources)
        self.network_, self.history_, self.solver_, self.alpha_ = fitted
        self.network_.zero_grad()
        self._inputs, self._targets, self._is_flat = inputs, targets, np.ndim(np.asarray(y)) == 1
        self._by_name, self._target_names = isinstance(X, pd.DataFrame), list(answers)
        self.input_names_, self.n_iter_ = inputs.names, self.history_.epochs
        has_names = any(isinstance(key, str) for key in table)  # scikit-learn wants all or none
        validate_data(
            self, table.rename(columns=str) if has_names else table, skip_check_array=True
        )
        if self.history_.reason == "interrupted":
            raise KeyboardInterrupt  # a search over many fits should end too
        return self

    def _candidates(
        self, shape: tuple[int, int], targets: Classes | Quantities, rng: np.random.Generator
    ) -> list[nn.BPNetwork]:
        """Return a plain network; to search, also one for fine detail and a wide one."""
        rows, inputs = shape
        h, given = max(nn.hidden_sizes(inputs, targets.units)), self.hidden_layer_sizes
        layouts = [[h], [2 * h, h], [4 * h]] if given is None else [settings.layout(given)] * 3
        plain, detailed, wide = ([inputs, *map(int, x), targets.units] for x in layouts)
        solver = "lbfgs" if self.alpha is None else self.solver
        require_room(
            f"the arrays that train a network of the sizes {plain}",
            solvers.room(plain, rows, solver),
            "choose smaller hidden_layer_sizes, or drop columns",
        )

        def build(sizes: list[int], usual: str) -> nn.BPNetwork:
            hidden = usual if self.activation is None else settings.activation(self.activation)
            return nn.BPNetwork(sizes, hidden, targets.activation, rng)

        is_too_large = max(solvers.room(x, rows, solver) for x in (detailed, wide)) > MOST_ENTRIES
        # Levenberg–Marquardt's time is cubic in the weights.
        if self.alpha is not None or self.solver == "lm" or is_too_large:
            return [build(plain, "tanh")]
        return [build(plain, "tanh"), spread(build(detailed, "tanh"), rng), build(wide, "relu")]

    def _train(
        self, targets: Classes | Quantities, samples: Samples, sources: np.ndarray
    ) -> tuple[nn.BPNetwork, History, str, float]:
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        candidates = self._candidates(samples.X.shape, targets, rng)
        network, alpha, solver = candidates[0], self.alpha, self.solver
        if solver == "lm":
            solvers.check_jacobian(_size(network), samples.y.size)
        if alpha is None:
            _, alpha, network = search(candidates, targets, samples, sources, rng)
        if solver == "auto":
            solver = "lbfgs" if len(samples) * _size(network) <= _MOST_FOR_LBFGS else "adam"
        settings.warn_of_unused(self, solver)
        if solver in ("adam", "sgd"):  # afresh, so that the history shows the learning
            network = nn.BPNetwork(network.sizes, network.activations[:-1], targets.activation, rng)

        problem = solvers.Problem(network, targets, samples)
        iterations = self.max_iter or _ITERATIONS[solver]
        if solver in ("lbfgs", "lm"):
            solve = solvers.lbfgs if solver == "lbfgs" else solvers.levenberg_marquardt
            return network, solve(problem, alpha, iterations), solver, alpha
        rate = self.learning_rate
        optimizer = (
            optim.Adam(problem.params, 0.01 if rate is None else rate)
            if solver == "adam"
            else optim.SGD(problem.params, 0.05 if rate is None else rate, self.momentum)
        )
        # Batches of about one size: the rows of a small last one would weigh too much.
        batches = math.ceil(len(samples) / np.clip(len(samples) // 16, 32, 256))
        batch_size = self.batch_size or math.ceil(len(samples) / batches)
        history = solvers.descend(problem, alpha, iterations, optimizer, batch_size, rng)
        return network, history, solver, alpha

    def _answers(self, X: Any, y: Any, sample_weight: Any) -> pd.DataFrame:
        """Return the true targets of the rows of `X`, in the order of the predicted ones."""
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        answers, names = target_frame(converted(y)), self._target_names
        is_reordered = sorted(map(cells.heading, answers)) == sorted(set(map(cells.heading, names)))
        return answers.iloc[:, find_columns(answers, names)] if is_reordered else answers

    def to_stored_form(self, attributes: dict[str, Any]) -> dict[str, Any]:
        state = dict(attributes)
        if inputs := state.pop("_inputs", None):
            plain = {key: state.pop(f"_{key}") for key in _PLAIN_READING}
            targets = asdict(state.pop("_targets"))
            state["table reading"] = asdict(inputs) | plain | {"targets": targets}
        return state

    def take_stored_form(self, state: dict[str, Any]) -> None:
        if stored := state.pop("table reading", None):
            state["_inputs"] = Inputs(stored["columns"], [*map(_from_fields, stored["encoders"])])
            state["_targets"] = _from_fields(stored["targets"])
            state |= {f"_{key}": stored[key] for key in _PLAIN_READING}
        super().take_stored_form(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags


def _from_fields(fields: dict[str, Any]) -> Any:
    return _KINDS[fields["kind"]](**fields)


def _size(network: nn.BPNetwork) -> int:
    return sum(p.size for p in network.parameters())


class BPRegressor(RegressorMixin, _BPEstimator):  # type: ignore[misc]
    """A BP network that predicts one or more numbers from a raw table.

    Settings left at None are chosen from the training rows. docs/tables.md describes them all.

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

    Settings left at None are chosen from the training rows. docs/tables.md describes them all.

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
            refuse_missing_labels(keys := cells.categories(true, apart))
            is_equal = true.to_numpy(object) == guess.to_numpy(object)  # True is 1
            is_right &= is_equal | (keys == cells.categories(guess, apart))
        return float(np.average(is_right, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
