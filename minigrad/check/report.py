"""What `gradcheck` returns or raises."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from minigrad.check.comparison import Comparison

_ROWS = 12  # of the table, for each input


@dataclass(frozen=True)
class Slip:
    """A mistake in hand-derived gradients, and the line of the forward pass where it belongs."""

    kind: str
    line: int | None
    sentence: str

    def __str__(self) -> str:
        return self.sentence


class GradientError(AssertionError):
    """A derivative disagrees with finite differences. `slips` says why, where that is proved."""

    __module__ = "minigrad"

    def __init__(self, *message: object, slips: Sequence[Slip] = ()) -> None:
        super().__init__(*message)
        self.slips = list(slips)


@dataclass
class Report:
    """A check that has passed. Printing it says what was checked, and what could not be."""

    order: int
    inputs: list[str] = field(default_factory=list)
    checked: int = 0
    kinks: int = 0
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def __repr__(self) -> str:
        order = f" up to order {self.order}" if self.order > 1 else ""
        head = (
            f"passed: the derivatives{order} for {some(self.inputs) or 'an empty input'} "
            f"match finite differences ({self.checked} checked)"
        )
        return "\n".join([head, *(f"  {note}" for note in self.notes)])


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def failure(
    comparisons: Sequence[Comparison], what: str, output: Callable[[int], str], source: str
) -> GradientError:
    """Return the error with a table of the wrong entries, and a hint where one fits."""
    table, right = [("entry", source, "finite differences")], []
    hinted: dict[str, list[str]] = {}
    for c in comparisons:
        claimed, wrong = c.claimed, np.argwhere(c.wrong)
        for row, k in wrong[:_ROWS]:
            label = f"{output(k)} by {c.label(row)}" if output(k) else c.label(row)
            slope = f"{c.numeric.value[row, k]:.8g}"
            if c.numeric.is_kink[row, k]:
                slope += f" ± {c.numeric.error[row, k]:.3g}, at a kink"
            table.append((label, f"{claimed[row, k]:.8g}", slope))
        if len(wrong) > _ROWS:
            table.append((f"… {len(wrong) - _ROWS} more in {c.name}", "", ""))
        if not len(wrong):
            right.append(c.name)
        elif hint := c.hint():
            hinted.setdefault(hint, []).append(c.name)
    count, total = sum(c.wrong.sum() for c in comparisons), sum(c.wrong.size for c in comparisons)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = [f"  {a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}".rstrip() for a, b, c in table]
    hints = [f"hint for {some(names)}: {hint}" for hint, names in hinted.items()]
    right = [f"right: {some(right)}"] if right else []
    return GradientError("\n".join([f"{count} of {total} {what} are wrong", *rows, *hints, *right]))
