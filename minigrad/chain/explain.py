"""The chain rule, written out with the user's names and numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.chain.factoring import Link, Route, factor, written
from minigrad.chain.notation import Latex, Text, summary
from minigrad.chain.paths import Paths, Station
from minigrad.chain.terms import ONE, Term, dots, infix, number, partial, series
from minigrad.engine.tensor import Tensor

# A left-hand side, if it differs from the line above; what it equals; and remarks in columns.
Line = tuple[Term | None, Sequence[Term], Sequence[str]]


class Derivation:
    """Prints as text, and is typeset in notebooks. `.value` is the gradient that it arrives at."""

    def __init__(self, value: Any, blocks: Sequence[Sequence[Line]], notes: Sequence[str]) -> None:
        self.value = value
        self._blocks, self._notes = [block for block in blocks if block], notes

    def __str__(self) -> str:
        text, paragraphs = Text(), []
        for block in self._blocks:
            rows = [
                [text(left) if left else "", "= " + _equal(text, sides), *remarks]
                for left, sides, remarks in block
            ]
            widths = [max(len(row[i]) for row in rows) for i in range(len(rows[0]))]
            cells = [map(str.ljust, row, widths) for row in rows]
            paragraphs.append("\n".join(f"{a} {'   '.join(rest)}".rstrip() for a, *rest in cells))
        return "\n\n".join([*paragraphs, *self._notes])

    __repr__ = __str__

    def to_latex(self) -> str:
        """Return an `aligned` environment, for math mode with the amsmath package."""
        latex, paragraphs = Latex(), []
        for block in self._blocks:
            lines = (
                " && ".join(
                    [f"{latex(left) if left else ''} &= {_equal(latex, sides)}"]
                    + [latex.words(remark) for remark in remarks]
                )
                for left, sides, remarks in block
            )
            paragraphs.append(" \\\\\n".join(lines))
        paragraphs += [f"& {latex.words(note)}" for note in self._notes]
        return "\\begin{aligned}\n" + " \\\\[2ex]\n".join(paragraphs) + "\n\\end{aligned}"

    def to_markdown(self) -> str:
        """Return display math, as Jupyter and GitHub typeset it."""
        return f"$$\n{self.to_latex()}\n$$"

    _repr_markdown_ = _repr_latex_ = to_markdown


def explain(out: Tensor, wrt: Tensor | str, names: Mapping[str, Any] | None = None) -> Derivation:
    """Return the derivation of ∂out/∂wrt. `names`, such as `locals()`, names unnamed tensors.

    >>> import minigrad as mg
    >>> x = mg.scalar(3.0, "x")
    >>> h = (x * x).named("h")
    >>> explain((5 * h + 1).named("y"), wrt=x)
    ∂y/∂x = ∂y/∂h·∂h/∂x
          = 5·2·x
          = 5×6
          = 30
    """
    if wrt is None:
        raise TypeError("explain needs wrt, the tensor to differentiate with respect to")
    paths = Paths(out, wrt, names)
    paths.follow()
    stations, start = paths.stations, paths.stations[0]
    backward = [station for station in stations[-2::-1] or [start] if station.node]
    if not paths.is_scalar:
        blocks = [_matrix_forward(stations), _matrix_backward(paths, backward)]
    elif route := factor(stations):
        blocks = [_factored(paths, route), _made_up_names(stations)]
    else:
        blocks = [[_node_by_node(paths, s) for s in backward], _made_up_names(stations)]
    return Derivation(np.array(start.grad)[()], blocks, paths.notes())


def _factored(paths: Paths, route: Route) -> list[Line]:
    def derivative(link: Link) -> Term:
        term = partial(link.user.name, link.source.name)
        return Term("index", "direct", (term,)) if link.has_detour else term

    start = paths.stations[0]
    left = paths.gradient_of(start)
    forms = [
        written(route, derivative, "·", skip_ones=False),
        written(route, lambda link: link.slope.formula, "·"),
        written(route, lambda link: number(link.slope.value), "×"),
        number(start.grad),
    ]
    distinct = {Text()(form): form for form in forms if form != left}
    return [(None if i else left, [form], ()) for i, form in enumerate(distinct.values())]


def shares(paths: Paths, station: Station) -> list[tuple[Term, Term | None]]:
    """Return what each user of a station adds to its gradient: the formula, and in numbers."""
    found: list[tuple[Term, Term | None]] = []
    for user, slope in station.outputs.items():
        if slope is None:
            found.append((dots(), dots()))
        elif slope.value is None:
            found.append((slope.formula, None))
        elif user.node is paths.root:
            found.append((slope.formula, number(slope.value)))
        elif slope.formula == ONE:
            found.append((paths.gradient_of(user), number(user.grad)))
        else:
            numbers = infix("×", number(user.grad), number(slope.value))
            found.append((infix("·", paths.gradient_of(user), slope.formula), numbers))
    return found


def _node_by_node(paths: Paths, station: Station) -> Line:
    forms = [series(*terms) for terms in zip(*shares(paths, station), strict=True)]
    return paths.gradient_of(station), [*forms, number(station.grad)], ()


def _made_up_names(stations: Sequence[Station]) -> list[Line]:
    return [
        (s.name, [*filter(None, [s.definition]), number(s.value)], ())
        for s in stations
        if s.node and not s.name.value.is_given
    ]


def _matrix_forward(stations: Sequence[Station]) -> list[Line]:
    return [(s.name, [s.definition], summary(s.value)) for s in stations if s.definition]


def _matrix_backward(paths: Paths, stations: Sequence[Station]) -> list[Line]:
    formulas = ([formula for formula, _ in shares(paths, s)] or [ONE] for s in stations)
    return [
        (paths.gradient_of(s), [series(*terms)], summary(s.grad))
        for s, terms in zip(stations, formulas, strict=True)
    ]


def _equal(notation: Text, sides: Sequence[Term]) -> str:
    return " = ".join(dict.fromkeys(map(notation, sides)))
