"""A small model's recorded arithmetic, written out number by number."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from minigrad.chain.derivation import Derivation, Line
from minigrad.chain.layers import ENTRYWISE
from minigrad.chain.names import Label
from minigrad.chain.symbols import spell
from minigrad.chain.terms import Term, addends, call, number, plus, series, split, times, words
from minigrad.compiler.program import Program, Var, mapped
from minigrad.core.kinds import Kind
from minigrad.estimators.inputs import Inputs
from minigrad.estimators.reading import Flag, OneHot, Scaled
from minigrad.rules.activations import softmax_op
from minigrad.rules.products import matmul
from minigrad.rules.selection import select

MOST_WEIGHTS = 500
_TOLERANCE = 1e-5  # of an output's range
_SHORT = {"maximum": "max", "minimum": "min"}
_BRACKETS = "A statement in [ ] is 1 if it holds, and otherwise 0."
Equation = tuple[Term, Term]


class Equations:
    """A program for one row, run on arrays of terms.

    What enters a layer or a softmax gets a name, and so does what would be written twice.
    """

    def __init__(self, program: Program, inputs: list[Term], outputs: list[Term]) -> None:
        self._blocks: list[list[Equation]] = [[]]  # the scaling, each hidden layer, the outputs
        self._inputs, self._outputs, self._counts = inputs, outputs, Counter[str]()
        self._functions: dict[str, Callable[..., Any]] = {"exp": np.exp}
        self._depth = sum(op.primitive is matmul for op in program.ops) - 1
        uses = Counter(
            x for op in program.ops if op.primitive.kind in ENTRYWISE for x in op.operands
        )
        known: dict[Var, Any] = {program.inputs[0]: np.array([inputs], object)}
        for op in program.ops:
            terms = self._apply(op, mapped(lambda x: known[x] if type(x) is Var else x, op.args))
            known[op] = self._named(terms, "u", largest=3) if uses[op] > 1 else terms
        self._blocks.append(list(zip(outputs, known[program.outputs[0]][0], strict=True)))

    def _named(self, terms: np.ndarray, stem: str, largest: int = 1) -> np.ndarray:
        names = terms.copy()
        for place, term in np.ndenumerate(terms):
            if term.size > largest:
                self._counts[stem] += 1
                names[place] = name = Term("name", Label(f"{stem}{self._counts[stem]}"))
                self._blocks[-1].append((name, term))
        return names

    def _apply(self, op: Var, args: Any) -> Any:
        primitive = op.primitive
        if primitive is matmul:
            layer = len(self._blocks) - 1
            stem = "z" if not layer else "h" if self._depth == 1 else f"h{layer}_"
            [units] = self._named(args[0], stem, largest=0)
            self._blocks.append([])
            return np.array(
                [[plus(*map(_multiple, column, units)) for column in args[1].T]], object
            )
        if primitive is softmax_op:
            powers = [call("exp", x) for x in self._named(args[0], "s")[0]]
            return np.array([[_fraction(x, series(*powers)) for x in powers]], object)
        if primitive.kind in ENTRYWISE and not op.params:
            return np.frompyfunc(partial(self._entry, primitive), len(args), 1)(*args)
        if primitive.kind in (Kind.VIEW, Kind.COPY) and "dtype" not in op.params:
            return primitive.forward(*args, **op.params)
        raise ValueError(f"a formula cannot show the model's {primitive.name}: use export instead")

    def _entry(self, primitive: Any, *args: Any) -> Term:
        terms = [x if isinstance(x, Term) else number(x) for x in args]
        if primitive is select and terms[0].kind == "number":
            return terms[1 if terms[0].value else 2]
        term = (
            call("where", *terms) if primitive is select else spell(primitive, terms, args, {}, ())
        )
        if term.kind == "call" and term not in terms:
            term = replace(term, value=_SHORT.get(term.value, term.value))
            self._functions[term.value] = primitive.forward
        factor, rest = split(term)
        return _multiple(factor, rest[0]) if len(rest) == 1 else term

    def rounded(self, digits: int) -> list[list[Equation]]:
        return [
            [(left, _rounded(right, digits, is_scaling=not k)) for left, right in block]
            for k, block in enumerate(self._blocks)
        ]

    def digits_for(self, rows: np.ndarray, outputs: np.ndarray) -> int:
        """Return the fewest digits with which the equations give these outputs for these rows."""
        allowed = _TOLERANCE * np.ptp(outputs, axis=0) + 1e-13 * abs(outputs).max(axis=0)
        for digits in range(4, 15):
            known = dict(zip(self._inputs, rows.T, strict=True))
            for left, right in chain(*self.rounded(digits)):
                known[left] = self._value(right, known)
            errors = [
                abs(known[x] - y).max() for x, y in zip(self._outputs, outputs.T, strict=True)
            ]
            if np.all(errors <= allowed):
                return digits
        return 15

    def _value(self, term: Term, known: dict[Term, Any]) -> Any:
        parts = [self._value(part, known) for part in term.parts]
        match term.kind:
            case "sum":
                return sum(parts)
            case "product":
                return math.prod(parts, start=term.value)
            case "power":
                return np.power(*parts)
            case "call":
                return self._functions[term.value](*parts)
        return term.value if term.kind == "number" else known[term]


def _multiple(factor: float, term: Term) -> Term:
    return plus(*(times(number(factor), x) for x in addends(term)))


def _fraction(top: Term, bottom: Term) -> Term:
    return Term("product", 1.0, (top, Term("power", None, (bottom, number(-1)))))


def _short(digits: int, x: float, beside: float = math.inf) -> float:
    """Round `x`. A large offset needs as many decimals as the smaller numbers beside it."""
    extra = int(math.log10(abs(x)) - math.log10(beside)) if abs(x) > beside else 0
    return float(f"{x:.{min(digits + extra, 15)}g}")


def _rounded(term: Term, digits: int, is_scaling: bool) -> Term:
    """Round the numbers. In the scaling, a·x + b becomes (x − middle)/width."""
    short = partial(_short, digits)
    if term.kind == "number":
        return number(short(term.value))
    offset = sum(x.value for x in addends(term) if x.kind == "number")
    others = [x for x in addends(term) if x.kind != "number"]
    factor, rest = split(others[0])
    if is_scaling and len(others) == len(rest) == 1 and factor > 0 and (offset or factor != 1):
        middle, width = -offset / factor, 1 / factor
        top = plus(_rounded(rest[0], digits, True), number(-short(middle, width)))
        return _fraction(top, number(short(width)))
    if term.kind == "sum":
        offset = short(offset, max(abs(split(x)[0]) for x in others))
        return series(
            *(_rounded(x, digits, is_scaling) for x in others), *[number(offset)] * bool(offset)
        )
    value = short(term.value) if term.kind == "product" else term.value
    return Term(term.kind, value, tuple(_rounded(x, digits, is_scaling) for x in term.parts))


def _quoted(name: Any) -> str:
    """Return a name that cannot be taken for a number, for arithmetic, or for one of ours."""
    text = str(name)
    if text.isidentifier() and not re.fullmatch(r"[zhsu]\d+(_\d+)?", text):
        return text
    return "“" + repr(text)[1:-1].replace("”", r"\u201d") + "”"


def _test(encoder: OneHot, k: int) -> str:
    """Say for which cells the input `k` is 1."""
    cell, *others = (x for x, place in encoder.places.items() if place == k)
    if others or not cell:
        return "is rare" if others else "is missing"
    cell = encoder.spellings[k] if encoder.spellings else cell
    return f"= {_label(cell)}"


def _label(x: Any) -> str:
    return str(x) if str(x).isalnum() else _quoted(x)


def _column_names(keys: list[Any]) -> dict[Any, str]:
    unnamed = {key: _quoted(f"x{key}") for key in keys if not isinstance(key, str)}
    return {key: f"“{key}”" if key in unnamed.values() else _quoted(key) for key in keys} | unnamed


def _input_texts(encoder: Scaled | Flag | OneHot, name: str) -> list[str]:
    if isinstance(encoder, OneHot):
        return [f"[{name} {_test(encoder, k)}]" for k in range(len(encoder.names))]
    return [f"[{name} is missing]" if isinstance(encoder, Flag) else name]


def written_out(
    program: Program,
    inputs: Inputs,
    meanings: list[tuple[Any, Any]],
    are_chances: bool,
    trial: tuple[np.ndarray, np.ndarray],
    digits: int | None,
) -> Derivation:
    """Return the formula of `program`. `trial` has unscaled rows, and the outputs for them."""
    names = _column_names(inputs.columns)
    terms = [words(text) for x in inputs.encoders for text in _input_texts(x, names[x.key])]
    texts = [_quoted(y) + ("" if x is None else f" = {_label(x)}") for y, x in meanings]
    texts = [f"P({x})" for x in texts] if are_chances else texts
    outputs = [words(f"predicted {x}" if words(x) in terms else x) for x in texts]
    equations = Equations(program, terms or [number(0)], outputs)
    digits = digits or equations.digits_for(*trial)
    lines = [[Line(left, [right]) for left, right in block] for block in equations.rounded(digits)]

    notes = [_BRACKETS] * any(not isinstance(x, Scaled) for x in inputs.encoders)
    flagged = {x.key for x in inputs.encoders if isinstance(x, Flag)}
    for x in inputs.encoders:
        if isinstance(x, Scaled) and x.key in flagged:
            median = _short(digits, x.median, x.spread)
            notes.append(f"A missing {names[x.key]} counts as {median:.15g}.")
    return Derivation(None, lines, notes, 15)
