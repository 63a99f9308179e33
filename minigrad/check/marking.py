"""Says why hand-derived gradients are wrong: finds the slips whose replay gives those numbers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.check.answers import Answer, rounding
from minigrad.check.comparison import TOLERANCE, random_direction
from minigrad.check.forward import Unrecorded
from minigrad.check.replay import Candidate, Replay
from minigrad.check.report import Slip
from minigrad.check.slips import UPDATED, Change
from minigrad.check.subject import moved
from minigrad.rules.arithmetic import add, subtract

MOST_WORK = 500_000  # about one for each share of a single number; a second or so
_DOUBT = 2.5  # digits of agreement, beyond those that trying many slips would find by chance
_NUDGE = 1e-4
Slips = Sequence[Candidate]
Fit = tuple[Slips, float]  # with their rate


class _Effect(NamedTuple):
    """A slip, with a bit for each number that it cannot change, and for each that stays wrong."""

    slip: Candidate
    beyond: int
    wrong: int


class _Point:
    """The student's numbers at one point, beside the replay there."""

    def __init__(self, answer: Answer, handed_in: Any) -> None:
        self.replay = Replay(answer.forward, answer.claims(), answer.subject.inputs)
        self.numbers = answer.numbers()
        self.candidates = {slip.key: slip for slip in self.replay.candidates()}
        largest = np.max(np.nan_to_num(abs(self.replay.right), posinf=0), initial=1e-280)
        self.rounding = rounding(self.numbers, handed_in)
        self.slack = TOLERANCE * abs(self.numbers) + 1e-13 * largest + self.rounding
        self.wrong = self.misfits(self.replay.right)

    @property
    def is_spent(self) -> bool:
        return self.replay.work > MOST_WORK

    def misfits(self, numbers: Any, rate: float = 0) -> Any:
        """A rate that is solved from rounded numbers may cost their last digit."""
        return ~(abs(numbers - self.numbers) <= self.slack * (2 if rate else 1))

    def fit(self, slips: Slips) -> float | None:
        """Return the learning rate with which `slips` give the student's numbers, or None."""
        kinds, rate = {slip.kind for slip in slips}, 0.0
        numbers = self.replay(slips, rate)
        for _ in range(8 if UPDATED in kinds else 0):  # Gauss-Newton
            slopes = (self.replay(slips, rate + _NUDGE) - numbers) / _NUDGE / self.slack
            gap = (self.numbers - numbers) / self.slack
            step = float(slopes @ gap / (slopes @ slopes))
            if not np.isfinite(step) or self.misfits(numbers)[slopes == 0].any():
                return None
            numbers = self.replay(slips, rate := rate + step)
            if abs(step * slopes).max() < max(0.1, abs(gap).max() / 20):
                break
        is_descent = rate >= 0 or "sign" in kinds
        return rate if is_descent and not self.misfits(numbers, rate).any() else None

    def singles(self, effects: dict[Any, _Effect]) -> Iterator[Slips]:
        """Yield the slips that may fit alone, and note each different effect."""
        right = self.replay.right
        for slip in self.candidates.values():
            if self.is_spent:
                return
            numbers = self.replay([slip], 0.5)
            if (reach := numbers != right).any():
                reach |= right == 0  # another slip may open the way there
                wrong = self.misfits(numbers) & ~(reach & (slip.kind == UPDATED))
                key = slip.kind, hash(numbers.astype(np.float32).tobytes())
                effects.setdefault(key, _Effect(slip, _bits(~reach), _bits(wrong)))
                if not wrong.any():
                    yield [slip]

    def pairs(self, effects: dict[Any, _Effect]) -> Iterator[Slips]:
        """Yield the pairs in which each slip can change all that the other leaves wrong."""
        # First those that leave little wrong, and those that a whole line or layer makes.
        ranked = sorted(effects.values(), key=lambda x: (x.wrong.bit_count(), -len(x.slip.changes)))
        for k, a in enumerate(ranked):
            self.replay.work += len(ranked) // 20
            for b in ranked[k + 1 :]:
                if self.is_spent:
                    return
                if not a.wrong & b.beyond and not b.wrong & a.beyond:
                    yield a.slip, b.slip


def mark(answer: Answer) -> tuple[list[Slip], list[str]]:
    """Return the slips that explain `answer`, and the lines that say so."""
    try:
        points = _points(answer)
    except Unrecorded as error:
        return [], [f"no slip was looked for: {error}"]
    given, last = points[0], points[-1]
    is_wrong = any(point.wrong.any() for point in points)
    if not is_wrong and given.rounding.any() and _digits(given.numbers, given.slack).max() > 1:
        return [], ["your numbers are right to the digits given, but the check needs 7"]
    is_usable = is_wrong and last.numbers.any() and np.isfinite(last.numbers).all()
    if not (found := _search(points) if is_usable else []):
        if last.is_spent:
            return [], [
                "no slip was found, but the search was cut short: try fewer samples or units"
            ]
        return [], ["no known slip, alone or with another, is proved by your numbers"]
    distinct: dict[Any, Fit] = {}
    for slips, rate in found:
        distinct.setdefault(frozenset((slip.kind, slip.line) for slip in slips), (slips, rate))
    first, *others = (
        [_worded(last.replay, slip.changes, slip.line, rate) for slip in slips]
        for slips, rate in [*distinct.values()][:3]
    )
    lines = [_said("your numbers are what one gets", first)]
    return first, lines + [_said("or, with the same numbers,", slips) for slips in others]


