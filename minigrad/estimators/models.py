"""The two estimators."""

import math
import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from minigrad import nn, optim
from minigrad.engine.recording import no_grad
from minigrad.estimators import solvers
from minigrad.estimators.cells import categories
from minigrad.estimators.inputs import Inputs, as_frame, keeping_numbers
from minigrad.estimators.search import Candidate, search, spread
from minigrad.estimators.targets import Classes, Quantities, refuse_missing_labels
from minigrad.training.history import History
from minigrad.training.samples import Samples

_MOST_FOR_LBFGS = 500_000_000  # rows × weights; above that, mini-batches get further in the time
_ITERATIONS = {"lbfgs": 500, "lm": 200, "adam": 2000, "sgd": 2000}
# NumPy and SciPy each bring their own threads, which on small products only fight for the cores.
_threads = ThreadpoolController()


class _BPEstimator(BaseEstimator):  # type: ignore[misc]
    _targets: Any
    _solvers: ClassVar[tuple[str, ...]] = ("auto", "lbfgs", "adam", "sgd")

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] | None = None,
        activation: str | None = None,
        *,
        solver: str = "auto",
        alpha: float | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        momentum: float = 0.9,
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

    def _read_targets(self, y: pd.DataFrame) -> Classes | Quantities:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the table `X` and the targets `y`. After an error, the old fit stays."""
        self._check_settings()
        table = as_frame(X)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        answers = _target_frame(y)
        targets = self._read_targets(answers)
        check_consistent_length(table, targets.encoded)
        if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame):
            _check_pairing(table, answers)
        inputs = Inputs(table)
        samples = Samples(inputs(table), targets.encoded, targets.weights)
        del targets.encoded, targets.weights  # a fitted model holds no training rows
        with _threads.limit(limits=1, user_api="blas"):
            self.network_, self.history_, self.solver_, self.alpha_ = self._train(targets, samples)
        self.network_.zero_grad()
        self._inputs, self._targets, self._is_flat = inputs, targets, np.ndim(np.asarray(y)) == 1
        self._by_name = isinstance(X, pd.DataFrame)
        self.input_names_, self.n_iter_ = inputs.names, self.history_.epochs
        has_names = any(isinstance(key, str) for key in table)  # scikit-learn wants all or none
        validate_data(
            self, table.rename(columns=str) if has_names else table, skip_check_array=True
        )
        if self.history_.reason == "interrupted":
            raise KeyboardInterrupt  # a search over many fits should end too
        return self

    def _check_settings(self) -> None:
        if self.solver not in self._solvers:
            raise ValueError(f"solver must be one of {self._solvers}, not {self.solver!r}")
        if self.alpha is not None and not (
            isinstance(self.alpha, Real) and 0 <= self.alpha < np.inf
        ):
            raise ValueError(f"alpha must be None or a number, at least 0, not {self.alpha!r}")
        for name in "max_iter", "batch_size":
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
                raise ValueError(f"{name} must be None or a whole number from 1, not {value!r}")

    def _candidates(
        self, inputs: int, targets: Classes | Quantities, rng: np.random.Generator
    ) -> list[Candidate]:
        """Return a plain network; to search, also one for fine detail and a wide one."""

        def build(layout: Sequence[int], activation: str) -> nn.BPNetwork:
            sizes = [inputs, *layout, targets.units]
            return nn.BPNetwork(sizes, self.activation or activation, targets.activation, rng)

        h, given = max(nn.hidden_sizes(inputs, targets.units)), self.hidden_layer_sizes
        layouts = (
            [[h], [2 * h, h], [4 * h]] if given is None else [np.atleast_1d(given).tolist()] * 3
        )
        plain = Candidate(build(layouts[0], "tanh"))
        if self.alpha is not None or self.solver == "lm":  # its time is cubic in the weights
            return [plain]
        detailed = Candidate(spread(build(layouts[1], "tanh"), rng), first_alpha=0.25)
        return [plain, detailed, Candidate(build(layouts[2], "relu"))]

    def _train(
        self, targets: Classes | Quantities, samples: Samples
    ) -> tuple[nn.BPNetwork, History, str, float]:
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        candidates = self._candidates(samples.X.shape[1], targets, rng)
        network, alpha, solver = candidates[0].network, self.alpha, self.solver
        if solver == "lm":
            solvers.check_jacobian(_size(network), samples.y.size)
        if alpha is None:
            _, alpha, network = search(candidates, targets, samples, rng)
        if solver == "auto":
            solver = "lbfgs" if len(samples) * _size(network) <= _MOST_FOR_LBFGS else "adam"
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

    def encode(self, X: Any) -> np.ndarray:
        """Return the inputs that `network_` gets for the rows of `X`; `input_names_` names them."""
        check_is_fitted(self)
        table, columns = as_frame(X), self._inputs.columns
        if self._by_name and isinstance(X, pd.DataFrame):
            if missing := [key for key in columns if key not in table]:
                raise ValueError(f"the table lacks the columns {missing}, which it had in training")
            return self._inputs(table)
        validate_data(self, table, reset=False, skip_check_array=True)
        return self._inputs(table.set_axis(columns, axis=1))

    def _outputs(self, X: Any) -> np.ndarray:
        inputs = self.encode(X)
        with no_grad():
            return np.array(self.network_(inputs))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags


def _check_pairing(table: pd.DataFrame, y: pd.DataFrame) -> None:
    for key, column in y.items():
        is_named_alike = isinstance(key, str) and key in list(table)
        if is_named_alike and (categories(table[key]) == categories(column)).all():
            raise ValueError(f"column {key!r} is the target itself: drop it from X")
    if not table.index.equals(y.index) and set(table.index) == set(y.index):
        warnings.warn(
            "X and y have the same index in different orders, and rows are paired by position. "
            "To pair them by index, pass y.loc[X.index]; if they are right, pass y.to_numpy().",
            stacklevel=3,
        )


def _size(network: nn.BPNetwork) -> int:
    return sum(p.size for p in network.parameters())


def _target_frame(y: Any) -> pd.DataFrame:
    y = keeping_numbers(y)
    if not isinstance(y, pd.Series | pd.DataFrame | np.ma.MaskedArray):
        y = check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")
    return pd.DataFrame(y)


class BPRegressor(RegressorMixin, _BPEstimator):  # type: ignore[misc]
    """A BP network that predicts one or more numbers from a raw table.

    Settings left at None are chosen from the training rows. docs/tables.md describes them all.

    >>> x = np.linspace(0, 3, 40)[:, None]
    >>> BPRegressor(random_state=0).fit(x, 100 * np.sin(x[:, 0])).predict([[1.0]]).round()
    array([84.])
    """

    _solvers = (*_BPEstimator._solvers, "lm")

    def _read_targets(self, y: pd.DataFrame) -> Quantities:
        return Quantities(y)

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted targets, in their own units."""
        outputs = self._outputs(X)
        values: np.ndarray = self._targets.decode(outputs)
        return values[:, 0] if self._is_flat else values


