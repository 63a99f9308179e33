"""From encoded rows to a network: a blend that held-out rows choose, or one textbook network."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from minigrad import nn, optim
from minigrad.engine.recording import no_grad
from minigrad.estimators import committee, penalty, settings, solvers
from minigrad.estimators.features import Features
from minigrad.estimators.folds import FOLDS, Folds
from minigrad.estimators.intervals import Residuals
from minigrad.estimators.members import blended
from minigrad.estimators.targets import Classes, Quantities
from minigrad.limits import require_room
from minigrad.rules.elementary import tanh
from minigrad.training.history import History
from minigrad.training.samples import Samples

_MOST_FOR_LBFGS = 500_000_000  # rows × weights; above that, mini-batches get further in the time
_ITERATIONS = {"lbfgs": 500, "lm": 200, "adam": 2000, "sgd": 2000}
FEWEST_ROWS = 2 * FOLDS  # for a committee
SHARES, USUAL_SHARE = [k / 10 for k in range(10)], 0.3  # of the smooth networks in a blend
LEAD = 0.05  # in held-out loss, which a textbook network's weaker penalty or other start needs
DOUBT = 50  # rows
RESIDUALS = 200  # held-out ones, which fix a 90% band's coverage to about ±2%


class Learnt(NamedTuple):
    network: nn.BPNetwork
    history: History
    solver: str
    alpha: float
    features: Features | None
    held_out: Samples | None  # rows that a like network has not seen, with its logits for X


@dataclass
class Learner:
    """`model` is the estimator, for its settings. `sources` is as `specimens` takes it."""

    model: Any
    targets: Classes | Quantities
    samples: Samples
    sources: np.ndarray
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.unit = self.samples.mass / len(self.samples)  # of the rows' weights, and of alpha
        if self.samples.weights is not None:
            self.samples = replace(self.samples, weights=self.samples.weights / self.unit)
        (rows, inputs), units = self.samples.X.shape, self.targets.units
        given = self.model.hidden_layer_sizes
        hidden = [max(nn.hidden_sizes(inputs, units))] if given is None else settings.layout(given)
        self.sizes = [inputs, *map(int, hidden), units]
        is_searched = self.model.alpha is None
        require_room(
            f"the arrays that train a network of the sizes {self.sizes}",
            solvers.room(self.sizes, rows, "lbfgs" if is_searched else self.model.solver),
            "choose smaller hidden_layer_sizes, or drop columns",
        )
        if self.model.solver == "lm":
            solvers.check_jacobian(solvers.weights_of(self.sizes), self.samples.y.size)

    @cached_property
    def folds(self) -> Folds:
        return Folds.deal(self.samples, self.sources, self.targets.most_classes, self.rng)

    @cached_property
    def is_tiny(self) -> bool:
        """Tell whether the rows are too few to hold some out, or only copies of so few."""
        seen: dict[bytes, bytes] = {}
        for x, y in zip(self.samples.X, map(np.ndarray.tobytes, self.samples.y), strict=True):
            if seen.setdefault(x.tobytes(), y) != y or len(seen) == FOLDS:
                return len(self.samples) < FOLDS
        return True

    def residuals(self, held: Samples | None) -> Residuals | None:
        if held is None or isinstance(self.targets, Classes):
            return None
        weights = np.ones(len(held)) if held.weights is None else held.weights
        worth = weights.sum() ** 2 / (weights @ weights) / self.folds.repeats  # after Kish
        return Residuals(abs(held.X - held.y) * self.targets.deviation, held.weights, float(worth))

    def learn(self) -> Learnt:
        learnt, given = self._learn(), self.model.alpha
        return learnt._replace(alpha=learnt.alpha * self.unit if given is None else given)

    def _learn(self) -> Learnt:
        model = self.model
        hidden = "tanh" if model.activation is None else settings.activation(model.activation)
        if model.alpha is not None:
            return self._textbook(hidden, model.alpha / self.unit)
        if self.is_tiny:
            return self._textbook(hidden, 1 / 64)
        is_free = model.hidden_layer_sizes is model.activation is None and model.solver == "auto"
        if is_free and len(self.samples) >= FEWEST_ROWS:
            return self._blend()
        choose = partial(penalty.choose, self.targets, self.samples, self.folds, lead=LEAD)
        best = choose(self._network(hidden))
        # From a gentle start under a strong penalty, a network may stay linear for good.
        others = [(_spread(self._network(hidden), self.rng), 0.25)]
        others += [(self._network("relu"), 1.0)] if model.activation is None else []
        for network, first in others:
            if len(self.sizes) > 2 and best.loss > self.targets.small_loss:
                other = choose(network, first)
                best = other if other.loss < (1 - LEAD) * best.loss else best
        return self._textbook(best.members.activations, best.alpha, best)

    def _network(self, hidden: Any) -> nn.BPNetwork:
        network = nn.BPNetwork(self.sizes, hidden, self.targets.activation, self.rng)
        is_deep_tanh = len(self.sizes) > 3 and network.activations[0] is tanh
        return _spread(network, self.rng) if is_deep_tanh else network

    def _blend(self) -> Learnt:
        """Mix the committee, which bends sharply, with textbook networks, which are smooth."""
        model, targets, (X, y, weights) = self.model, self.targets, self.samples.columns
        features = Features.learn(X[self.folds.sample])
        wide = features.padded(X)
        plain = Samples(wide[:, : X.shape[1]], y, weights)
        smooth = penalty.choose(targets, plain, self.folds, self._network("tanh"))
        rate = model.learning_rate or committee.RATE
        batch = min(model.batch_size, len(X)) if model.batch_size else committee.BATCH
        rounds = min(committee.ROUNDS, model.max_iter or committee.ROUNDS)
        try:
            with np.errstate(over="raise", invalid="raise"):
                members, history, logits = committee.train(
                    Samples(wide, y, weights), targets, self.folds, self.rng, rate, batch, rounds
                )
        except FloatingPointError:
            raise ValueError(f"training diverged at learning_rate={rate:g}: lower it") from None
        sharp = Samples(logits, y, weights)[smooth.rows]
        mixes = {x: replace(sharp, X=sharp.X + x * (smooth.logits - sharp.X)) for x in SHARES}
        losses = {x: targets.loss(*mix.columns).item() for x, mix in mixes.items()}
        # The fewer the rows, the more the share leans to the one that usually does best.
        rows = len(sharp) / self.folds.copies
        share = min(SHARES, key=lambda x: losses[x] * (rows + DOUBT * (x - USUAL_SHARE) ** 2))

        # On numbers with little noise, one smooth network gains much by training to the end.
        # With few rows, a very weak penalty shows that too, and held-out rows understate the gain.
        is_short = self.folds.specimens <= penalty.HELD_OUT
        most = targets.small_loss * (10 if is_short and smooth.alpha < 0.005 else 2)
        if isinstance(targets, Quantities) and losses[share] < most:
            inputs, h, units = self.sizes
            self.sizes = self.sizes if smooth.loss < losses[0] else [inputs, 2 * h, h, units]
            alone = self._textbook("tanh", smooth.alpha)
            bar = losses[share] * (2 if is_short else 1)
            if not alone.held_out or targets.loss(*alone.held_out.columns) < bar:
                return alone

        (weight, bias), *later = members.average()
        layers = [(weight[:, : len(features.means)], bias), *later]
        network = blended(layers, smooth.members.average(), share, targets.activation)
        return Learnt(network, history, "adam", smooth.alpha, features, mixes[share])

    def _textbook(self, hidden: Any, alpha: float, search: penalty.Choice | None = None) -> Learnt:
        model, samples, solver = self.model, self.samples, self.model.solver
        if solver == "auto":
            work = len(samples) * solvers.weights_of(self.sizes)
            solver = "lbfgs" if work <= _MOST_FOR_LBFGS else "adam"
        # From fresh weights, these solvers would overfit under a penalty that suited the search.
        curve = search.curve if search and solver in ("lbfgs", "lm") else []
        curve = curve if len(curve) < (model.max_iter or math.inf) else []
        iterations = model.max_iter - len(curve) if model.max_iter else _ITERATIONS[solver]

        def trained(rows: Samples, quarter: int) -> tuple[nn.BPNetwork, History]:
            network = self._network(hidden)
            if search and curve:
                search.members.copy_to(network, quarter)
            return network, self._solve(network, rows, solver, alpha, iterations)

        network, history = trained(samples, 0)
        history.loss = curve + history.loss
        learnt = Learnt(network, history, solver, alpha, None, None)
        if isinstance(self.targets, Classes) or self.is_tiny or history.reason == "interrupted":
            return learnt
        # Only the same training, done without some rows, tells how far off new ones will be.
        parts, logits = self.folds.quarters(RESIDUALS), np.zeros(samples.y.shape)
        for quarter, is_held in enumerate(parts):
            twin, its_history = trained(samples[~is_held], quarter)
            if its_history.reason == "interrupted":
                history.reason = "interrupted"
                return learnt
            with no_grad():
                blocks = samples[is_held].batches(solvers.BLOCK)
                logits[is_held] = np.vstack([twin(block.X).plain() for block in blocks])
        held = Samples(logits, samples.y, samples.weights)[parts.any(axis=0)]
        return learnt._replace(held_out=held)

    def _solve(
        self, network: nn.BPNetwork, samples: Samples, solver: str, alpha: float, iterations: int
    ) -> History:
        model, problem = self.model, solvers.Problem(network, self.targets, samples)
        if solver in ("lbfgs", "lm"):
            solve = solvers.lbfgs if solver == "lbfgs" else solvers.levenberg_marquardt
            return solve(problem, alpha, iterations)
        rate = model.learning_rate
        optimizer = (
            optim.Adam(problem.params, 0.01 if rate is None else rate)
            if solver == "adam"
            else optim.SGD(problem.params, 0.05 if rate is None else rate, model.momentum)
        )
        # Batches of about one size: the rows of a small last one would weigh too much.
        batches = math.ceil(len(samples) / np.clip(len(samples) // 16, 32, 256))
        batch_size = model.batch_size or math.ceil(len(samples) / batches)
        return solvers.descend(problem, alpha, iterations, optimizer, batch_size, self.rng)


def _spread(network: nn.BPNetwork, rng: np.random.Generator) -> nn.BPNetwork:
    """Spread the first layer's steep parts over the inputs' range, after Nguyen and Widrow."""
    weight, bias = network.parameters()[:2]
    units, inputs = weight.shape
    reach = 0.7 * units ** (1 / inputs)
    weight.data *= reach / 1.7 / np.linalg.norm(weight.data, axis=1, keepdims=True)  # inputs: ±1.7
    bias.data = rng.uniform(-reach, reach, units)
    return network
