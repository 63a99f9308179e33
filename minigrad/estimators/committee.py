"""Eight small ReLU networks, each of which is stopped on its own eighth of the rows."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from minigrad import nn, optim
from minigrad.compiler.choice import has_llvm
from minigrad.compiler.compile import Compiled, ignore
from minigrad.engine.recording import Recording, no_grad
from minigrad.estimators.folds import FOLDS, Folds
from minigrad.estimators.members import Members
from minigrad.estimators.solvers import BLOCK
from minigrad.estimators.targets import Classes, Quantities
from minigrad.training.history import History
from minigrad.training.samples import Samples

WIDTH, BATCH = 32, 32
RATE, DECAY = 0.02, 0.2
EPOCHS, FEWEST_STEPS = 8, 200
ROUNDS = 16  # after each, the held-out losses are measured, and the rate changes


class Committee(Members):
    """Each member learns a scale for each input, quickly, and so finds those that matter."""

    def __init__(self, inputs: int, units: int, rng: np.random.Generator) -> None:
        sizes = [inputs, WIDTH, WIDTH, units]
        super().__init__([nn.BPNetwork(sizes, "relu", "linear", rng) for _ in range(FOLDS)])
        for weight, variance in zip(self.weights, (1, 1, 0.01), strict=True):
            bound = math.sqrt(3 * variance / weight.shape[-1])
            weight.data = rng.uniform(-bound, bound, weight.shape).astype(np.float32)
        self.scales = nn.Parameter(np.full((FOLDS, 1, inputs), 0.3, np.float32))

    def layers(self) -> list[tuple[Any, Any]]:
        (weight, bias), *others = super().layers()
        return [(weight * self.scales, bias), *others]


def train(
    samples: Samples,
    targets: Classes | Quantities,
    folds: Folds,
    rng: np.random.Generator,
    rate: float,
    batch: int,
    rounds: int,
) -> tuple[Committee, History, np.ndarray]:
    """Return the committee, its history, and each row's logits by the member that held it out."""
    committee = Committee(samples.X.shape[1], targets.units, rng)
    if isinstance(targets, Classes):  # or the members would overfit before they found it
        committee.biases[-1].data += targets.usual_logits(samples.y)[:, None]
    groups: list[dict[str, Any]] = [
        {"params": committee.weights},
        {"params": committee.biases, "weight_decay": 0},
        {"params": [committee.scales]},
    ]
    optimizer = optim.AdamW(groups, betas=(0.9, 0.95), weight_decay=DECAY)
    compiled = _compiled_step(samples.X.shape[1], targets.units, batch)
    specimens = len(samples) / (folds.copies * folds.growth)
    steps = math.ceil((FEWEST_STEPS + EPOCHS * specimens / batch) / ROUNDS)
    draws = [_draws(np.flatnonzero(folds.numbers != k), steps * batch, rng) for k in range(FOLDS)]
    history = History(unit="round", reason="epochs")
    held_out = _HeldOut(samples, targets, folds.numbers)
    for k in range(rounds):
        share = min((k + 1) / 2, (rounds - k) / max(rounds - 2, 1), 1)  # up, and slowly down
        for group, factor in zip(optimizer.param_groups, (1, 1, 5), strict=True):
            group["lr"] = rate * share * factor
        total = 0.0
        with Recording(True):
            for rows in np.stack([next(draw).reshape(steps, batch) for draw in draws], 1):
                weights = None if samples.weights is None else samples.weights[rows.ravel()]
                # The first step gives the optimizer's state its form.
                run = compiled if optimizer.state[0] else _step
                total += run(
                    committee, optimizer, targets, samples.X[rows], samples.y[rows.ravel()], weights
                )
        history.loss.append(float(total) / steps)
        history.val_loss.append(held_out.measure(committee))
    for p, best in zip(committee.parameters(), held_out.params, strict=True):
        p.data = best
    return committee, history, held_out.logits


def _step(committee: Committee, optimizer: Any, targets: Any, X: Any, y: Any, weights: Any) -> Any:
    optimizer.zero_grad()
    loss = targets.loss(committee(X).reshape(-1, targets.units), y, weights)
    loss.backward()
    optimizer.step()
    return loss.plain()


@lru_cache(16)
def _compiled_step(*sizes: int) -> Compiled:
    """Fits of one size, as in cross-validation, share a trace."""
    return Compiled(_step, "best" if has_llvm() else "numpy", report=ignore)


def _draws(rows: np.ndarray, count: int, rng: np.random.Generator) -> Any:
    """Yield `count` rows at a time, going through them in ever new orders."""
    left = rows[:0]
    while True:
        more = np.tile(rows, (max(0, math.ceil((count - len(left)) / len(rows))), 1))
        drawn, left = np.split(np.append(left, rng.permuted(more, axis=1)), [count])
        yield drawn


class _HeldOut:
    """Keeps each member as it was when it did best on the rows that it does not learn from."""

    def __init__(self, samples: Samples, targets: Classes | Quantities, folds: np.ndarray) -> None:
        self.samples, self.targets = samples, targets
        self.rows = [np.flatnonzero(folds == k) for k in range(FOLDS)]
        self.evened = np.stack([np.resize(rows, max(map(len, self.rows))) for rows in self.rows])
        self.losses, self.logits = np.full(FOLDS, np.inf), np.zeros((len(samples), targets.units))
        self.params: list[np.ndarray] = []
        self.mean = math.inf

    def measure(self, committee: Committee) -> float:
        samples, params = self.samples, [p.plain() for p in committee.parameters()]
        blocks = np.array_split(self.evened, self.evened.size // BLOCK + 1, axis=1)
        with no_grad():
            logits = np.hstack([committee(samples.X[block]).plain() for block in blocks])
        self.params, losses = self.params or [p.copy() for p in params], []
        for k, rows in enumerate(self.rows):
            own, weights = logits[k, : len(rows)], samples.weights
            loss = self.targets.loss(
                own, samples.y[rows], weights if weights is None else weights[rows]
            )
            losses.append(loss.item())
            if losses[k] < self.losses[k]:
                self.losses[k] = losses[k]
                for best, now in zip(self.params, params, strict=True):
                    best[k] = now[k]
        # Each member's own best round would flatter it, most of all with few rows.
        if (mean := float(np.mean(losses))) < self.mean:
            self.mean = mean
            for rows, own in zip(self.rows, logits, strict=True):
                self.logits[rows] = own[: len(rows)]
        return mean
