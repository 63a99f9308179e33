"""Checks the engine's derivatives, or a user's hand-derived ones, against finite differences."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from minigrad.check.answers import Answer
from minigrad.check.comparison import (
    DIRECTIONS,
    ENTRIES,
    WHOLE,
    Comparison,
    compare,
    random_direction,
    subscript,
)
from minigrad.check.differences import noise, slopes
from minigrad.check.marking import mark, mark_shapes
from minigrad.check.report import GradientError, Report, failure, some
from minigrad.check.subject import Subject, line, moved
from minigrad.core.arrays import plain
from minigrad.engine.leaf import Leaf
from minigrad.engine.recording import Recording

Function = Callable[..., Any]
_FEW = 3
_MOST_DOUBTS = 32


def gradcheck(f: Function, *args: Any, order: int = 1, against: Function | None = None) -> Report:
    """Compare the derivatives of `f` at `args` with finite differences, up to `order`.

    Returns a report, or raises GradientError. `f` or an argument may be a module: then its
    parameters are checked too. `against(*args)` gives hand-derived gradients to check in place
    of the engine's, as a tuple if there are several arguments, or as a dict by name, which may
    also name variables of `f`. The error's `slips` then say what went wrong, and at which line.

    >>> gradcheck(lambda x: np.sum(x**2), np.array([1.0, 2.0]), against=lambda x: 2 * x)
    passed: the derivatives for x match finite differences (2 checked)
    """
    if not isinstance(order, int) or order < 1 or (against and order > 1):
        raise ValueError(f"order must be a whole number from 1, and 1 with against=, not {order!r}")
    subject, report = Subject(f, args, on_tensors=against is None), Report(order)
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"), Recording(against is None):
        for leaf in [] if subject.inputs else list(subject.whole_numbers):
            subject.vary(leaf)
        if against:
            for leaf in Answer(subject, against).inputs:
                subject.vary(leaf)
        else:
            subject.find_other_inputs()
        if not subject.inputs:
            raise ValueError("nothing to check: there is no numeric argument and no parameter")
        if subject.whole_numbers:
            report.note(f"held fixed, as whole numbers: {some([*subject.whole_numbers.values()])}")
        with moved(dict.fromkeys(subject.inputs, 0)):
            if against:
                _check_answer(subject, against, report)
                return report
            evaluate: Function = subject.evaluate
            for k in range(1, order + 1):
                evaluate = _bounded(evaluate, rng, report)
                _check(_Trial(subject, evaluate, k, None, rng), report)
                evaluate = partial(_derivatives, subject, evaluate, k, report)
    return report


@dataclass
class _Trial:
    """The derivatives of one order: those of `evaluate`, which gives the order before."""

    subject: Subject
    evaluate: Function
    order: int
    against: Function | None
    rng: np.random.Generator

    def run(self) -> list[Comparison]:
        if not np.array_equal(plain(self.evaluate()), plain(self.evaluate()), equal_nan=True):
            raise ValueError(
                "the function gave two results for the same arguments, so it has no derivative: "
                "fix its randomness, or call .eval() on a module with dropout"
            )
        return compare(self.subject, self.evaluate, self.claims(), self.rng)

    def claims(self) -> dict[Leaf, Any]:
        """Return the Jacobians to check, as matrices."""
        out = self.evaluate()
        if self.against is None:
            rows = [self.subject.pull(out, unit) for unit in np.eye(out.size)]
            return {
                leaf: np.reshape([row[i] for row in rows], (out.size, leaf.value.size))
                for i, leaf in enumerate(self.subject.inputs)
            }
        given = Answer(self.subject, self.against).inputs
        return {leaf: claim.reshape(1, -1) for leaf, claim in given.items()}

    def is_too_fine(self, c: Comparison, row: int, output: int) -> bool:
        """Tell whether the claimed slope changes within the step of its finite difference."""
        way, claimed = c.direction(row), c.claimed[row, output]
        value, error, _, step = (x[row, output] for x in c.numeric)

        def changes_within(distance: float) -> bool:
            sides = []
            for shift in distance, -distance:
                with suppress(ValueError, ArithmeticError), moved({c.leaf: shift * way}):
                    sides.append(c.along_directions(self.claims()[c.leaf])[row, output])
            change = abs(sum(sides) - len(sides) * claimed) / 2
            return bool(change > max(abs(claimed - value) / 10, abs(claimed) / 100))

        # A slope that differs at the very next floats is a special case, unless it makes a jump.
        least = max(np.max(abs(np.spacing(c.leaf.value)[way != 0] / way[way != 0])), 1e-300)
        is_jump = abs(claimed) * least > (abs(value) + error) * step / 100
        return changes_within(step) and (is_jump or not changes_within(least))

    def run_nearby(self, shift: float) -> list[Comparison]:
        """Run it a little to one side, where no kink or tie is likely."""
        shifts = {x: shift * abs(random_direction(x, self.rng)) for x in self.subject.inputs}
        with suppress(ValueError, ArithmeticError), moved(shifts):  # outside the domain
            return self.run()
        return []

    def ties(self) -> Any:
        """Mark the outputs whose slopes do not add up, as a median's where three entries tie."""
        inputs = self.subject.inputs
        moves = [{leaf: random_direction(leaf, self.rng) for leaf in inputs} for _ in range(5)]
        moves.append({leaf: -sum(move[leaf] for move in moves) for leaf in inputs})
        lines = [line(self.evaluate, move) for move in moves]
        eps = self.subject.precision()
        value, error, *_ = np.sum([slopes(f, noise(f, eps), 1, 1) for f in lines], axis=0)
        return abs(value) > 100 * error

    def fail(self, comparisons: list[Comparison], where: str = "") -> Exception:
        wrong = [(c, row, k) for c in comparisons for row, k in np.argwhere(c.wrong)]
        if all(self.is_too_fine(*found) for found in wrong[:_MOST_DOUBTS]):
            c, row, _ = wrong[0]
            return ValueError(
                f"finite differences cannot tell the slope by {c.label(row)}: it changes within "
                "their step. Rescale that input, or check at another point"
            )
        size = comparisons[0].wrong.shape[1]
        name, shape = "value", self.subject.shape
        if self.order == 1 and shape is not None and np.prod(shape) == size:
            name = "out"
        else:  # an entry of a lower derivative, of several outputs, or a random sum of those
            shape = (size,)
        return failure(
            comparisons,
            "derivatives" + f" of order {self.order}" * (self.order > 1) + where,
            lambda k: name + subscript(k, shape) if size > 1 else "",
            "yours" if self.against else "back-propagated",
        )