class BPClassifier(ClassifierMixin, _BPEstimator):  # type: ignore[misc]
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
        momentum: float = 0.9,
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

    def _read_targets(self, y: pd.DataFrame) -> Classes:
        return Classes(y, self.class_weight)

    @property
    def classes_(self) -> Any:
        """The sorted labels; for several targets, a list with those of each."""
        return _single(self._targets.classes)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability; for several targets, a list with those of each."""
        outputs = self._outputs(X)
        return _single(self._targets.probabilities(outputs))

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest labels."""
        outputs = self._outputs(X)
        codes = [p.argmax(axis=1) for p in self._targets.probabilities(outputs)]
        labels: np.ndarray = self._targets.decode(np.column_stack(codes))
        return labels if len(codes) > 1 else labels[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose labels are all right, whatever their case and spaces."""
        frames = _target_frame(y), _target_frame(self.predict(X))
        true, predicted = (
            np.column_stack([categories(column) for _, column in frame.items()]) for frame in frames
        )
        if true.shape != predicted.shape:
            raise ValueError(f"y has shape {true.shape}, but the predictions {predicted.shape}")
        refuse_missing_labels(true)
        is_right = (true == predicted) | np.equal(
            *(f.to_numpy(object) for f in frames)
        )  # True is 1
        return float(np.average(is_right.all(axis=1), weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _single(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items
