"""Chooses the weight penalty and the network by the loss on rows that are held out."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from minigrad import nn
from minigrad.estimators.solvers import Problem, lbfgs
from minigrad.estimators.specimens import specimens
from minigrad.estimators.targets import Classes, Quantities
from minigrad.training.samples import Samples

MOST_ROWS = 10_000  # a larger table is sampled
FOLDS, HELD_OUT = 4, 400  # folds are added until that many specimens have been held out
FACTOR, WEAKEST, STRONGEST = 4.0, 1e-4, 1e3
FIRST_ALPHAS = 1.0, 0.25, 1.0  # of the plain, the detailed and the wide candidate
TIE = 0.01  # losses this close count as equal
Folds = list[tuple[Samples, Samples]]


class Choice(NamedTuple):
    loss: float
    alpha: float
    network: nn.BPNetwork


def search(
    candidates: Sequence[nn.BPNetwork],
    targets: Classes | Quantities,
    samples: Samples,
    sources: np.ndarray,
    rng: np.random.Generator,
) -> Choice:
    """Find each candidate's best penalty, until one is good enough. Later ones need a lead."""
    best = Choice(np.inf, FACTOR**-3, candidates[0])
    if len(samples) < 2 * FOLDS:
        return best
    order = rng.permutation(len(samples))[:MOST_ROWS]
    order = order[np.argsort(samples.y[order, 0], kind="stable")]  # so each fold gets all kinds
    rows = samples[order]
    # A copy of a held-out row among the training rows would reward learning by heart.
    groups, _ = pd.factorize(specimens(rows.X, sources, targets.most_classes))
    sizes = np.bincount(groups)
    rows.X = rows.X.astype(np.float32)  # faster, and exact enough to compare
    folds = [
        (rows[groups % FOLDS != k], rows[groups % FOLDS == k])
        for k in range(min(FOLDS, -(-HELD_OUT * FOLDS // len(sizes))))
    ]
    copies = float(sizes.mean())  # the summed loss grows with them, and so must the penalty
    for network, alpha in zip(candidates, FIRST_ALPHAS, strict=False):
        if best.loss < targets.small_loss:
            break
        choice = _walk(network, targets, folds, alpha, 1.3 * best.loss, copies)
        best = choice if choice.loss < (1 - 5 * TIE) * best.loss else best
    others_sampled = float(sizes[groups].mean()) - 1  # the whole table has more of a row's copies
    growth = (1 + others_sampled * len(samples) / len(rows)) / (1 + others_sampled)
    return best._replace(alpha=best.alpha * growth)


def spread(network: nn.BPNetwork, rng: np.random.Generator) -> nn.BPNetwork:
    """Spread the first layer's steep parts over the inputs' range, after Nguyen and Widrow."""
    weight, bias = network.parameters()[:2]
    units, inputs = weight.shape
    reach = 0.7 * units ** (1 / inputs)
    weight.data *= reach / 1.7 / np.linalg.norm(weight.data, axis=1, keepdims=True)  # inputs: ±1.7
    bias.data = rng.uniform(-reach, reach, units)
    return network


def _walk(
    start: nn.BPNetwork,
    targets: Classes | Quantities,
    folds: Folds,
    first: float,
    bar: float,
    copies: float,
) -> Choice:
    """If `first` gets below `bar`, try stronger and weaker penalties until the loss gets worse."""
    networks = [copy.deepcopy(start).astype(np.float32) for _ in folds]
    problems = [
        [Problem(network, targets, rows) for rows in fold]
        for network, fold in zip(networks, folds, strict=True)
    ]
    fresh = problems[0][0].vector()

    def attempt(alpha: float, starts: list[np.ndarray]) -> tuple[Choice, list[np.ndarray]]:
        for (train, _), vector in zip(problems, starts, strict=True):
            train.assign(vector)
            lbfgs(train, alpha * copies, iterations=100, gain=TIE)
        loss = float(np.mean([held.objective(held.vector(), 0)[0] for _, held in problems]))
        choice = Choice(loss, alpha * copies, copy.deepcopy(networks[0]).astype(np.float64))
        return choice, [train.vector() for train, _ in problems]

    best, firsts = attempt(first, [fresh] * len(folds))
    for factor in (FACTOR, 1 / FACTOR) if best.loss < bar else ():
        alpha, vectors, ties = first * factor, firsts, 0
        while WEAKEST <= alpha <= STRONGEST and ties < 3:
            # A penalty may have silenced some units. At exactly 0, nothing would wake them.
            choice, vectors = attempt(alpha, [v + 0.1 * fresh for v in vectors])
            if choice.loss > (1 + TIE) * best.loss:
                break
            best, ties = (choice, 0) if choice.loss < (1 - TIE) * best.loss else (best, ties + 1)
            alpha *= factor
    return best