def _check(trial: _Trial, report: Report) -> None:
    comparisons = trial.run()
    ties = trial.ties() if any(c.wrong.any() for c in comparisons) else False
    for c in comparisons:
        is_kink, is_nan = c.numeric.is_kink, np.isnan(c.claimed)
        # At a kink, a first derivative has a convention to follow, and a higher one is NaN.
        is_excused = np.where(is_nan, (is_kink | ties) & (trial.order > 1), ties & ~is_kink)
        if (c.wrong & ~is_excused).any():
            raise trial.fail(comparisons)
    kinks = [
        c.label(row) for c in comparisons for row, _ in np.argwhere(c.numeric.is_kink | c.wrong)
    ]
    edges = [c.label(row) for c in comparisons for row, _ in np.argwhere(np.isinf(c.numeric.error))]
    nearby: list[Comparison] = []
    for shift in (1e-3, -1e-3) if kinks or edges else ():
        nearby += (side := trial.run_nearby(shift))
        if any(c.wrong.any() for c in side):
            raise trial.fail(side, ", just beside the given point,")

    smooth = [
        c.numeric.error[np.isfinite(c.numeric.error) & ~c.numeric.is_kink]
        for c in comparisons + nearby
    ]
    errors = np.concatenate([[], *smooth])
    largest = max(
        (np.nanmax(abs(c.numeric.value), initial=0) for c in comparisons + nearby), default=0
    )
    if trial.order == 1 and comparisons and not np.any(errors < 0.01 * max(largest, 1)):
        raise ValueError(
            "finite differences can tell nothing at this point: the function is not finite around "
            "it, or its rounding errors are larger than its changes"
        )
    is_drowned = any(  # a small slope beside a huge value
        np.any(~kink & np.isfinite(error) & (error > 1e-3 * np.fmax(abs(value), 1)))
        for value, error, kink, _ in (c.numeric for c in comparisons)
    )
    if is_drowned or np.any(errors > 1e-5 * largest):
        report.note(f"rounding limits the check of order {trial.order} to ±{errors.max():.0e}")
    for labels, what in (kinks, "a kink"), (edges, "no finite slope"):
        if labels:
            places = some(list(dict.fromkeys(labels)))
            report.note(f"{what} at {places}: checked just beside that point instead")
    for c in comparisons:
        if len(c.directions):
            report.note(
                f"{c.name} is large: checked along {DIRECTIONS} random directions "
                f"and at {ENTRIES} of its entries"
            )
    report.inputs = [c.name for c in comparisons]
    report.kinks += len(kinks)
    report.checked += sum(c.wrong.size for c in comparisons)


