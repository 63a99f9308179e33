"""Ways to minimise the summed loss plus alpha/2 times the sum of squared weights."""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.optimize import least_squares, minimize

from minigrad import optim
from minigrad.engine.jacobians import jacobian
from minigrad.engine.recording import Recording
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import enter
from minigrad.estimators.members import Members
from minigrad.estimators.targets import Classes, Quantities
from minigrad.training.fit import fit
from minigrad.training.history import History
from minigrad.training.samples import Samples

BLOCK = 4096  # rows at a time: memory stays small, and within the processor's cache
LARGEST_JACOBIAN = 100_000_000  # entries


def weights_of(sizes: list[int]) -> int:
    return sum((n + 1) * m for n, m in pairwise(sizes))


def room(sizes: list[int], rows: int, solver: str) -> int:
    """Return about how many numbers the solver holds at once for a network of these sizes."""
    copies = 40 if solver == "lbfgs" else 10  # L-BFGS remembers ten steps and their gradients
    return copies * weights_of(sizes) + 4 * min(rows, BLOCK) * sum(sizes[1:])


def flatten(arrays: Any) -> np.ndarray:
    return np.concatenate(list(arrays), axis=None, dtype=np.float64)


@dataclass
class Problem:
    """A network and the rows that it is to fit, or `Members` and rows with a weight for each."""

    network: Any
    targets: Classes | Quantities
    samples: Samples

    def __post_init__(self) -> None:
        self.params = self.network.parameters()
        ends = accumulate((p.size for p in self.params), initial=0)
        self.spans = list(zip(self.params, pairwise(ends), strict=True))
        is_stacked = isinstance(self.network, Members)
        self.logits = self.network if is_stacked else self.network.logits
        weights = self.network.weights if is_stacked else self.params[::2]
        self.is_weight = flatten(np.full(p.shape, p in set(weights)) for p in self.params)
        self.mass, self.blocks = self.samples.mass, []
        for part in self.samples.batches(BLOCK):
            y = np.tile(part.y, (part.weights.shape[1], 1)) if is_stacked else part.y
            weights = None if part.weights is None else part.weights.T.ravel()
            self.blocks.append((Tensor(part.X), y, weights, part.mass / self.mass))

    def vector(self) -> np.ndarray:
        return flatten(p.plain() for p in self.params)

    def unflatten(self, vector: Any) -> list[Any]:
        return [vector[a:b].reshape(p.shape) for p, (a, b) in self.spans]

    def assign(self, vector: np.ndarray) -> None:
        parts = self.unflatten(enter(vector, self.samples.X.dtype))
        for p, value in zip(self.params, parts, strict=True):
            p.as_leaf("train").assign(value)

    def objective(self, vector: np.ndarray, alpha: float) -> tuple[float, np.ndarray]:
        self.assign(vector)
        decay = alpha / self.mass * self.is_weight * vector
        total = decay @ vector / 2
        with Recording(True):
            for X, y, weights, share in self.blocks:
                loss = self.targets.loss(self.logits(X).reshape(len(y), -1), y, weights) * share
                loss.backward()
                total += loss.item()
        return total, flatten(p.node.grad for p in self.params) + decay


def lbfgs(problem: Problem, alpha: float, iterations: int, gain: float = 0.002) -> History:
    """Stop when ten iterations have lowered the objective by less than the fraction `gain`."""
    history = History(unit="iteration")

    def record(intermediate_result: Any) -> None:
        history.loss.append(loss := float(intermediate_result.fun))
        if history.epochs >= 20 and loss > (1 - gain) * history.loss[-11]:
            raise StopIteration

    options = {"maxiter": iterations, "maxfun": 20 * iterations, "ftol": 1e-12, "gtol": 1e-8}
    result = minimize(
        problem.objective,
        problem.vector(),
        (alpha,),
        "L-BFGS-B",
        True,
        callback=record,
        options=options,
    )
    problem.assign(result.x)
    history.loss = history.loss or [float(result.fun)]
    history.reason = "epochs" if result.status == 1 else "converged"
    return history


def check_jacobian(weights: int, residuals: int) -> None:
    if (residuals + weights) * weights > LARGEST_JACOBIAN:
        raise ValueError(
            f'solver="lm" would need a Jacobian of {residuals} × {weights} entries, and '
            f'the limit is {LARGEST_JACOBIAN:,}: use solver="lbfgs"'
        )


def levenberg_marquardt(problem: Problem, alpha: float, iterations: int) -> History:
    (X, y, weights), start = problem.samples.columns, problem.vector()
    roots = 1 if weights is None else np.sqrt(weights)[:, None]
    root_of_decay, history = math.sqrt(alpha) * problem.is_weight, History(unit="iteration")

    def errors(vector: Any) -> Any:
        x, parts = X, problem.unflatten(vector)
        for weight, bias, f in zip(
            parts[::2], parts[1::2], problem.network.activations, strict=True
        ):
            x = f(x @ weight.T + bias)
        return ((x - y) * roots).ravel()

    def residuals(vector: np.ndarray) -> np.ndarray:
        return np.concatenate([errors(vector), root_of_decay * vector])

    def slopes(vector: np.ndarray) -> np.ndarray:
        history.loss.append(float(np.sum(residuals(vector) ** 2)) / (2 * problem.mass))
        return np.vstack([jacobian(errors)(vector), np.diag(root_of_decay)])

    result = least_squares(
        residuals, start, slopes, method="lm", x_scale=1.0, max_nfev=iterations + 1
    )
    problem.assign(result.x)
    history.reason = "converged" if result.status > 0 else "epochs"
    return history


def descend(
    problem: Problem,
    alpha: float,
    epochs: int,
    optimizer: optim.Optimizer,
    batch_size: int,
    rng: np.random.Generator,
) -> History:
    """Train on mini-batches. Halve the rate whenever the loss stalls, and stop the sixth time."""
    samples, weights = problem.samples, [p for p in problem.params if p.ndim == 2]
    patience = max(2, math.ceil(200 / math.ceil(len(samples) / batch_size)))  # about 200 steps
    stalls = [0]

    def loss(logits: Any, y: Any, sample_weight: Any = None) -> Any:
        penalty = sum((w * w).sum() for w in weights) * (alpha / 2 / problem.mass)
        return problem.targets.loss(logits, y, sample_weight) + penalty

    def adapt(epoch: int, history: History) -> bool:
        recent, before = history.loss[-patience:], history.loss[-2 * patience : -patience]
        if epoch >= stalls[-1] + 2 * patience and np.mean(recent) > 0.998 * np.mean(before):
            stalls.append(epoch)
            optimizer.lr /= 2
        return len(stalls) > 6

    history = fit(
        problem.network,
        samples.X,
        samples.y,
        loss=loss,
        optimizer=optimizer,
        epochs=epochs,
        batch_size=batch_size,
        rng=rng,
        sample_weight=samples.weights,
        callback=adapt,
        progress=False,
    )
    history.reason = "converged" if history.reason == "callback" else history.reason
    return history
