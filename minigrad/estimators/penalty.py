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


def choose(
    network: nn.BPNetwork, targets: Classes | Quantities, samples: Samples, folds: Folds
) -> Choice:
    """Starting at 1, try weaker penalties, or else stronger ones, until the loss gets worse."""
    is_held, sample = folds.quarters(HELD_OUT)[:, folds.sample], samples[folds.sample]
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    members = Members([network] * len(is_held))
    problem = Problem(
        members, targets, Samples(sample.X.astype(np.float32), sample.y, (weights * ~is_held).T)
    )
    holders, rows = np.nonzero(is_held)

    def attempt(alpha: float, start: np.ndarray) -> tuple[float, float, np.ndarray, np.ndarray]:
        problem.assign(start)
        # The summed loss grows with the copies, and so must the penalty.
        lbfgs(problem, alpha * folds.copies, ITERATIONS, gain=TIE)
        with no_grad():
            logits = np.hstack([members(X).plain() for X, *_ in problem.blocks])[holders, rows]
        loss = targets.loss(logits, sample.y[rows], weights[rows]).item()
        return loss, alpha, problem.vector(), logits

    best = first = attempt(1.0, fresh := problem.vector())
    for factor in 1 / FACTOR, FACTOR:
        (_, alpha, vector, _), ties = first, 0
        while WEAKEST <= alpha * factor <= STRONGEST and ties < 3:
            # A penalty may have silenced some units. At exactly 0, nothing would wake them.
            loss, alpha, vector, _ = found = attempt(alpha * factor, vector + 0.1 * fresh)
            is_silenced = (
                factor < 1 and best[3].std(axis=0).max() < 0.3
            )  # it learnt next to nothing
            if loss > (1 + TIE) * best[0] and not is_silenced:
                break
            best, ties = (found, 0) if loss < (1 - TIE) * best[0] else (best, ties + 1)
        if best is not first:
            break
    loss, alpha, vector, logits = best
    problem.assign(vector)
    return Choice(loss, alpha * folds.copies * folds.growth, members, folds.sample[rows], logits)