def mark_shapes(answer: Answer) -> tuple[list[Slip], list[str]]:
    """Explain gradients of the wrong shape, if nothing else is wrong with any."""
    claims = answer.inputs | {leaf: claim for leaf, (_, claim) in answer.misshapen.items()}
    try:
        replay = Replay(answer.forward, claims, answer.subject.inputs)
    except Unrecorded:
        return [], []
    found = defaultdict[str, list[Change]](list)
    for (step, span), claim in zip(replay.spans.items(), claims.values(), strict=True):
        right, name = replay.right[span].reshape(step.shape), replay.places.name(step)
        if _same(claim.reshape(right.shape) if step.node in answer.inputs else claim, right):
            continue
        if step.node in answer.inputs or not step.users or not claim.any():
            return [], []
        user = step.users[0]
        sign = -1 if user.op is subtract and user.parents[1] is step else 1
        if _same(claim, right.T):
            kind, text = "transpose", f"transposing the gradient of {name} at {{}}"
        elif user.op in (add, subtract) and _same(claim, sign * replay.grads[user]):
            kind, text = "batch sum", f"leaving out the sum over the batch for {name} at {{}}"
        else:
            return [], []
        found[kind].append(Change(user, 0, kind, 0, text, np.positive))
    slips = [_worded(replay, x, replay.places.line(x[0].step), 0) for x in found.values()]
    return slips, [_said("your numbers are what one gets", slips)]


def _points(answer: Answer) -> list[_Point]:
    """Also ask at a point with no zeros and no ties, unless the answer is a list of constants."""
    rng, subject, numbers = np.random.default_rng(0), answer.subject, answer.numbers()
    ops = answer.forward.ops()
    for size in 0.2, 0.01:  # a branch in the forward pass may go another way
        shifts = {x: size * random_direction(x, rng) for x in answer.inputs or subject.inputs}
        with moved(shifts):
            try:
                other = Answer(subject, answer.against)
                if np.array_equal(other.numbers(), numbers):
                    break
                if not np.isfinite(other.numbers()).all() or other.forward.ops() != ops:
                    continue
            except Exception:  # the student's code need not work there
                continue
            handed_in = np.concatenate([other.numbers(), numbers])
            elsewhere = _Point(other, handed_in)
        return [_Point(answer, handed_in), elsewhere]
    return [_Point(answer, numbers)]


def _search(points: Sequence[_Point]) -> list[Fit]:
    """Return each single slip that fits at every point, or else each pair; likeliest first."""
    last, effects = points[-1], dict[Any, _Effect]()
    order = {slip: k for k, slip in enumerate(last.candidates.values())}
    found: list[Fit] = []
    for tries in last.singles, last.pairs:
        for slips in tries(effects):
            slips = sorted(slips, key=order.__getitem__)
            chance = len(slips) * np.log10(len(order))
            if (rate := last.fit(slips)) is not None and _is_proved(points, slips, rate, chance):
                found.append((slips, rate))
        if found:
            break
    return sorted(found, key=lambda x: max(map(order.__getitem__, x[0])))


def _is_proved(points: Sequence[_Point], slips: Slips, rate: float, chance: float) -> bool:
    """Tell whether the slips give every number, and more digits than luck and a free rate could."""
    values, slacks = [], []
    for point in points:
        own = [point.candidates[slip.key] for slip in slips if slip.key in point.candidates]
        if len(own) < len(slips) or point.misfits(point.replay(own, rate), rate).any():
            return False
        # A 0 that stays 0 at another point says as much as the number that belongs there.
        for_zeros = point.replay.right * (len(points) > 1)
        values.append(np.where(point.numbers == 0, for_zeros, point.numbers)[point.wrong])
        slacks.append(point.slack[point.wrong])
    digits = np.sort(_digits(np.concatenate(values), np.concatenate(slacks)))[::-1]
    return bool(digits[1 if rate else 0 :].sum() > chance + _DOUBT)


def _digits(values: Any, slack: Any) -> Any:
    """Count the significant digits of each different number, up to those that are compared."""
    sizes, first = np.unique(abs(values), return_index=True)
    return np.log10(np.clip(sizes / slack[first], 1, 1 / TOLERANCE))


def _bits(mask: Any) -> int:
    return int.from_bytes(np.packbits(mask).tobytes())


def _same(claim: Any, right: Any) -> bool:
    return claim.shape == right.shape and np.allclose(claim, right, TOLERANCE, 1e-13)


def _worded(replay: Replay, changes: Sequence[Change], line: int | None, rate: float) -> Slip:
    kind, text = changes[0].kind, replay.places.sentence(changes, line)
    return Slip(kind, line, f"{text}, with a rate of {abs(rate):.3g}" if kind == UPDATED else text)


def _said(start: str, slips: Sequence[Slip]) -> str:
    return f"{start} by " + "\n  and by ".join(map(str, slips))
