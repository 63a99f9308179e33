"""The chain rule, written out with the user's names and numbers."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from minigrad.chain.derivation import Derivation, Line
from minigrad.chain.entries import Entries, entry_name, entry_of
from minigrad.chain.factoring import Link, Route, factor, written
from minigrad.chain.names import Label
from minigrad.chain.notation import Text, summary
from minigrad.chain.paths import Paths
from minigrad.chain.stations import Station
from minigrad.chain.steps import Step
from minigrad.chain.subject import Subject, require_number
from minigrad.chain.terms import ONE, Term, dots, infix, number, partial, series
from minigrad.engine.tensor import Tensor

LARGEST_SIDE = 6  # of a matrix that shows its numbers
_MOST_ASIDES = 8  # definitions of values that lie beside the paths


def explain(
    out: Tensor,
    wrt: Tensor | str | None = None,
    names: Mapping[str, Any] | None = None,
    *,
    digits: int = 6,
) -> Derivation:
    """Return the derivation of ∂out/∂wrt, for a tensor, one entry, or by default every weight.

    `names`, such as `locals()`, names unnamed tensors.

    >>> import minigrad as mg
    >>> x = mg.scalar(3.0, "x")
    >>> h = (x * x).named("h")
    >>> explain((5 * h + 1).named("y"), wrt=x)
    ∂y/∂x = ∂y/∂h·∂h/∂x
          = 5·(2·x)
          = 5×6
          = 30
    """
    if not isinstance(digits, Integral) or not 1 <= digits <= 17:
        raise ValueError(f"digits must be a whole number from 1 to 17, not {digits!r}")
    require_number(out)
    subject = Subject(out, wrt, names)
    paths = Paths(subject, is_picture=False)
    if subject.entry is not None:
        blocks = _one_entry(paths, subject.entry)
    else:
        lines = _scalar_lines(paths) if subject.is_scalar else _matrix_lines(paths, paths.stations)
        blocks = [lines, _made_up_names(paths, _terms(lines))]
    grads = {Text()(subject.names.of(x)): subject.grads[x] for x in subject.steps if x.is_weight}
    value: Any = {name: np.array(grad)[()] for name, grad in grads.items()}
    if subject.start:
        value = np.array(subject.grads[subject.start])[subject.entry or ()]
    return Derivation(value, blocks, paths.notes(), digits)


def _backward(stations: Sequence[Station]) -> list[Station]:
    return [station for station in stations[-2::-1] or stations if station.step]


def _scalar_lines(paths: Paths) -> list[Line]:
    stations = [station for station in paths.stations if station.step or station is paths.gap]
    has_one_start = sum(not any(station.inputs.values()) for station in stations) == 1
    if has_one_start and (route := factor(stations)):
        return _factored(paths, stations[0], route)
    return [_node_by_node(paths, station) for station in _backward(stations)]


def _factored(paths: Paths, start: Station, route: Route) -> list[Line]:
    def derivative(link: Link) -> Term:
        term = partial(link.user.name, link.source.name)
        return Term("index", "direct", (term,)) if link.has_detour else term

    left = paths.gradient_of(start)
    forms = [
        written(route, derivative, "·"),
        written(route, lambda link: link.slope.formula, "·"),
        written(route, lambda link: number(link.slope.value), "×"),
        number(start.grad),
    ]
    distinct = {Text()(form): form for form in forms if form != left}
    return [Line(None if i else left, [form]) for i, form in enumerate(distinct.values())]


def shares(paths: Paths, station: Station) -> list[tuple[Term, Term | None]]:
    """Return what each user of a station adds to its gradient: the formula, and in numbers."""
    found: list[tuple[Term, Term | None]] = []
    for user, slope in station.outputs.items():
        if slope is None:
            found.append((dots(), dots()))
        elif slope.value is None:
            found.append((slope.formula, None))
        elif user.step is paths.subject.root:
            found.append((slope.formula, number(slope.value)))
        elif slope.formula == ONE:
            found.append((paths.gradient_of(user), number(user.grad)))
        else:
            numbers = infix("×", number(user.grad), number(slope.value))
            found.append((infix("·", paths.gradient_of(user), slope.formula), numbers))
    return found


def _node_by_node(paths: Paths, station: Station) -> Line:
    forms = [series(*terms) for terms in zip(*shares(paths, station), strict=True)]
    return Line(paths.gradient_of(station), [*forms, number(station.grad)])


def _matrix_lines(paths: Paths, stations: Sequence[Station]) -> list[Line]:
    lines: list[Line] = []
    for station in _backward(stations):
        left, *sides = dict.fromkeys([paths.gradient_of(station), partial(paths.out, station.name)])
        lines += _with_numbers(left, [*sides, _formula(paths, station)], station.grad)
    return lines


def _formula(paths: Paths, station: Station) -> Term:
    return series(*[formula for formula, _ in shares(paths, station)] or [ONE])


def _with_numbers(left: Term, sides: Sequence[Term], value: Any) -> Iterator[Line]:
    """Let an equation end in its numbers, or if they are many in their shape and norm."""
    shape = np.shape(value)
    if value is None:
        yield Line(left, sides)
    elif not shape:
        yield Line(left, [*sides, number(value)])
    elif len(shape) > 2 or max(shape) > LARGEST_SIDE or not value.size or np.iscomplexobj(value):
        yield Line(left, sides, summary(value))
    else:
        rows = value.reshape(len(value), -1).tolist()
        matrix = Term("matrix", tuple(map(tuple, rows)), (), shape)
        yield from [Line(left, sides), Line(None, [matrix])] if sides else [Line(left, [matrix])]


def _one_entry(paths: Paths, index: tuple[int, ...]) -> list[list[Line]]:
    entries, start = Entries(paths.subject), paths.stations[0]
    place = [station.step for station in paths.stations]
    if entries.scalars:
        scalars, at = Paths(entries.scalars, is_picture=False), place.index(entries.ends)
        above = _matrix_lines(paths, paths.stations[at:]) if place[at + 1 :] else []
        lines = _scalar_lines(scalars)
        named = {term.value.text.partition("[")[0] for term in _terms(lines) if term.kind == "name"}
        used = [name for name in entries.used if Text()(name) in named]
        numbers = _made_up_names(scalars, _terms(lines))
        return [above, lines, numbers, _made_up_names(paths, [*_terms(above), *used])]
    above = _matrix_lines(paths, paths.stations)
    left = partial(paths.out, Term("name", Label(entry_name(start.name, index))))
    forms = [*entry_of(paths.subject, _formula(paths, start), index), number(start.grad[index])]
    lines = [Line(None if i else left, [form]) for i, form in enumerate(forms)]
    return [above, lines, _made_up_names(paths, _terms(above))]


def _terms(lines: Sequence[Line]) -> list[Term]:
    sides = (side for line in lines for side in (line.left or ONE, *line.sides))
    return [term for side in sides for term in side.walk()]


def _made_up_names(paths: Paths, terms: list[Term]) -> list[Line]:
    """Say what each name in `terms` stands for that is not the user's, and so on for those."""
    subject, asides, definitions = paths.subject, 0, dict[Step, list[Term]]()
    steps = [term.value.step for term in terms if term.kind == "name" and term.value.step]
    for step in steps:
        if not (step.name or step in definitions or (step.is_weight and step.shape)):
            asides += bool(step.parents) and step not in paths.speller.varying
            is_defined = step.parents and (step in paths.speller.varying or asides <= _MOST_ASIDES)
            definitions[step] = [paths.definition_of(step)] if is_defined else []
            steps += (x for term in definitions[step] for x in term.steps())
    return [
        line
        for step in filter(definitions.__contains__, subject.all_steps)
        for line in _with_numbers(paths.names.of(step), definitions[step], step.value)
    ]
