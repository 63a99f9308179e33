"""Chooses a textbook network's weight penalty by the loss on rows that are held out."""

from typing import NamedTuple

import numpy as np

from minigrad import nn
from minigrad.engine.recording import no_grad
from minigrad.estimators.folds import Folds
from minigrad.estimators.members import Members
from minigrad.estimators.solvers import Problem, lbfgs
from minigrad.estimators.targets import Classes, Quantities
from minigrad.training.samples import Samples

HELD_OUT = 400  # specimens
FACTOR, WEAKEST, STRONGEST = 4.0, 1e-4, 1e3
ITERATIONS = 100
TIE = 0.01  # losses this close count as equal


class Choice(NamedTuple):
    loss: float
    alpha: float
    members: Members  # one for each quarter that was held out
    rows: np.ndarray  # of those quarters
    logits: np.ndarray  # for those rows
    vector: np.ndarray  # the members' weights
    curve: list[float]  # their penalised loss by iteration, through all penalties that led here


def choose(
    targets: Classes | Quantities,
    samples: Samples,
    folds: Folds,
    network: nn.BPNetwork,
    at: float = 1.0,
    lead: float = TIE,
) -> Choice:
    """Starting `at` one penalty, try weaker ones, or else stronger, until the loss gets worse.

    A weaker one needs the `lead`: the short training here hides some of its overfitting.
    """
    is_held, sample = folds.quarters(HELD_OUT)[:, folds.sample], samples[folds.sample]
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    members = Members([network] * len(is_held))
    problem = Problem(
        members, targets, Samples(sample.X.astype(np.float32), sample.y, (weights * ~is_held).T)
    )
    holders, rows = np.nonzero(is_held)

    def attempt(alpha: float, start: np.ndarray, curve: list[float]) -> Choice:
        problem.assign(start)
        # The summed loss grows with the copies, and so must the penalty.
        curve = curve + lbfgs(problem, alpha * folds.copies, ITERATIONS, gain=TIE).loss
        with no_grad():
            logits = np.hstack([members(X).plain() for X, *_ in problem.blocks])[holders, rows]
        loss = targets.loss(logits, sample.y[rows], weights[rows]).item()
        return Choice(loss, alpha, members, folds.sample[rows], logits, problem.vector(), curve)

    best = first = attempt(at, fresh := problem.vector(), [])
    for factor, margin in (1 / FACTOR, lead), (FACTOR, TIE):
        last, ties = first, 0
        while WEAKEST <= last.alpha * factor <= STRONGEST and ties < 3:
            # A penalty may have silenced some units. At exactly 0, nothing would wake them.
            last = attempt(last.alpha * factor, last.vector + 0.1 * fresh, last.curve)
            has_learnt = best.logits.std(axis=0).max() >= 0.3
            if last.loss > (1 + TIE) * best.loss and (has_learnt or factor > 1):
                break
            best, ties = (last, 0) if last.loss < (1 - margin) * best.loss else (best, ties + 1)
        if best is not first:
            break
    problem.assign(best.vector)
    return best._replace(alpha=best.alpha * folds.copies * folds.growth)