def _bounded(evaluate: Function, rng: np.random.Generator, report: Report) -> Function:
    """Replace very many outputs by a few random sums of those that are finite."""
    out = plain(evaluate())
    if out.size <= WHOLE:
        return evaluate
    report.note(f"the outputs are many: checked along {DIRECTIONS} random directions among them")
    finite = np.flatnonzero(np.isfinite(out))
    weights = rng.uniform(-1, 1, (DIRECTIONS, len(finite)))
    return lambda: weights @ evaluate()[finite]


def _derivatives(subject: Subject, evaluate: Function, seed: int, report: Report) -> Any:
    """Return the engine's Jacobian of `evaluate` as a vector that it can differentiate again."""
    out = evaluate()
    seeds = np.eye(out.size)
    if out.size > 2 * _FEW:
        report.note(f"higher orders: checked along {_FEW} random directions among the outputs")
        seeds = np.random.default_rng(seed).uniform(0.5, 1.5, (_FEW, out.size))
        seeds *= np.isfinite(out)
    return np.concatenate([[], *(g for row in seeds for g in subject.pull(out, row, True))], None)


def _answer(subject: Subject, against: Function) -> Answer:
    answer = Answer(subject, against)
    for leaf, (name, claim) in answer.misshapen.items():
        slips, lines = mark_shapes(answer)
        head = f"the gradient for {name} has shape {claim.shape}, not {leaf.shape}"
        raise GradientError("\n".join([head, *lines]), slips=slips)
    return answer


def _check_answer(subject: Subject, against: Function, report: Report) -> None:
    """Check hand-derived gradients, and say why they are wrong if they are."""
    if (size := subject.evaluate().size) != 1:
        raise ValueError(f"against= needs a function of one number, not of {size}")
    answer, lines = _answer(subject, against), []
    first_wrong = answer.first_wrong() if answer.named else []
    try:
        if answer.inputs:
            _check(_Trial(subject, subject.evaluate, 1, against, np.random.default_rng(0)), report)
    except GradientError as error:
        lines = [str(error)]
    if lines or first_wrong:
        if answer.named and not first_wrong:
            first_wrong = [f"right, by name: {some([*answer.named])}"]
        slips, reasons = mark(answer)
        raise GradientError("\n".join([*lines, *first_wrong, *reasons]), slips=slips)
    report.inputs += answer.named
    report.checked += sum(claim.size for claim in answer.intermediates.values())
