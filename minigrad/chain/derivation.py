"""Equations laid out as text and as LaTeX."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from minigrad.chain.latex import LINE, Latex, broken, width
from minigrad.chain.notation import Text
from minigrad.chain.terms import Term

_WIDEST = 64  # characters; a longer line does not push the remarks of the others aside


class Line(NamedTuple):
    left: Term | None  # None goes on from the line above
    sides: Sequence[Term]
    remarks: Sequence[str] = ()


class Derivation:
    """Prints as text, and is typeset in notebooks. `.value` is the gradient that it arrives at."""

    def __init__(
        self, value: Any, blocks: Sequence[Sequence[Line]], notes: Sequence[str], digits: int
    ) -> None:
        self.value, self._digits = value, digits
        self._blocks, self._notes = [block for block in blocks if block], notes

    def __str__(self) -> str:
        return "\n\n".join([*map(self._paragraph, self._blocks), *self._notes])

    __repr__ = __str__

    def _paragraph(self, block: Sequence[Line]) -> str:
        text, left, rows = Text(self._digits), "", []
        lefts = [line.left for line in block if line.left]
        indent = 0 if any(x.shape for x in lefts) else max(len(text(x)) for x in lefts)
        for line in block:
            left = text(line.left).ljust(indent) if line.left else " " * len(left)
            right = _equal(text, line.sides).replace("\n", "\n" + " " * (len(left) + 3))
            rows.append([f"{left} = {right}" if right else left, *line.remarks])
        columns = zip(*(row for row in rows if row[1:]), strict=True)
        widths = [max(len(x) * (len(x) <= _WIDEST) for x in column) for column in columns] or [0]
        return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def to_latex(self) -> str:
        """Return an `aligned` environment, for math mode with the amsmath package."""
        latex, paragraphs = Latex(self._digits), []
        lefts = [latex(line.left) for block in self._blocks for line in block if line.left]
        latex.room = room = max(LINE - max(map(width, lefts), default=0), LINE / 3)
        for block in self._blocks:
            lines = []
            for left, sides, remarks in block:
                right = "= " * bool(sides) + _equal(latex, sides)
                if remarks:
                    right += r" \qquad " + latex.words(", ".join(remarks))
                is_matrix = any(side.kind == "matrix" for side in sides)
                right = right if is_matrix else broken(right, room)
                lines.append(f"{latex(left) if left else ''} &{right}")
            paragraphs.append(" \\\\\n".join(lines))
        for note in self._notes:
            lines = textwrap.wrap(note, int(room / 5.5))
            paragraphs.append(" \\\\\n".join(f"& {latex.words(line)}" for line in lines))
        return "\\begin{aligned}\n" + " \\\\[2ex]\n".join(paragraphs) + "\n\\end{aligned}"

    def to_markdown(self) -> str:
        """Return display math, as Jupyter and GitHub typeset it."""
        return f"$$\n{self.to_latex()}\n$$"

    _repr_markdown_ = _repr_latex_ = to_markdown


def _equal(notation: Text, sides: Sequence[Term]) -> str:
    return " = ".join(dict.fromkeys(map(notation, sides)))
